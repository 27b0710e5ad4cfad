"""The gate's rules. Each is a pure function that returns why it blocks, or None. docs/gate.md explains them."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.special import bdtrc

from everdict.core.formatting import format_difference, format_metric_value, format_p_value, format_quantity
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.thresholds import ScoreThreshold
from leaderboard.domain.verdicts import ComparisonResult, compare_scores
from leaderboard.schemas.gate import GateFailure, GateResult, GateRule
from scorecards.domain.columns import BoolArray, FloatArray
from scorecards.domain.statistics import MIN_COVERAGE_PERCENT, has_min_coverage

MIN_HISTORY_RUNS = 5
MAX_HISTORY_RUNS = 20
STABLE_CASES_ALPHA = 0.01
DEFAULT_MAX_LOSS = {"passRate": ScoreThreshold(0.10), "mean": ScoreThreshold(0.20, is_relative=True)}
EXIT_REGRESSION, EXIT_NO_EVIDENCE = 1, 3

_REGRESSION_RULES = ("regressed", "stable_cases", "must_pass", "max_increase")
_MAX_LISTED_CASES = 5
_RUN_SCORE_Z = 2.576  # the normal quantile of a one-sided 0.5% test
_RELATIVE_TOLERANCE = 1e-9  # a change of exactly the limit passes, despite floating-point error


@dataclass(frozen=True)
class IncreaseLimit:
    metric: str
    max_fraction: float
    baseline: FloatArray  # the metric's case means, shape (cases,)
    candidate: FloatArray


@dataclass(frozen=True)
class RunScore:
    """Both sides' values of a headline metric that has no per-case values."""

    spec: ScoreSpec
    baseline: float
    candidate: float
    case_count: int


@dataclass(frozen=True, kw_only=True)
class GateInput:
    """Every array's last axis follows `case_ids`, with NaN for an unscored case."""

    result: ComparisonResult
    spec: ScoreSpec
    case_ids: Sequence[str]
    baseline: CaseMeans
    candidate: CaseMeans
    history: FloatArray  # the case means of the baseline row's complete runs, shape (runs, cases)
    # For each case that must pass: the share of the candidate's trials that passed, or None if it has no pass flag.
    required_cases: Mapping[str, float | None] = field(default_factory=dict)
    increase_limits: Sequence[IncreaseLimit] = ()
    max_loss_threshold: ScoreThreshold | None = None
    run_score: RunScore | None = None
    unfinished_reason: str | None = None
    is_strict: bool = False
    stable_cases_alpha: float = STABLE_CASES_ALPHA
    mask_case_id: Callable[[str], str] = str  # applied only to the ids that a message lists

    @property
    def is_unscored(self) -> BoolArray:
        """Which cases only the baseline scored."""
        return (self.baseline.trial_counts > 0) & (self.candidate.trial_counts == 0)

    @property
    def max_loss(self) -> float | None:
        threshold = self.max_loss_threshold or DEFAULT_MAX_LOSS[self.spec.scale]
        return None if self.result.baseline_score is None else threshold.to_absolute(self.result.baseline_score)


def check_regressed(gate: GateInput) -> str | None:
    result = gate.result
    if result.verdict != "regressed":
        return None
    return f"the candidate is worse by {_format_change(gate, result.delta)} ({format_p_value(result.p_value)})"


@dataclass(frozen=True)
class StableCasesTest:
    """If nothing changed, the only failure of a case in n + 1 runs is the candidate's with chance 1 / (n + 1)."""

    run_count: int
    failed_once: list[int]  # the indices of the cases with one failure
    new_failures: list[int]  # the indices of the cases whose only failure is the candidate's

    def compute_p_value(self, failure_count: int) -> float:
        chance = 1 / (self.run_count + 1)
        return float(bdtrc(failure_count - 1, len(self.failed_once), chance)) if failure_count else 1.0


def build_stable_cases_test(gate: GateInput) -> StableCasesTest | None:
    """Return None if the rule does not apply."""
    run_count = len(gate.history)
    if gate.result.verdict == "improved" or run_count < MIN_HISTORY_RUNS:
        return None
    scores = np.vstack([gate.history, gate.candidate.means])
    is_scored = ~np.isnan(scores)
    if gate.spec.scale != "passRate" and not np.isin(scores[is_scored], (0, 1)).all():
        return None  # the metric has no notion of failure
    # A case fails in a run if most of its trials fail.
    has_failed = scores > 0.5 if gate.spec.lower_is_better else scores < 0.5
    has_history = is_scored[-1] & (100 * is_scored[:-1].sum(0) >= MIN_COVERAGE_PERCENT * run_count)
    failed_once = has_history & (has_failed.sum(0) == 1)
    return StableCasesTest(
        run_count, np.flatnonzero(failed_once).tolist(), np.flatnonzero(failed_once & has_failed[-1]).tolist()
    )


def check_stable_cases(gate: GateInput) -> str | None:
    test = build_stable_cases_test(gate)
    if test is None or (p_value := test.compute_p_value(len(test.new_failures))) >= gate.stable_cases_alpha:
        return None
    case_ids = [gate.case_ids[index] for index in test.new_failures]
    return (
        f"{format_quantity(len(case_ids), 'case')} failed that never failed in the baseline's last {test.run_count} "
        f"runs ({format_p_value(p_value)}): {_format_case_ids(case_ids, gate.mask_case_id)}"
    )


def check_must_pass(gate: GateInput) -> str | None:
    return describe_required_cases(gate.required_cases, gate.mask_case_id)


def describe_required_cases(rates: Mapping[str, float | None], mask_case_id: Callable[[str], str]) -> str | None:
    failed = [case_id for case_id, rate in rates.items() if rate is not None and rate < 1]
    missing = [case_id for case_id, rate in rates.items() if rate is None]
    reasons = [
        f"{format_quantity(len(case_ids), 'required case')} {description}: {_format_case_ids(case_ids, mask_case_id)}"
        for description, case_ids in (("failed", failed), ("missing or without a pass flag", missing))
        if case_ids
    ]
    return "; ".join(reasons) or None


def check_max_increase(gate: GateInput) -> str | None:
    is_shared = (gate.baseline.trial_counts > 0) & (gate.candidate.trial_counts > 0)
    shared_count, reasons = int(is_shared.sum()), []
    for limit in gate.increase_limits:
        is_known = is_shared & ~np.isnan(limit.baseline) & ~np.isnan(limit.candidate)
        known_count = int(is_known.sum())
        if not known_count or not has_min_coverage(known_count, shared_count):
            shared_cases = format_quantity(shared_count, "shared case")
            reasons.append(f"{limit.metric} is unknown: both sides have it for {known_count:,} of {shared_cases}")
            continue
        before, after = float(limit.baseline[is_known].mean()), float(limit.candidate[is_known].mean())
        if _exceeds_limit(after, before + limit.max_fraction * abs(before)):
            increase = f" (+{(after - before) / abs(before):.1%})" if before else ""
            reasons.append(
                f"{limit.metric} rose from {format_metric_value(before, limit.metric)} to "
                f"{format_metric_value(after, limit.metric)}{increase}, over the limit of {100 * limit.max_fraction:g}%"
            )
    return "; ".join(reasons) or None


def check_max_loss(gate: GateInput) -> str | None:
    result, max_loss = gate.result, gate.max_loss
    if result.verdict != "inconclusive" or result.delta is None or max_loss is None:
        return None
    if not _exceeds_limit(-gate.spec.sign * result.delta, max_loss):
        return None
    return (
        f"the result is inconclusive, and the observed loss of {_format_change(gate, result.delta)} "
        f"is above the limit of {_format_change(gate, max_loss)}"
    )


def check_run_score(gate: GateInput) -> str | None:
    if (score := gate.run_score) is None:
        return None
    spec, limit = score.spec, DEFAULT_MAX_LOSS["mean"].to_absolute(score.baseline)
    if 0 <= score.baseline <= 1:
        max_standard_error = math.sqrt(0.5 / score.case_count)  # of the difference of two means of values in 0-1
        limit = max(DEFAULT_MAX_LOSS["passRate"].to_absolute(score.baseline), _RUN_SCORE_Z * max_standard_error)
    loss = spec.sign * (score.baseline - score.candidate)
    if not _exceeds_limit(loss, limit):
        return None
    loss_text, limit_text = (format_difference(value, spec.metric, spec.scale) for value in (loss, limit))
    return f"the run-level headline metric {spec.metric} is worse by {loss_text}, above the limit of {limit_text}"


def check_unscored(gate: GateInput) -> str | None:
    is_unscored = gate.is_unscored
    if gate.result.verdict == "regressed" or not gate.result.shared_case_count or not is_unscored.any():
        return None
    result = compare_scores(gate.baseline, fill_unscored_with_failures(gate), (0, 0), gate.spec, None)
    if result.verdict != "regressed":
        return None
    return (
        f"the candidate has no score for {format_quantity(int(is_unscored.sum()), 'case')} that the baseline scored; "
        f"counted as failures, they make it a regression ({format_p_value(result.p_value)})"
    )


def fill_unscored_with_failures(gate: GateInput) -> CaseMeans:
    """Return the candidate's means, with a failure for each case that only the baseline scored."""
    return CaseMeans(
        np.where(gate.is_unscored, _get_failure_score(gate), gate.candidate.means),
        np.where(gate.is_unscored, 1, gate.candidate.trial_counts),
    )


def _get_failure_score(gate: GateInput) -> float:
    """A mean has no failure value, so use one that is at least as bad as every score on either side."""
    if gate.spec.scale == "passRate":
        return float(gate.spec.lower_is_better)
    scores = np.concatenate([gate.baseline.means, gate.candidate.means, [0]])
    if gate.spec.lower_is_better:
        return 2 * float(np.nanmax(scores)) or 1.0  # the maximum itself could equal the baseline's score
    return float(np.nanmin(scores))


def check_candidate_unfinished(gate: GateInput) -> str | None:
    return gate.unfinished_reason


def check_not_comparable(gate: GateInput) -> str | None:
    return gate.result.reason if gate.result.verdict == "not_comparable" else None


def check_strict(gate: GateInput) -> str | None:
    return "the result is inconclusive" if gate.is_strict and gate.result.verdict == "inconclusive" else None


RULES: dict[GateRule, Callable[[GateInput], str | None]] = {
    "regressed": check_regressed,
    "stable_cases": check_stable_cases,
    "must_pass": check_must_pass,
    "max_increase": check_max_increase,
    "max_loss": check_max_loss,
    "run_score": check_run_score,
    "unscored": check_unscored,
    "candidate_unfinished": check_candidate_unfinished,
    "not_comparable": check_not_comparable,
    "strict": check_strict,
}


def evaluate_gate(gate: GateInput, allowed_rules: Collection[GateRule] = ()) -> GateResult:
    return build_gate_result(list_violations(gate), allowed_rules, gate.max_loss, len(gate.history))


def list_violations(gate: GateInput, rules: Collection[GateRule] = RULES) -> list[GateFailure]:
    return [GateFailure(rule=rule, message=text) for rule in rules if (text := RULES[rule](gate))]


def build_gate_result(
    violations: Sequence[GateFailure], allowed_rules: Collection[GateRule], max_loss: float | None, history_count: int
) -> GateResult:
    failures = [violation for violation in violations if violation.rule not in allowed_rules]
    return GateResult(
        passed=not failures,
        exit_code=min((_get_exit_code(failure.rule) for failure in failures), default=0),
        failures=failures,
        allowed=[violation for violation in violations if violation.rule in allowed_rules],
        max_loss=max_loss,
        history_runs=history_count,
    )


def _get_exit_code(rule: GateRule) -> int:
    return EXIT_REGRESSION if rule in _REGRESSION_RULES else EXIT_NO_EVIDENCE


def _exceeds_limit(value: float, limit: float) -> bool:
    return value > limit + _RELATIVE_TOLERANCE * abs(limit)


def _format_change(gate: GateInput, delta: float | None) -> str:
    return format_difference(delta or 0, gate.spec.metric, gate.spec.scale)


def _format_case_ids(case_ids: Sequence[str], mask_case_id: Callable[[str], str]) -> str:
    remaining_count = len(case_ids) - _MAX_LISTED_CASES
    listed = ", ".join(map(mask_case_id, case_ids[:_MAX_LISTED_CASES]))
    return listed + (f" and {remaining_count:,} more" if remaining_count > 0 else "")
