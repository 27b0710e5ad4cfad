"""Seeded simulations of the suite gate's false alarm rate, and of the coverage of head-to-head and effect intervals."""

import pytest

from bench.error_rates import AGENTS
from bench.suite_error_rates import simulate_effect_coverage, simulate_suite_gate, simulate_versus_coverage

REPEAT_COUNT = 1000


@pytest.mark.parametrize("dataset_count", [2, 10])
@pytest.mark.parametrize("history_count", [1, 10])
def test_unchanged_agent_is_blocked_at_most_5_percent_of_the_time(dataset_count, history_count):
    assert simulate_suite_gate("33%", dataset_count, 100, history_count, REPEAT_COUNT)["any"] <= 0.05 * REPEAT_COUNT


@pytest.mark.long
@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(("dataset_count", "case_count"), [(2, 100), (2, 500), (10, 20), (10, 100), (10, 500)])
@pytest.mark.parametrize("history_count", [1, 10])
def test_false_alarm_rate_holds_for_every_agent_and_size(agent, dataset_count, case_count, history_count):
    assert simulate_suite_gate(agent, dataset_count, case_count, history_count, 4000)["any"] <= 0.05 * 4000


def test_regression_on_one_of_ten_datasets_is_blocked():
    assert simulate_suite_gate("20%", 10, 100, 1, 100, loss=0.5)["regressed"] >= 95


@pytest.mark.parametrize(("dataset_count", "case_count", "model_count"), [(2, 100, 1), (2, 100, 3), (10, 20, 1)])
def test_overall_interval_covers_about_95_percent(dataset_count, case_count, model_count):
    assert simulate_versus_coverage(dataset_count, case_count, model_count, REPEAT_COUNT) == pytest.approx(
        0.95, abs=0.02
    )


@pytest.mark.parametrize("unscored_share", [0, 0.08])
def test_effect_intervals_cover_about_95_percent(unscored_share):
    assert simulate_effect_coverage(100, unscored_share, 2 * REPEAT_COUNT) == pytest.approx(0.95, abs=0.015)
