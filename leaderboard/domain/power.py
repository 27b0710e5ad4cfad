"""The power of the comparison's paired tests."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import bdtr, betaincc, ndtr, stdtrit

from leaderboard.domain.significance import ALPHA, POWER_FACTOR, compute_sign_test
from scorecards.domain.statistics import Z_95

TARGET_POWER = 0.8
MAX_CASE_COUNT = 10**12
_MIN_CASE_COUNT = 6  # fewer differences, even if all are equal, are not significant in the sign test
_MAX_EXACT_DISCORDANT_COUNT = 100  # above it, the normal approximation is within a point


@dataclass(frozen=True)
class VarianceComponents:
    """With k trials on each side and no change, the variance of one case's difference is `case + 2 * trial / k`."""

    case: float | None  # None with one row. If `trial` is None, it includes the variance of one trial on each side
    trial: float | None  # None if no case was repeated
    binary_rate: float | None  # the mean score, if every attempt scores 0 or 1

    def compute_variance(self, trial_count: int, effect: float) -> float:
        """Return the variance of one case's difference when the sides differ by `effect`."""
        case, trial = self.case or 0.0, self.trial or 0.0
        variance = case + 2 * trial / trial_count
        if self.binary_rate is None:
            return variance
        # Scores of 0 and 1 cannot all move by `effect`, so the change adds variance. It adds `random_variance` to one
        # trial if it hits attempts at random, and almost none if it hits only the flaky cases. Assume half of each.
        random_variance = effect * max(1 - (case + 2 * trial) / max(self.binary_rate, 1 - self.binary_rate), 0)
        variance += (random_variance / trial_count + effect**2 * (1 - 1 / trial_count)) / 2
        # Without flaky cases, whole cases change, and trials do not help.
        return max(variance, effect * (1 - effect) - 2 * trial * (1 - 1 / trial_count))

    def compute_power(self, case_count: int, trial_count: int, effect: float) -> float:
        """Return the chance that a true change of `effect` > 0 is significant."""
        if case_count < _MIN_CASE_COUNT:
            return 0.0
        variance = self.compute_variance(trial_count, effect)
        if self.binary_rate is not None and trial_count == 1:
            return _compute_mcnemar_power(case_count, min(effect, 1), variance)
        return _compute_t_power(case_count, effect, variance) if variance else 1.0

    def find_required_cases(self, trial_count: int, effect: float) -> int | None:
        """Return the fewest cases with `TARGET_POWER`, or None if that is over `MAX_CASE_COUNT`."""
        deviation = POWER_FACTOR * math.sqrt(self.compute_variance(trial_count, effect))
        if deviation > effect * math.sqrt(MAX_CASE_COUNT):
            return None
        counts = range(_MIN_CASE_COUNT, int(2 * (deviation / effect) ** 2) + 20)
        return counts.start + bisect_left(
            counts, TARGET_POWER, key=lambda n: self.compute_power(n, trial_count, effect)
        )


def _compute_t_power(case_count: int, effect: float, variance: float) -> float:
    """Use the normal approximation of the noncentral t distribution."""
    critical = float(stdtrit(case_count - 1, 1 - ALPHA / 2))
    noncentrality = effect * math.sqrt(case_count / variance)
    return float(ndtr((noncentrality - critical) / math.sqrt(1 + critical**2 / (2 * (case_count - 1)))))


def _compute_mcnemar_power(case_count: int, effect: float, variance: float) -> float:
    discordant_rate = min(max(variance + effect**2, effect), 1)
    expected_count = case_count * discordant_rate
    if expected_count > _MAX_EXACT_DISCORDANT_COUNT:
        deviation = math.sqrt(case_count * (discordant_rate - effect**2)) or 1e-9
        return float(ndtr((case_count * effect - Z_95 * math.sqrt(expected_count) - 1) / deviation))
    counts = np.arange(min(case_count, 2 * _MAX_EXACT_DISCORDANT_COUNT) + 1)
    # The largest significant minority is within one of its normal approximation.
    estimates = np.floor((counts - Z_95 * np.sqrt(counts) - 1) / 2)
    minorities = (estimates + np.array([[-1], [0], [1]])).clip(0, counts // 2)
    p_values = compute_sign_test(minorities.ravel(), np.tile(counts, 3).astype(float)).reshape(minorities.shape)
    critical = np.where(p_values < ALPHA, minorities, -1).max(0)
    powers = np.where(critical < 0, 0, bdtr(critical.clip(0), counts, (1 - effect / discordant_rate) / 2))
    # The binomial distribution function, in a form that accepts more than 2**31 cases.
    cumulative = betaincc(counts + 1, np.maximum(case_count - counts, 1), discordant_rate)
    weights = np.diff(np.where(counts == case_count, 1, cumulative), prepend=0)
    return float(weights @ powers)
