"""Tests which errors, slices and behaviors are associated with a candidate's losses.

Each p-value is at least that of a sign test over cases. That test is exact for two runs of one agent, even though
failed attempts differ from passed ones and some slices are flakier than others.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
lazy from scipy.special import bdtr, gammaln, stdtr

from leaderboard.domain.evidence import AttemptEvidence, AttemptPairs
from leaderboard.domain.significance import ALPHA, compute_deltas
from scorecards.domain.columns import BoolArray, FloatArray, IntArray

type Measure = Literal["model", "tool", "tokens", "model calls", "tool calls", "seconds"]
type EvidencePair = tuple[AttemptEvidence, AttemptEvidence]
type Association = ErrorAssociation | SliceAssociation | BehaviorAssociation

# With fewer changed cases a sign test cannot reach ALPHA, so it need not count in the correction (Tarone, 1990).
MIN_CHANGED_CASES = 5
_USAGE_RATIOS = (1.25, 3.0)
# The ratios between the two sides that count as a change. An infinite one means that one side has no calls.
_RATIOS: dict[Measure, tuple[float, ...]] = {"model": (math.inf,), "tool": (math.inf, 2.0)}


@dataclass
class _BaseAssociation:
    case_indices: IntArray  # the cases in which it occurs, whether or not they regressed
    p_value: float


@dataclass
class ErrorAssociation(_BaseAssociation):
    signature: str
    baseline_count: int
    candidate_pair_indices: list[int]


@dataclass
class SliceAssociation(_BaseAssociation):
    label: str


@dataclass
class BehaviorAssociation(_BaseAssociation):
    measure: Measure
    name: str  # of the model or the tool
    is_increase: bool
    ratio: float
    values: tuple[FloatArray, FloatArray]  # of each side, by case; NaN is unknown
    directions: FloatArray = field(repr=False)  # by case: 1 if it changed this way, -1 if the opposite way


def find_associations(
    pairs: AttemptPairs, evidence: Sequence[EvidencePair], slices: Mapping[str, IntArray], is_regressed: BoolArray
) -> tuple[list[Association], int]:
    """Return the significant associations with corrected p-values, and the number of tests.

    The one that covers the most cases of `is_regressed` is first. `slices` has the case indices of each label.
    """
    is_scored = ~np.isnan(pairs.baseline.scores + pairs.candidate.scores)
    before, after = (
        pairs.sum_by_case(np.where(is_scored, side.scores, np.nan)) for side in (pairs.baseline, pairs.candidate)
    )
    pair_counts = pairs.sum_by_case(np.where(is_scored, 1.0, np.nan))
    before, after = before / pair_counts, after / pair_counts
    deltas = compute_deltas(before, after)
    can_regress = before > np.fmin.reduce(np.fmin(before, after), initial=np.inf)
    tested: list[Association] = [
        *_test_errors(pairs, evidence),
        *_test_slices(slices, deltas, can_regress),
        *_test_behaviors(pairs, evidence, deltas),
    ]
    significant = _select_significant(tested)
    kinds = (ErrorAssociation, SliceAssociation, BehaviorAssociation)
    significant.sort(key=lambda item: (-is_regressed[item.case_indices].sum(), kinds.index(type(item))))
    return _drop_side_effects(significant, deltas, len(tested)), len(tested)


def _select_significant(tested: list[Association]) -> list[Association]:
    """Apply Holm's correction, and keep the most significant ratio of each behavior."""
    significant: dict[object, Association] = {}
    corrected = 0.0
    for rank, item in enumerate(sorted(tested, key=lambda item: item.p_value)):
        item.p_value = corrected = max(corrected, (len(tested) - rank) * item.p_value)
        if corrected >= ALPHA:
            break
        key = (item.measure, item.name, item.is_increase) if isinstance(item, BehaviorAssociation) else rank
        significant.setdefault(key, item)
    return list(significant.values())


def _drop_side_effects(ordered: list[Association], deltas: FloatArray, test_count: int) -> list[Association]:
    """Failed attempts tend to be longer or shorter by every measure, whatever made them fail.

    A behavior therefore precedes the first error or slice, or repeats an earlier behavior with another measure, only if
    it is also significant outside that finding's cases.
    """
    cause_index = next((index for index, item in enumerate(ordered) if not isinstance(item, BehaviorAssociation)), 0)
    kept: list[Association] = []
    for index, item in enumerate(ordered):
        if isinstance(item, BehaviorAssociation) and item.measure != "model":
            alternatives = [ordered[cause_index]] if index < cause_index else []
            if math.isfinite(item.ratio):
                alternatives += [other for other in kept if isinstance(other, BehaviorAssociation)]
            other_deltas = deltas.copy()
            for alternative in alternatives:
                other_deltas[alternative.case_indices] = np.nan
            if alternatives and test_count * _compute_behavior_p_value(item.directions, other_deltas) >= ALPHA:
                continue
        kept.append(item)
    return kept


def _test_errors(pairs: AttemptPairs, evidence: Sequence[EvidencePair]) -> Iterator[ErrorAssociation]:
    pair_indices: defaultdict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for pair_index, pair in enumerate(evidence):
        # A missing trace is not one without errors.
        has_traces = pair[0].tool_calls is not None and pair[1].tool_calls is not None
        for side_index, attempt in enumerate(pair):
            for signature in attempt.get_signatures(include_trace=has_traces):
                pair_indices[signature][side_index].append(pair_index)
    for signature, (before, after) in sorted(pair_indices.items()):
        if len(before) + len(after) < MIN_CHANGED_CASES:
            continue
        changes = Counter(pairs.case_indices[after].tolist())
        changes.subtract(pairs.case_indices[before].tolist())
        increased, decreased_count = sorted(+changes), len(-changes)
        if len(increased) + decreased_count >= MIN_CHANGED_CASES:
            p_value = _compute_sign_p_value(len(increased), decreased_count)
            yield ErrorAssociation(np.array(increased, np.int64), p_value, signature, len(before), after)


def _test_slices(
    slices: Mapping[str, IntArray], deltas: FloatArray, can_regress: BoolArray
) -> Iterator[SliceAssociation]:
    is_scored, tested_slices = ~np.isnan(deltas), set()
    for label, all_indices in slices.items():
        indices = all_indices[is_scored[all_indices]]
        inside = deltas[indices]
        if np.count_nonzero(inside) < MIN_CHANGED_CASES or indices.tobytes() in tested_slices:
            continue
        tested_slices.add(indices.tobytes())  # two tags can select the same cases
        is_outside = is_scored.copy()
        is_outside[indices] = False
        if is_outside.sum() < MIN_CHANGED_CASES:
            continue
        p_value = max(
            _compute_sign_p_value(int((inside < 0).sum()), int((inside > 0).sum())),
            _compute_lower_mean_p_value(inside, deltas[is_outside]),
        )
        # Any loss is largest in the slice that had the most to lose, so also compare without cases at the lowest score.
        samples = inside[can_regress[indices]], deltas[is_outside & can_regress]
        if min(map(len, samples)) >= MIN_CHANGED_CASES:
            p_value = max(p_value, _compute_lower_mean_p_value(*samples))
        yield SliceAssociation(indices, p_value, label)


def _test_behaviors(
    pairs: AttemptPairs, evidence: Sequence[EvidencePair], deltas: FloatArray
) -> Iterator[BehaviorAssociation]:
    is_changed = np.abs(deltas) > 0
    if is_changed.sum() < MIN_CHANGED_CASES:
        return
    for measure, name, values in _iterate_measures(evidence):
        values[np.isnan(values).any(1)] = np.nan
        before, after = (pairs.sum_by_case(column) for column in values.T)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.maximum(before, after) / np.minimum(before, after)
        previous_count = None
        for ratio in sorted(_RATIOS.get(measure, _USAGE_RATIOS), reverse=True):
            increases = np.sign(after - before) * (ratios >= ratio)
            changed_count = int((np.abs(increases[is_changed]) > 0).sum())
            if changed_count < MIN_CHANGED_CASES or changed_count == previous_count:
                continue
            previous_count = changed_count
            for is_increase, directions in ((True, increases), (False, -increases)):
                p_value = _compute_behavior_p_value(directions, deltas)
                indices = np.flatnonzero((directions > 0) & ~np.isnan(deltas))
                yield BehaviorAssociation(
                    indices, p_value, measure, name, is_increase, ratio, (before, after), directions
                )


def _iterate_measures(evidence: Sequence[EvidencePair]) -> Iterator[tuple[Measure, str, FloatArray]]:
    """Yield values with shape (pairs, 2), in which NaN is unknown."""
    attempts = [attempt for pair in evidence for attempt in pair]
    calls_by_measure: dict[Measure, list[dict[str, int] | None]] = {
        "model": [attempt.model_calls for attempt in attempts],
        "tool": [attempt.tool_calls for attempt in attempts],
    }
    for measure, calls in calls_by_measure.items():
        attempt_counts = Counter([name for counts in calls for name in counts or ()])
        for name in sorted(name for name, count in attempt_counts.items() if name and count >= MIN_CHANGED_CASES):
            yield measure, name, _to_pairs([None if counts is None else counts.get(name, 0) for counts in calls])
    yield "tokens", "", _to_pairs([attempt.usage.tokens for attempt in attempts])
    yield "seconds", "", _to_pairs([attempt.usage.seconds for attempt in attempts])
    totals: dict[Measure, Measure] = {"model calls": "model", "tool calls": "tool"}
    for total, measure in totals.items():
        calls = calls_by_measure[measure]
        yield total, "", _to_pairs([None if counts is None else sum(counts.values()) for counts in calls])


def _to_pairs(values: Sequence[float | None]) -> FloatArray:
    return np.array(values, float).reshape(-1, 2)


def _compute_behavior_p_value(directions: FloatArray, deltas: FloatArray) -> float:
    """The change must be more common in regressed cases than in the others, and not be mirrored in improved ones."""
    is_known = ~np.isnan(directions + deltas)
    directions, deltas = directions[is_known], deltas[is_known]
    changed = directions[deltas != 0]
    sign_p_value = _compute_sign_p_value(int((changed > 0).sum()), int((changed < 0).sum()))
    return max(sign_p_value, _compute_fisher_p_value(directions > 0, deltas < 0)) if sign_p_value < 1 else 1.0


def _compute_sign_p_value(supporting_count: int, opposing_count: int) -> float:
    return float(bdtr(opposing_count, supporting_count + opposing_count, 0.5)) if supporting_count else 1.0


def _compute_fisher_p_value(first: BoolArray, second: BoolArray) -> float:
    """Fisher's exact test that `first` and `second` are positively associated."""
    total, first_count, second_count = len(first), int(first.sum()), int(second.sum())
    overlaps = np.arange((first & second).sum(), min(first_count, second_count) + 1)

    def compute_log_binomial(count: int, selected: IntArray | int) -> FloatArray:
        return np.asarray(gammaln(count + 1) - gammaln(selected + 1) - gammaln(count - selected + 1))

    log_probabilities = (
        compute_log_binomial(first_count, overlaps)
        + compute_log_binomial(total - first_count, second_count - overlaps)
        - compute_log_binomial(total, second_count)
    )
    return min(1.0, float(np.exp(log_probabilities).sum()))


def _compute_lower_mean_p_value(inside: FloatArray, outside: FloatArray) -> float:
    """A t test that the mean of `inside` is lower. A small slice can lack variance by chance, so it has a floor."""
    difference = float(compute_deltas(outside.mean(keepdims=True), inside.mean(keepdims=True))[0])
    outside_variance = outside.var(ddof=1)
    variance = max(inside.var(ddof=1), outside_variance) / len(inside) + outside_variance / len(outside)
    if difference >= 0 or variance == 0:
        return float(difference >= 0)
    return float(stdtr(min(len(inside), len(outside)) - 1, difference / math.sqrt(variance)))
