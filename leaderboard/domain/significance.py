"""Significance tests. They operate on arrays, so that one comparison and 20,000 use the same code."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.special import bdtr, ndtr, stdtr

from scorecards.domain.columns import BoolArray, FloatArray
from scorecards.domain.statistics import compute_wilson_interval
from scorecards.schemas.runs import Interval

ALPHA = 0.05
POWER_FACTOR = 2.80  # z(0.975) + z(0.80): the effect, in standard errors, that is detected with 80% power
_RELATIVE_TOLERANCE = 1e-12


@dataclass
class PairedDifferences:
    """Sums of the per-case differences over shared cases. Each array has one element per comparison."""

    count: FloatArray
    total: FloatArray
    sum_of_squares: FloatArray

    @classmethod
    def from_pairs(cls, baseline: FloatArray, candidate: FloatArray) -> Self:
        """Both arrays have shape (comparisons, cases). NaN is an unscored case."""
        deltas = compute_deltas(baseline, candidate)
        is_shared = ~np.isnan(deltas)
        deltas[~is_shared] = 0
        return cls(is_shared.sum(-1, dtype=float), deltas.sum(-1), np.einsum("...i,...i", deltas, deltas))

    @classmethod
    def from_all_pairs(cls, scores: FloatArray) -> Self:
        """`scores` has shape (rows, cases). Element [i, j] above the diagonal is row i minus row j."""
        is_scored = ~np.isnan(scores)
        # Center each column on its median to avoid catastrophic cancellation; pairwise differences do not change.
        medians = np.sort(scores, axis=0)[is_scored.sum(0) // 2, np.arange(scores.shape[1])]
        centered, mask = np.where(is_scored, compute_deltas(medians, scores), 0), is_scored.astype(float)
        sums, squares = centered @ mask.T, (centered * centered) @ mask.T
        pair_squares = squares + squares.T
        result = cls(mask @ mask.T, sums - sums.T, pair_squares - 2 * (centered @ centered.T))
        # Rows that are close to each other and far from the median still lose precision, so recompute them directly.
        is_imprecise = np.triu(result.sum_of_squares < 1e-4 * pair_squares, 1)
        for row in np.flatnonzero(is_imprecise.any(1)):
            other_rows = np.flatnonzero(is_imprecise[row])
            exact = cls.from_pairs(scores[other_rows], scores[row])
            result.total[row, other_rows], result.sum_of_squares[row, other_rows] = exact.total, exact.sum_of_squares
        return result

    def __getitem__(self, index: Any) -> PairedDifferences:
        return PairedDifferences(self.count[index], self.total[index], self.sum_of_squares[index])

    @property
    def mean(self) -> FloatArray:
        return _divide_or_nan(self.total, self.count)

    @property
    def standard_error(self) -> FloatArray:
        """The standard error of the mean, or 0 where all differences are equal."""
        squared_deviations = self.sum_of_squares - _divide_or_nan(self.total**2, self.count)
        has_variance = squared_deviations > _RELATIVE_TOLERANCE * self.sum_of_squares
        return np.sqrt(np.where(has_variance, _divide_or_nan(squared_deviations, self.count * (self.count - 1)), 0))

    def compute_p_values(self, is_binary: BoolArray | bool) -> FloatArray:
        """Two-sided: exact McNemar for binary scores, else the paired t test, or the sign test without variance."""
        standard_error = self.standard_error
        p_values = np.full(self.count.shape, np.nan)
        uses_t = ~np.asarray(is_binary) & (standard_error > 0)
        p_values[uses_t] = 2 * stdtr(self.count[uses_t] - 1, -np.abs(self.mean[uses_t]) / standard_error[uses_t])
        uses_sign = ~uses_t & (self.count > 0)
        # A binary difference is 0 or ±1, so the sum of squares counts the discordant cases.
        discordant = np.where(is_binary, self.sum_of_squares, np.where(self.sum_of_squares > 0, self.count, 0))
        minority = np.where(is_binary, (self.sum_of_squares - np.abs(self.total)) / 2, 0)
        p_values[uses_sign] = compute_sign_test(minority[uses_sign], discordant[uses_sign])
        return p_values


def compute_deltas(baseline: FloatArray, candidate: FloatArray) -> FloatArray:
    """Return `candidate - baseline`, with floating-point noise set to zero."""
    deltas = candidate - baseline
    deltas[np.abs(deltas) <= _RELATIVE_TOLERANCE * np.abs(baseline)] = 0
    return deltas


def _divide_or_nan(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    result: FloatArray = np.divide(numerator, denominator, out=np.full(numerator.shape, np.nan), where=denominator > 0)
    return result


def compute_sign_test(minority_counts: FloatArray, discordant_counts: FloatArray) -> FloatArray:
    """Return the p-values of the exact two-sided binomial test with probability 0.5."""
    # `bdtr` is slow and a leaderboard repeats few distinct counts, so pack each pair into one integer to deduplicate.
    packed = np.rint(discordant_counts).astype(np.int64) << 32 | np.rint(minority_counts).astype(np.int64)
    distinct, inverse = np.unique(packed, return_inverse=True)
    p_values: FloatArray = np.minimum(1, 2 * bdtr(distinct & 0xFFFFFFFF, distinct >> 32, 0.5))[inverse]
    return p_values


def compute_two_proportion_test(
    first_rate: FloatArray, first_size: FloatArray, second_rate: FloatArray, second_size: FloatArray
) -> FloatArray:
    """Return the p-values of the pooled z test, for rates without shared cases."""
    pooled_rate = (first_rate * first_size + second_rate * second_size) / (first_size + second_size)
    standard_error = np.sqrt(np.maximum(pooled_rate * (1 - pooled_rate), 0) * (1 / first_size + 1 / second_size))
    z_scores = _divide_or_nan(np.abs(first_rate - second_rate), standard_error)
    p_values: FloatArray = np.where(standard_error > 0, 2 * ndtr(-z_scores), 1)
    return p_values


def apply_holm_correction(p_values: FloatArray) -> BoolArray:
    """Return which tests are significant under Holm's (1979) correction. NaN is a test that was not possible.

    The last axis is one family of tests.
    """
    ascending = np.sort(p_values, axis=-1)
    test_counts = (~np.isnan(p_values)).sum(-1, keepdims=True)
    is_rejected = np.logical_and.accumulate(ascending * (test_counts - np.arange(p_values.shape[-1])) < ALPHA, axis=-1)
    return np.asarray(p_values <= np.where(is_rejected, ascending, -1).max(-1, keepdims=True))


def compute_newcombe_interval(both: int, baseline_only: int, candidate_only: int, neither: int) -> Interval:
    """Return the interval of a paired difference of rates, from the counts of cases that each side passed.

    This is method 10 of Newcombe (1998), with the continuity-corrected phi coefficient.
    """
    case_count = both + baseline_only + candidate_only + neither
    baseline_passes, candidate_passes = both + baseline_only, both + candidate_only
    numerator: float = both * neither - baseline_only * candidate_only
    if numerator > 0:
        numerator = max(numerator - case_count / 2, 0)
    marginals = baseline_passes * (case_count - baseline_passes) * candidate_passes * (case_count - candidate_passes)
    phi = numerator / math.sqrt(marginals) if marginals else 0.0
    baseline_rate, candidate_rate = baseline_passes / case_count, candidate_passes / case_count
    baseline_low, baseline_high = compute_wilson_interval(baseline_rate, case_count)
    candidate_low, candidate_high = compute_wilson_interval(candidate_rate, case_count)

    def combine_widths(first: float, second: float) -> float:
        return math.sqrt(max(first * first - 2 * phi * first * second + second * second, 0))

    delta = candidate_rate - baseline_rate
    return (
        delta - combine_widths(candidate_rate - candidate_low, baseline_high - baseline_rate),
        delta + combine_widths(candidate_high - candidate_rate, baseline_rate - baseline_low),
    )
