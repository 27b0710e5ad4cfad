"""Decides whether a candidate is better or worse than a baseline on one metric."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from everdict.core.formatting import (
    format_delta,
    format_difference,
    format_metric_value,
    format_p_value,
    format_quantity,
)
from leaderboard.domain.power import VarianceComponents
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import (
    ALPHA,
    POWER_FACTOR,
    PairedDifferences,
    compute_deltas,
    compute_newcombe_interval,
)
from leaderboard.domain.thresholds import ScoreThreshold
from leaderboard.schemas.comparison import ComparisonResponse, StatisticalTest, Verdict
from leaderboard.schemas.versus import Difference
from scorecards.domain.columns import FloatArray
from scorecards.domain.statistics import compute_t_interval, has_min_coverage
from scorecards.schemas.runs import Interval

MIN_CASE_COUNT = 10  # for `no_worse`
DEFAULT_MARGINS = {"passRate": ScoreThreshold(0.02), "mean": ScoreThreshold(0.05, is_relative=True)}

VERDICT_PHRASES = {
    "regressed": "The candidate regressed",
    "improved": "The candidate improved",
    "no_worse": "The candidate is no worse",
    "inconclusive": "The result is inconclusive",
}


@dataclass
class ComparisonResult:
    """All scores are over the shared cases."""

    verdict: Verdict = "not_comparable"
    reason: str | None = None
    shared_case_count: int = 0
    baseline_score: float | None = None
    candidate_score: float | None = None
    delta: float | None = None
    interval: Interval | None = None
    p_value: float | None = None
    test: StatisticalTest | None = None
    detectable_effect: float | None = None
    margin: float | None = None

    @property
    def required_case_count(self) -> int | None:
        """If inconclusive: the cases that detect a change of the margin, rounded up to two significant digits."""
        if self.verdict != "inconclusive" or not self.margin:
            return None
        variance = self.shared_case_count * ((self.detectable_effect or 0) / POWER_FACTOR) ** 2
        binary_rate = self.baseline_score if self.test == "mcnemar" else None
        required = VarianceComponents(variance, None, binary_rate).find_required_cases(1, self.margin)
        if required is None:
            return None
        required = max(required, MIN_CASE_COUNT, self.shared_case_count + 1)
        step = 10 ** max(int(math.log10(required)) - 1, 0)
        return int(math.ceil(required / step) * step)

    @property
    def is_borderline(self) -> bool:
        """Whether the test and the interval disagree."""
        if self.p_value is None or self.interval is None:
            return False
        return (self.p_value < ALPHA) == (self.interval[0] <= 0 <= self.interval[1])


def has_enough_shared_cases(shared_count: int, baseline_count: int, candidate_count: int) -> bool:
    return shared_count > 0 and has_min_coverage(shared_count, max(baseline_count, candidate_count))


def classify_change(delta: float, p_value: float, spec: ScoreSpec) -> Literal["regressed", "improved"] | None:
    """Return None if the change is not significant."""
    if not p_value < ALPHA:  # also true for NaN
        return None
    return "improved" if spec.sign * delta > 0 else "regressed"


def compare_scores(
    baseline: CaseMeans,
    candidate: CaseMeans,
    case_counts: tuple[int, int],
    spec: ScoreSpec,
    margin_threshold: ScoreThreshold | None,
) -> ComparisonResult:
    """`case_counts` are the numbers of cases that the baseline and the candidate attempted."""
    is_shared = (baseline.trial_counts > 0) & (candidate.trial_counts > 0)
    before, after = baseline.means[is_shared], candidate.means[is_shared]
    shared_count = len(before)
    result = ComparisonResult(shared_case_count=shared_count)
    if not has_enough_shared_cases(shared_count, *case_counts):
        result.reason = f"only {shared_count:,} of {format_quantity(max(case_counts), 'case')} are scored on both sides"
    if shared_count == 0:
        return result

    is_binary = bool(baseline.is_binary and candidate.is_binary)
    differences = PairedDifferences.from_pairs(before[None], after[None])
    delta, standard_error = differences.mean.item(), differences.standard_error.item()
    result.baseline_score, result.candidate_score = float(before.mean()), float(after.mean())
    result.delta, result.p_value = delta, differences.compute_p_values(is_binary).item()
    result.detectable_effect = POWER_FACTOR * standard_error or None
    if is_binary:
        result.test, result.interval = "mcnemar", _compute_binary_interval(before, after)
    elif standard_error:
        result.test, result.interval = "t", compute_t_interval(delta, standard_error, shared_count)
    else:
        result.test = "sign"
    result.margin = (margin_threshold or DEFAULT_MARGINS[spec.scale]).to_absolute(result.baseline_score)
    if result.reason:
        return result

    has_no_regressed_case = not (spec.sign * compute_deltas(before, after) < 0).any()
    result.verdict = decide_verdict(result, spec, has_no_regressed_case)
    return result


def decide_verdict(result: ComparisonResult, spec: ScoreSpec, has_no_regressed_case: bool) -> Verdict:
    """`result` must have its delta, p-value and margin."""
    assert result.delta is not None and result.p_value is not None and result.margin is not None
    if change := classify_change(result.delta, result.p_value, spec):
        return change
    is_loss_bounded = result.interval is not None and min(spec.sign * end for end in result.interval) >= -result.margin
    is_no_worse = result.shared_case_count >= MIN_CASE_COUNT and (has_no_regressed_case or is_loss_bounded)
    return "no_worse" if is_no_worse else "inconclusive"


def _compute_binary_interval(baseline: FloatArray, candidate: FloatArray) -> Interval:
    outcomes = (2 * baseline + candidate).astype(int)
    neither, candidate_only, baseline_only, both = np.bincount(outcomes, minlength=4).tolist()
    return compute_newcombe_interval(both, baseline_only, candidate_only, neither)


def describe_comparison(comparison: ComparisonResponse, quote_text: Callable[[object], str] = str) -> str:
    """Return the verdict and its evidence in words. `quote_text` wraps the parts that contain user text."""
    if comparison.verdict == "not_comparable":
        return f"These runs cannot be compared: {quote_text(comparison.reason)}."
    metric, scale = comparison.metric, comparison.scale
    before = format_metric_value(comparison.baseline.score, metric, scale)
    after = format_metric_value(comparison.candidate.score, metric, scale)
    sentences = [
        f"{VERDICT_PHRASES[comparison.verdict]}: {quote_text(metric)} went from {before} to {after} "
        f"on {format_quantity(comparison.shared_cases, 'case')} ({format_evidence(comparison)})."
    ]
    if comparison.verdict == "inconclusive":
        if comparison.detectable:
            detectable = format_difference(comparison.detectable, metric, scale)
            sentences.append(f"These cases could have detected a change of {detectable}.")
        if comparison.cases_needed:
            margin = format_difference(comparison.margin or 0, metric, scale)
            sentences.append(f"About {comparison.cases_needed:,} cases would settle it at the margin of {margin}.")
    if comparison.verdict == "no_worse":
        sentences += describe_unbounded_loss(comparison)
    if comparison.close:
        sentences.append("The test and the interval disagree, and the test decides.")
    return " ".join(sentences)


def format_evidence(comparison: ComparisonResponse | Difference) -> str:
    metric, scale = comparison.metric, comparison.scale
    evidence = [format_delta(comparison.delta, metric, scale)]
    if comparison.interval:
        evidence.append("95% interval " + " to ".join(format_delta(end, metric, scale) for end in comparison.interval))
    return ", ".join([*evidence, format_p_value(comparison.p)])


def describe_unbounded_loss(comparison: ComparisonResponse | Difference) -> list[str]:
    """Qualify a `no_worse` that holds only because no case regressed."""
    if comparison.interval is None:
        return ["No case regressed, but the cases do not vary enough for an interval."]
    largest_loss = comparison.interval[1] if comparison.lower_is_better else -comparison.interval[0]
    if largest_loss <= (comparison.margin or 0):
        return []
    loss = format_difference(largest_loss, comparison.metric, comparison.scale)
    return [f"No case regressed, but the interval allows a loss of up to {loss}."]
