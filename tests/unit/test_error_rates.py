"""Seeded simulations of the gate's false alarm rate and of the rank ranges' coverage."""

import numpy as np
import pytest

from bench.error_rates import AGENTS, list_blocking_rules, simulate_gate, simulate_rank_coverage

REPEAT_COUNT = 1000


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("case_count", [100, 500])
@pytest.mark.parametrize("history_count", [1, 10])
def test_unchanged_agent_is_blocked_at_most_5_percent_of_the_time(agent, case_count, history_count):
    assert simulate_gate(agent, case_count, history_count, REPEAT_COUNT)["any"] <= 0.05 * REPEAT_COUNT


def test_simulated_gate_blocks_a_regression():
    assert list_blocking_rules(np.ones((10, 100)), np.repeat([0.0, 1.0], [20, 80])) == ["regressed", "stable_cases"]


@pytest.mark.parametrize(("row_count", "case_count", "skill_step"), [(2, 500, 0.001), (10, 100, 0.001), (10, 500, 0.1)])
def test_rank_range_covers_the_true_rank_at_least_95_percent_of_the_time(row_count, case_count, skill_step):
    assert simulate_rank_coverage(row_count, case_count, skill_step, REPEAT_COUNT).min() >= 0.95
