"""Words the associations as findings. A description contains no user text; only a label does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from everdict.core.formatting import format_delta, format_metric_value, format_quantity
from everdict.core.masking import Masker
from leaderboard.domain.associations import Association, BehaviorAssociation, ErrorAssociation, SliceAssociation
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.schemas.findings import Finding, FindingKind
from scorecards.domain.columns import BoolArray, FloatArray

type _Counts = tuple[int | float | None, int | float | None]

_USAGE_LABELS = {  # for a decrease, and for an increase
    "tokens": ("fewer tokens", "more tokens"),
    "seconds": ("shorter duration", "longer duration"),
    "model calls": ("fewer model calls", "more model calls"),
    "tool calls": ("fewer tool calls", "more tool calls"),
}


@dataclass
class FindingBuilder:
    case_ids: Sequence[str]  # masked
    baseline_means: FloatArray
    candidate_means: FloatArray
    is_regressed: BoolArray
    spec: ScoreSpec
    masker: Masker
    get_error_label: Callable[[ErrorAssociation], str]

    def build_finding(self, association: Association) -> Finding:
        indices = association.case_indices
        kind: FindingKind
        match association:
            case ErrorAssociation():
                kind, label = "error", self.get_error_label(association)
                description, counts = self._describe_error(association)
            case SliceAssociation():
                kind, label = "slice", association.label
                description, counts = self._describe_slice(association)
            case BehaviorAssociation():
                kind, label = "behavior", self._format_behavior_label(association)
                description, counts = self._describe_behavior(association)
        is_regressed = self.is_regressed[indices]
        return Finding(
            kind=kind,
            label=label,
            description=description,
            baseline_count=counts[0],
            candidate_count=counts[1],
            case_ids=[self.case_ids[index] for index in indices[is_regressed].tolist()],
            other_case_ids=[self.case_ids[index] for index in indices[~is_regressed].tolist() if kind == "error"],
            p=association.p_value,
        )

    def _describe_error(self, error: ErrorAssociation) -> tuple[str, _Counts]:
        count, case_count = len(error.candidate_pair_indices), len(error.case_indices)
        attempts, regressed_count = format_quantity(count, "attempt"), self.is_regressed[error.case_indices].sum()
        frequency = f"In {attempts}, up from {error.baseline_count:,}" if error.baseline_count else f"New in {attempts}"
        if count == case_count:
            description = f"{frequency}, {regressed_count:,} of which regressed."
        else:
            description = f"{frequency}. It increased in {case_count:,} cases, {regressed_count:,} of which regressed."
        is_unscored = np.isnan(self.candidate_means) & ~np.isnan(self.baseline_means)
        if unscored_count := int(is_unscored[error.case_indices].sum()):
            description += f" The candidate has no score for {unscored_count:,} of them."
        return description, (error.baseline_count, count)

    def _describe_slice(self, association: SliceAssociation) -> tuple[str, _Counts]:
        indices, metric, scale = association.case_indices, self.spec.metric, self.spec.scale
        sides = self.baseline_means[indices], self.candidate_means[indices]
        other_deltas = np.delete(self.candidate_means - self.baseline_means, indices)
        other_deltas = other_deltas[~np.isnan(other_deltas)]
        cases, other_cases = format_quantity(len(indices), "case"), format_quantity(len(other_deltas), "case")
        counts: _Counts = (None, None)
        if scale == "passRate":
            counts = _round_count(sides[0].sum()), _round_count(sides[1].sum())
            change = f"from {counts[0]:,} to {counts[1]:,} of {cases}"
        else:
            before, after = (format_metric_value(float(side.mean()), metric) for side in sides)
            change = f"from {before} to {after} on {cases}"
        other_delta = round(float(other_deltas.mean()), 12)
        other_change = f"changed by {format_delta(other_delta, metric, scale)}" if other_delta else "did not change"
        verb = "Rose" if sides[1].mean() > sides[0].mean() else "Fell"
        return f"{verb} {change}. The score on the other {other_cases} {other_change}.", counts

    def _format_behavior_label(self, behavior: BehaviorAssociation) -> str:
        if not behavior.name:
            return _USAGE_LABELS[behavior.measure][behavior.is_increase]
        mask_name = self.masker.mask_identifier if behavior.measure == "model" else self.masker.mask_name
        changes = (
            ("stopped calling", "started calling")
            if math.isinf(behavior.ratio)
            else ("fewer calls to", "more calls to")
        )
        return f"{changes[behavior.is_increase]} {behavior.measure} {mask_name(behavior.name)[:200]}"

    def _describe_behavior(self, behavior: BehaviorAssociation) -> tuple[str, _Counts]:
        is_known = ~np.isnan(behavior.directions + self.baseline_means + self.candidate_means)
        is_covered = self.is_regressed[behavior.case_indices]
        regressed_cases = format_quantity(int((is_known & self.is_regressed).sum()), "regressed case")
        other_cases = format_quantity(int((is_known & ~self.is_regressed).sum()), "other case")
        prefix = "In" if math.isinf(behavior.ratio) else f"By a factor of at least {behavior.ratio:g} in"
        before, after = (_round_count(side[behavior.case_indices[is_covered]].sum()) for side in behavior.values)
        description = (
            f"{prefix} {is_covered.sum():,} of {regressed_cases}, and in {(~is_covered).sum():,} of {other_cases}."
        )
        return description, (before, after)


def _round_count(count: float) -> int | float:
    """With several trials, a case counts as the fraction of them that passed."""
    rounded = round(float(count), 1)
    return int(rounded) if rounded.is_integer() else rounded


def summarize_findings(findings: Sequence[Finding], regressed_count: int, unexplained_count: int) -> str:
    regressed_cases = format_quantity(regressed_count, "regressed case")
    if findings and not regressed_count:
        return f"No case regressed, but {format_quantity(len(findings), 'error')} became more frequent."
    if findings:
        coverage = f"{regressed_count - unexplained_count:,} of {regressed_cases}"
        verb = "covers" if len(findings) == 1 else "cover"
        subject = format_quantity(len(findings), "finding")
        return f"{subject} {verb} {coverage}. A finding is an association, not a proven cause."
    if not regressed_count:
        return "No finding: no case regressed, and no error became significantly more frequent."
    return f"No finding: no error, slice or behavior is significantly associated with the {regressed_cases}."
