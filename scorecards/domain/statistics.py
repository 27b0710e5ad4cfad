"""Per-case aggregation, 95% confidence intervals, and reliability over repeated trials."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import stdtrit

from scorecards.domain.columns import BoolArray, Column, FloatArray, IntArray, SparseColumn
from scorecards.schemas.ingest import DERIVED_METRICS, ReportedMetric
from scorecards.schemas.runs import Interval, MetricSummary, Reliability, find_metric

MIN_COVERAGE_PERCENT = 90
MAX_LISTED_FLAKY_CASES = 50
Z_95 = 1.959963984540054  # the 0.975 quantile of the standard normal distribution


def has_min_coverage(scored_count: int, expected_count: int) -> bool:
    """Return whether `scored_count` is at least MIN_COVERAGE_PERCENT of `expected_count`."""
    return 100 * scored_count >= MIN_COVERAGE_PERCENT * expected_count


def find_representative_metric(
    summaries: Sequence[MetricSummary], metric: str | None, case_count: int
) -> MetricSummary | None:
    """Like `find_metric`, but usage that is known for too few of the run's cases is unknown."""
    summary = find_metric(summaries, metric)
    if summary and metric in DERIVED_METRICS and not has_min_coverage(summary.count, case_count):
        return None
    return summary


def round_score(score: float) -> float:
    """Round to 12 significant digits, so that scores that differ only by floating-point error compare equal."""
    return float(f"{score:.12g}")


class MeanEstimate(NamedTuple):
    case_count: int
    mean: float | None
    standard_error: float | None


@dataclass
class CaseScores:
    """Scores aggregated by case, so that trials are averaged first and cases have equal weight."""

    sums: FloatArray  # shape (cases,)
    trial_counts: IntArray  # shape (cases,); scored trials only

    @classmethod
    def from_attempts(cls, scores: FloatArray, case_indices: IntArray, case_count: int) -> Self:
        """Aggregate `scores` by `case_indices`. Both have shape (attempts,), and NaN is unscored."""
        is_scored = ~np.isnan(scores)
        if not is_scored.all():
            scores, case_indices = scores[is_scored], case_indices[is_scored]
        return cls(
            np.bincount(case_indices, scores, case_count).astype(float, copy=False),
            np.bincount(case_indices, minlength=case_count),
        )

    @cached_property
    def means(self) -> FloatArray:
        """Each case's mean, or NaN if it has no score."""
        with np.errstate(invalid="ignore"):
            return self.sums / self.trial_counts

    @property
    def is_flaky(self) -> BoolArray:
        """For pass flags: whether each case both passed and failed."""
        return (self.sums > 0) & (self.sums < self.trial_counts)

    def estimate_mean(self) -> MeanEstimate:
        means = self.means[self.trial_counts > 0]
        case_count = len(means)
        if case_count == 0:
            return MeanEstimate(0, None, None)
        mean = float(means.sum(dtype=np.longdouble) / case_count)  # extended precision, so that thirds sum exactly
        if case_count == 1:
            return MeanEstimate(1, mean, None)
        deviations = means - mean
        standard_error = (float(deviations @ deviations) / (case_count - 1) / case_count) ** 0.5
        return MeanEstimate(case_count, mean, standard_error if standard_error > 1e-14 * abs(mean) else 0.0)


def summarize_column(
    metric: str, column: Column, case_indices: IntArray, case_ids: Sequence[str], is_estimated: bool = False
) -> MetricSummary:
    attempt_total = len(case_indices)
    if isinstance(column, SparseColumn):
        scored_cases, case_indices = np.unique(case_indices[column.indices], return_inverse=True)
        column, case_ids = column.scores, [case_ids[index] for index in scored_cases.tolist()]
    values = CaseScores.from_attempts(column.values, case_indices, len(case_ids))
    case_count, mean, standard_error = values.estimate_mean()
    summary = MetricSummary(
        metric=metric,
        count=case_count,
        mean=mean,
        pass_rate=None,
        unscored=attempt_total - int(values.trial_counts.sum()),
        estimated=is_estimated,
    )
    if mean is None:
        return summary
    summary.interval = summary.mean_interval = compute_t_interval(mean, standard_error, case_count)
    if column.has_flags:
        flags = column.get_scores("passRate")
        passes = CaseScores.from_attempts(flags, case_indices, len(case_ids))
        flagged_count, pass_rate, standard_error = passes.estimate_mean()
        assert pass_rate is not None
        attempt_count = int(passes.trial_counts.sum())
        sample_size = compute_effective_sample_size(pass_rate, standard_error, flagged_count, attempt_count)
        summary.pass_rate, summary.unflagged = pass_rate, case_count - flagged_count
        summary.has_own_values = not np.array_equal(flags, column.values, equal_nan=True)
        summary.interval = compute_wilson_interval(pass_rate, sample_size)
        summary.reliability = compute_reliability(passes, case_ids) if attempt_count > flagged_count else None
    return summary


def summarize_reported_metric(reported: ReportedMetric) -> MetricSummary:
    return MetricSummary(
        metric=reported.metric,
        count=reported.count,
        mean=reported.pass_rate if reported.mean is None else reported.mean,
        pass_rate=reported.pass_rate,
        unscored=0,
        interval=None if reported.pass_rate is None else compute_wilson_interval(reported.pass_rate, reported.count),
        has_own_values=None not in (reported.mean, reported.pass_rate) and reported.mean != reported.pass_rate,
    )


def compute_wilson_interval(rate: float, sample_size: float) -> Interval:
    """Return the Wilson (1927) score interval of a proportion."""
    correction = Z_95 * Z_95 / sample_size
    center = (rate + correction / 2) / (1 + correction)
    half_width = Z_95 * math.sqrt(rate * (1 - rate) / sample_size + correction / (4 * sample_size)) / (1 + correction)
    return (0.0 if rate <= 0 else center - half_width, 1.0 if rate >= 1 else center + half_width)


def compute_effective_sample_size(
    rate: float, standard_error: float | None, case_count: int, attempt_count: int
) -> float:
    """Return the equivalent number of independent attempts. Trials of one case are correlated."""
    if not standard_error:
        return case_count
    return min(max(rate * (1 - rate) / standard_error**2, case_count), attempt_count)


def compute_t_interval(mean: float, standard_error: float | None, case_count: float) -> Interval | None:
    if standard_error is None:
        return None
    half_width = float(stdtrit(case_count - 1, 0.975)) * standard_error
    return (mean - half_width, mean + half_width)


def compute_pass_at_k(trial_count: int, pass_count: int, k: int) -> float:
    """Return the unbiased probability that at least one of k trials passes (Chen et al. 2021)."""
    return 1 - math.comb(trial_count - pass_count, k) / math.comb(trial_count, k)


def compute_pass_all_k(trial_count: int, pass_count: int, k: int) -> float:
    """Return pass^k, the probability that all of k trials pass (Yao et al. 2024)."""
    return math.comb(pass_count, k) / math.comb(trial_count, k)


def compute_reliability(passes: CaseScores, case_ids: Sequence[str], k: int | None = None) -> Reliability | None:
    """Use the cases with at least `k` trials, and return None without any. `k` defaults to the most common count."""
    if k is None:
        case_counts = np.bincount(passes.trial_counts, minlength=2)[1:]
        k = len(case_counts) - int(case_counts[::-1].argmax())  # the larger count wins a tie
    has_trials = passes.trial_counts >= k
    if not has_trials.any():
        return None
    # The number of cases with each (trial count, pass count).
    pass_counts = np.rint(passes.sums[has_trials]).astype(int)
    outcomes = Counter(zip(passes.trial_counts[has_trials].tolist(), pass_counts.tolist(), strict=True))

    def average_over_cases(estimator: Callable[[int, int, int], float]) -> float:
        return sum(estimator(*outcome, k) * count for outcome, count in sorted(outcomes.items())) / outcomes.total()

    flaky_indices = np.flatnonzero(passes.is_flaky)
    return Reliability(
        k=k,
        cases=outcomes.total(),
        pass_at_k=average_over_cases(compute_pass_at_k),
        pass_all_k=average_over_cases(compute_pass_all_k),
        flaky=len(flaky_indices),
        flaky_cases=[case_ids[index] for index in flaky_indices[:MAX_LISTED_FLAKY_CASES].tolist()],
    )
