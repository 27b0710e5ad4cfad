"""Checks each statistic against reference values, and against SciPy, statsmodels or a direct implementation."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint, proportions_ztest

from leaderboard.domain.distributions import compute_box_plot, compute_median_interval
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import PairedDifferences, apply_holm_correction, compute_two_proportion_test
from leaderboard.domain.thresholds import ScoreThreshold
from leaderboard.domain.verdicts import compare_scores
from scorecards.domain.columns import MetricColumn
from scorecards.domain.statistics import (
    compute_pass_all_k,
    compute_pass_at_k,
    compute_wilson_interval,
    summarize_column,
)

deterministic = settings(derandomize=True, deadline=None, database=None)

# The number of passes in five trials of each case.
BASELINE_PASS_COUNTS = np.array([5, 5, 4, 3, 0, 0, 5, 1, 2, 5])
CANDIDATE_PASS_COUNTS = np.array([5, 4, 4, 1, 0, 0, 3, 0, 2, 4])


def approx_to_4_decimals(*values):
    return pytest.approx(values, abs=5e-5)


def summarize_scores(scores, trial_count=1, has_pass_rate=True):
    """`scores` has shape (cases,) or (cases, trial_count)."""
    values = np.asarray(scores, float).ravel()
    passed = values.astype(np.int8) if has_pass_rate else np.full(len(values), -1, np.int8)
    case_count = len(values) // trial_count
    case_indices = np.repeat(np.arange(case_count), trial_count)
    case_ids = [str(index) for index in range(case_count)]
    return summarize_column("m", MetricColumn(values, passed), case_indices, case_ids)


def compare_case_means(baseline, candidate, trial_count=1, *, margin=None, scale="passRate"):
    sides = [CaseMeans(np.asarray(means, float), np.full(len(means), trial_count)) for means in (baseline, candidate)]
    return compare_scores(*sides, (len(baseline), len(candidate)), ScoreSpec("m", scale, False), margin)


def build_paired_outcomes(both_count, baseline_only_count, candidate_only_count, neither_count):
    """Expand a 2x2 contingency table of passes into the baseline's and the candidate's outcomes."""
    counts = [both_count, baseline_only_count, candidate_only_count, neither_count]
    return np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], counts, axis=1)


def test_wilson_interval_matches_reference_values():
    assert summarize_scores([1] * 13 + [0] * 3).interval == approx_to_4_decimals(0.5699, 0.9341)
    assert summarize_scores([0] * 20).interval == approx_to_4_decimals(0, 0.1611)


def test_repeated_trials_use_effective_sample_size():
    summary = summarize_scores(np.arange(5) < BASELINE_PASS_COUNTS[:, None], trial_count=5)
    assert (summary.pass_rate, *summary.interval) == approx_to_4_decimals(0.6, 0.3462, 0.8095)
    assert summarize_scores([[1, 0]] * 10, trial_count=2).interval == pytest.approx(compute_wilson_interval(0.5, 10))


def test_mcnemar_test_and_newcombe_interval_match_reference_values():
    result = compare_case_means(*build_paired_outcomes(59, 16, 6, 80))
    assert result.p_value == pytest.approx(0.052479, abs=5e-7)
    assert (result.delta, *result.interval) == approx_to_4_decimals(-0.0621, -0.1186, -0.0046)
    assert (result.verdict, result.is_borderline) == ("inconclusive", True)


def test_paired_t_test_matches_reference_values():
    baseline, candidate = BASELINE_PASS_COUNTS / 5, CANDIDATE_PASS_COUNTS / 5
    result = compare_case_means(baseline, candidate, trial_count=5)
    assert (result.delta, *result.interval, result.p_value) == approx_to_4_decimals(-0.14, -0.2578, -0.0222, 0.0248)
    assert result.detectable_effect == pytest.approx(2.8 * stats.sem(candidate - baseline))
    assert result.verdict == "regressed"


def test_constant_difference_uses_sign_test_without_interval():
    result = compare_case_means(np.arange(8) / 10, np.arange(8) / 10 + 0.1, scale="mean")
    assert (result.test, result.p_value, result.interval, result.verdict) == ("sign", 2 / 2**8, None, "improved")


def test_floating_point_error_is_not_difference():
    assert compare_case_means([0.1 + 0.2] * 20, [0.3] * 20, scale="mean").verdict == "no_worse"


def test_no_worse_requires_ten_cases():
    assert compare_case_means([1] * 9, [1] * 9).verdict == "inconclusive"
    assert compare_case_means([1] * 10, [1] * 10).verdict == "no_worse"


def test_no_worse_requires_interval_within_margin():
    outcomes = build_paired_outcomes(50, 3, 3, 44)
    assert compare_case_means(*outcomes).verdict == "inconclusive"
    assert compare_case_means(*outcomes, margin=ScoreThreshold(0.1)).verdict == "no_worse"


@pytest.mark.parametrize("percentages", [(40, 10, 5, 45), (40, 8, 7, 45)])
def test_required_case_count_depends_on_margin_and_not_on_observed_difference(percentages):
    outcomes = build_paired_outcomes(*percentages)
    assert compare_case_means(*outcomes).required_case_count in (3200, 3300)
    assert compare_case_means(*outcomes, margin=ScoreThreshold(0.04)).required_case_count == pytest.approx(860, abs=20)
    assert compare_case_means(*outcomes, margin=ScoreThreshold(0)).required_case_count is None


def test_pass_at_k_matches_reference_values():
    assert (compute_pass_at_k(5, 3, 2), compute_pass_all_k(5, 3, 2)) == approx_to_4_decimals(0.9, 0.3)


def test_box_plot_matches_reference_values():
    box = compute_box_plot(np.array([9, np.nan, 1, 2]))
    assert (box.n, box.min, box.q1, box.median, box.q3, box.max, box.mean) == (3, 1, 1.5, 2, 5.5, 9, 4)


@deterministic
@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_pass_at_k_matches_enumeration_of_subsets(outcomes, data):
    k = data.draw(st.integers(1, len(outcomes)))
    subsets = list(combinations(outcomes, k))
    trial_count, pass_count = len(outcomes), sum(outcomes)
    assert compute_pass_at_k(trial_count, pass_count, k) == pytest.approx(np.mean([any(subset) for subset in subsets]))
    assert compute_pass_all_k(trial_count, pass_count, k) == pytest.approx(np.mean([all(subset) for subset in subsets]))


@deterministic
@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_wilson_interval_matches_statsmodels(outcomes):
    expected = proportion_confint(sum(outcomes), len(outcomes), method="wilson")
    assert summarize_scores(outcomes).interval == pytest.approx(expected, abs=1e-9)


@deterministic
@given(st.tuples(*[st.integers(0, 80)] * 4).filter(sum))
def test_mcnemar_test_matches_statsmodels_and_is_symmetric(counts):
    baseline, candidate = build_paired_outcomes(*counts)
    result, swapped = compare_case_means(baseline, candidate), compare_case_means(candidate, baseline)
    assert result.p_value == pytest.approx(mcnemar(np.reshape(counts, (2, 2))).pvalue)
    assert (swapped.p_value, -swapped.delta, *swapped.interval) == pytest.approx(
        (result.p_value, result.delta, *-np.flip(result.interval))
    )


@pytest.mark.parametrize("seed", range(20))
def test_t_test_mean_interval_and_quartiles_match_scipy(seed):
    rng = np.random.default_rng(seed)
    baseline, candidate = rng.lognormal(seed % 7, 1, (2, rng.integers(2, 300)))

    result, expected = compare_case_means(baseline, candidate, scale="mean"), stats.ttest_rel(candidate, baseline)
    assert (result.p_value, *result.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))

    expected_interval = stats.ttest_1samp(baseline, 0).confidence_interval()
    assert summarize_scores(baseline, has_pass_rate=False).interval == pytest.approx(expected_interval)

    box = compute_box_plot(baseline)
    assert [box.q1, box.median, box.q3] == pytest.approx(np.quantile(baseline, [0.25, 0.5, 0.75]))


@pytest.mark.parametrize("seed", range(10))
def test_all_pairs_computation_matches_pairwise_computation(seed):
    rng = np.random.default_rng(seed)
    # Three binary rows, three continuous rows, a duplicate row and a row with a constant offset.
    scores = np.vstack([rng.random((3, 40)) < 0.5, rng.normal(1e6 * (seed % 2), 1, (3, 40))])
    scores = np.vstack([scores, scores[4], scores[4] + 0.5])
    scores[rng.random(scores.shape) < 0.1] = np.nan
    first_indices, second_indices = np.triu_indices(8, 1)
    is_binary = (first_indices < 3) & (second_indices < 3)

    actual = PairedDifferences.from_all_pairs(scores)[first_indices, second_indices]

    expected = PairedDifferences.from_pairs(scores[second_indices], scores[first_indices])
    assert actual.compute_p_values(is_binary) == pytest.approx(expected.compute_p_values(is_binary), rel=1e-6)
    assert actual.mean == pytest.approx(expected.mean)


@settings(deterministic, max_examples=25)
@given(st.lists(st.floats(0, 0.08), min_size=1, max_size=30))
def test_holm_correction_matches_statsmodels(p_values):
    expected = multipletests(p_values, method="holm")[1] < 0.05
    assert apply_holm_correction(np.array([*p_values, np.nan])).tolist() == [*expected, False]


def test_two_proportion_test_matches_statsmodels():
    (p_value,) = compute_two_proportion_test(*np.array([[0.6], [100], [0.45], [200]]))
    assert p_value == pytest.approx(proportions_ztest([60, 90], [100, 200])[1])


@pytest.mark.parametrize(("case_count", "trial_count"), [(101, 1), (400, 1), (60, 4), (400, 5), (3000, 2)])
def test_median_interval_matches_direct_bootstrap_of_cases(case_count, trial_count):
    rng = np.random.default_rng(1)
    values = rng.normal(0, 1, (case_count, 1)) + rng.normal(0, 0.3, (case_count, trial_count))
    case_indices = np.repeat(np.arange(case_count), trial_count)
    medians = np.median(values[rng.integers(case_count, size=(4000, case_count))], axis=(1, 2))

    interval = compute_median_interval(values.ravel(), case_indices)

    assert interval == pytest.approx(np.quantile(medians, [0.025, 0.975]), abs=0.4 * medians.std())
    assert interval == compute_median_interval(values.ravel()[::-1], case_indices[::-1])


@pytest.mark.parametrize("trial_count", [1, 5])
def test_simulated_false_positive_rate_and_interval_coverage_are_nominal(trial_count):
    rng, simulation_count = np.random.default_rng(trial_count), 2000
    false_positive_count = delta_covered_count = rate_covered_count = 0
    for _ in range(simulation_count):
        pass_probabilities = rng.beta(0.6, 0.4, (100, 1))  # a new sample of cases; the true pass rate is 0.6
        baseline, candidate = rng.random((2, 100, trial_count)) < pass_probabilities
        result = compare_case_means(baseline.mean(1), candidate.mean(1), trial_count)
        false_positive_count += result.verdict in ("regressed", "improved")
        delta_covered_count += result.interval[0] <= 0 <= result.interval[1]
        low, high = summarize_scores(baseline, trial_count).interval
        rate_covered_count += low <= 0.6 <= high
    assert 0.015 < false_positive_count / simulation_count < 0.06
    assert 0.935 < delta_covered_count / simulation_count < 0.97
    assert 0.935 < rate_covered_count / simulation_count < 0.97
