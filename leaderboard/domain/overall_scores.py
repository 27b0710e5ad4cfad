"""The weighted mean of scores across datasets: its interval, and the tests between rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import ndtr

from leaderboard.domain.ranking import build_dominance_matrix
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.significance import PairedDifferences
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.columns import BoolArray, CodeArray, FloatArray, IntArray
from scorecards.domain.statistics import Z_95

_LOG2_MULTIPLIER_BOUNDS = (-80.0, 80.0)
_BISECTION_STEP_COUNT = 50
_MIN_SHARED_FRACTION = 0.8  # two runs that each score 90% of a dataset share at least this fraction of it


@dataclass
class CellScores:
    """The cells of the rows that are complete on every dataset. The overall score is linear in them."""

    scores: FloatArray  # shape (rows, datasets), on each dataset's own scale
    intervals: FloatArray  # shape (rows, datasets, 2); NaN if unknown
    is_rate: BoolArray  # shape (datasets,)
    coefficients: FloatArray  # shape (datasets,); negative where a lower score is better
    intercept: float

    @classmethod
    def from_entries(
        cls, entries: Sequence[SuiteEntry], is_rate: Sequence[bool], scores: FloatArray, intervals: FloatArray
    ) -> Self:
        worst, best = np.array([entry.range or (0.0, 1.0) for entry in entries]).T
        coefficients = normalize_weights(entries) / (best - worst)
        return cls(scores, intervals, np.array(is_rate), coefficients, -float(coefficients @ worst))

    @property
    def overall_scores(self) -> FloatArray:
        return np.asarray(self.scores @ self.coefficients + self.intercept)

    @property
    def sample_sizes(self) -> FloatArray:
        """Each rate's effective sample size, by inverting its Wilson interval at the bound nearer to one half."""
        bounds = np.where(self.scores < 0.5, self.intervals[..., 1], self.intervals[..., 0])
        sizes = np.ones(self.scores.shape)
        np.divide(Z_95**2 * bounds * (1 - bounds), (self.scores - bounds) ** 2, out=sizes, where=self.is_rate)
        return sizes

    @property
    def mean_variances(self) -> FloatArray:
        """Each mean's squared standard error, inflated so that a normal interval equals its t interval."""
        return ((self.intervals[..., 1] - self.intervals[..., 0]) / (2 * Z_95)) ** 2


def normalize_weights(entries: Sequence[SuiteEntry]) -> FloatArray:
    weights = np.array([entry.weight for entry in entries])
    return weights / float(weights.sum())


def compute_overall_intervals(cells: CellScores) -> FloatArray:
    """Return the 95% intervals, with shape (rows, 2). An interval is NaN if one of the row's cells has none.

    The variance is the sum of w² SE². As in Wilson's interval, a rate's SE is evaluated at the bound, because the
    observed one is 0 at 0% and 100%. This is the score interval of Martín Andrés, Álvarez Hernández and Herranz
    Tejedor (2011), found by bisection on the Lagrange multiplier of the restricted maximum likelihood estimates.
    """
    weights = np.abs(cells.coefficients)
    mean_variance = (cells.mean_variances * weights**2)[:, ~cells.is_rate].sum(-1)
    # The first axis is the bound. An upper bound is the lower bound of the complementary rates.
    rates = np.where(cells.coefficients > 0, cells.scores, 1 - cells.scores)[:, cells.is_rate]
    rates, rate_weights = np.stack([rates, 1 - rates]), weights[cells.is_rate]
    weights_per_case = rate_weights / cells.sample_sizes[:, cells.is_rate]

    def compute_distances(multipliers: FloatArray) -> FloatArray:
        """A restricted rate r solves `rate - r = step * r * (1 - r)`."""
        steps = multipliers[..., None] * weights_per_case
        restricted = 2 * rates / (1 + steps + np.sqrt((1 - steps) ** 2 + 4 * steps * (1 - rates)))
        return np.asarray((rates - restricted) @ rate_weights + multipliers * mean_variance)

    low, high = (np.full(rates.shape[:2], bound) for bound in _LOG2_MULTIPLIER_BOUNDS)
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        multipliers = np.exp2(middle)
        is_rejected = multipliers * compute_distances(multipliers) > Z_95**2  # the product is the squared z score
        low, high = np.where(is_rejected, low, middle), np.where(is_rejected, middle, high)
    below, above = compute_distances(np.exp2(low))
    return np.stack([cells.overall_scores - below, cells.overall_scores + above], axis=-1)


def compute_overall_dominance(cells: CellScores, case_means: Sequence[CaseMeans]) -> CodeArray:
    """Like `compute_dominance_matrix`, for overall scores. Each of `case_means` has shape (rows, cases).

    The test is paired by case and stratified by dataset. Its variance is that of flipping each difference's sign at
    random, so for one dataset of flags it is McNemar's test with a continuity correction.
    """
    first, second = np.triu_indices(len(cells.scores), 1)
    deltas = cells.scores[first] - cells.scores[second]
    variances = _compute_unpaired_variances(cells, first, second)
    steps = np.zeros(deltas.shape)  # by how much one discordant case changes a difference of rates
    for index, means in enumerate(case_means):
        differences = PairedDifferences.from_all_pairs(means.means)[first, second]
        case_counts, is_binary = means.case_counts, means.is_binary
        min_counts = _MIN_SHARED_FRACTION * np.maximum(case_counts[first], case_counts[second])
        is_paired = (differences.count > 0) & (differences.count >= min_counts)
        paired = differences[is_paired]
        deltas[is_paired, index] = paired.mean
        variances[is_paired, index] = np.maximum(paired.sum_of_squares, 0) / paired.count**2
        has_steps = (is_binary[first] & is_binary[second])[is_paired] & (paired.sum_of_squares > 0)
        steps[is_paired, index] = has_steps / paired.count

    overall_deltas, standard_errors = deltas @ cells.coefficients, np.sqrt(variances @ cells.coefficients**2)
    distances = np.abs(overall_deltas) - (steps * np.abs(cells.coefficients)).max(-1)
    # The shared cases can favor the row with the lower score. That is no evidence for either order.
    signs = np.sign(cells.overall_scores[first] - cells.overall_scores[second])
    has_evidence = (signs * overall_deltas > 0) & (distances > 0) & (standard_errors > 0)
    p_values = np.where(np.isnan(standard_errors), np.nan, 1.0)
    p_values[has_evidence] = 2 * ndtr(-distances[has_evidence] / standard_errors[has_evidence])
    return build_dominance_matrix(len(cells.scores), p_values, signs)


def _compute_unpaired_variances(cells: CellScores, first: IntArray, second: IntArray) -> FloatArray:
    """Return the variance of each pair's difference on each dataset, as if the rows had no case in common."""
    sizes, mean_variances = cells.sample_sizes, cells.mean_variances
    pass_counts = cells.scores * sizes
    pooled_rates = (pass_counts[first] + pass_counts[second]) / (sizes[first] + sizes[second])
    rate_variances = np.maximum(pooled_rates * (1 - pooled_rates), 0) * (1 / sizes[first] + 1 / sizes[second])
    return np.where(cells.is_rate, rate_variances, mean_variances[first] + mean_variances[second])
