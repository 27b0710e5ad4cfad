"""The overall score's interval, and seeded simulations of its coverage and of the rank ranges'."""

import numpy as np
import pytest
from pytest import approx

from bench.overview_coverage import SCENARIOS, simulate_interval_coverage, simulate_rank_coverage
from leaderboard.domain.overall_scores import CellScores, compute_overall_intervals
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.statistics import compute_wilson_interval


def compute_interval(rates, case_count, score_range=None):
    entries = [SuiteEntry(str(index), range=score_range) for index in range(len(rates))]
    intervals = np.array([[compute_wilson_interval(rate, case_count) for rate in rates]])
    cells = CellScores.from_entries(entries, [True] * len(rates), np.array([rates], float), intervals)
    return tuple(compute_overall_intervals(cells)[0])


@pytest.mark.parametrize("rate", [0, 0.02, 0.5, 0.9, 1])
@pytest.mark.parametrize("dataset_count", [1, 10])
def test_equal_rates_give_the_wilson_interval_of_all_cases(rate, dataset_count):
    expected = compute_wilson_interval(rate, 50 * dataset_count)
    assert compute_interval([rate] * dataset_count, 50) == approx(expected, abs=1e-9)


def test_descending_range_mirrors_the_interval():
    low, high = compute_interval([0.02, 0.3], 50)
    assert compute_interval([0.02, 0.3], 50, score_range=(1, 0)) == approx((1 - high, 1 - low))


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("dataset_count", [2, 10])
def test_interval_covers_about_95_percent(scenario, dataset_count):
    assert 0.925 <= simulate_interval_coverage(SCENARIOS[scenario], dataset_count, repeat_count=600) <= 0.98


@pytest.mark.parametrize(("row_count", "dataset_count"), [(2, 10), (8, 2)])
def test_rank_range_covers_at_least_95_percent(row_count, dataset_count):
    assert simulate_rank_coverage(row_count, dataset_count, repeat_count=300) >= 0.95
