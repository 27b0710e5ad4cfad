"""Applies the gate's own rules to many possible candidates with binary scores.

The rules depend on a candidate only through a few counts, so each runs once per distinct value of those counts.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leaderboard.domain.gate import GateInput, build_stable_cases_test, list_violations
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.significance import PairedDifferences, compute_newcombe_interval
from leaderboard.domain.thresholds import ScoreThreshold
from leaderboard.domain.verdicts import (
    DEFAULT_MARGINS,
    ComparisonResult,
    classify_change,
    decide_verdict,
    has_enough_shared_cases,
)
from leaderboard.schemas.comparison import Verdict
from leaderboard.schemas.gate import GateRule
from scorecards.domain.columns import BoolArray, FloatArray, IntArray

type Rules = tuple[GateRule, ...]
# Of the cases where the baseline scored 0 and 1: the candidate's counts of score 1, then its counts without a score.
type _Counts = tuple[int, ...]

COMPARISON_RULES: Rules = ("regressed", "max_loss", "strict")  # they read only the comparison's result


@dataclass(frozen=True)
class GateOutcomes:
    rule_sets: list[Rules]  # the violated rules of each distinct outcome
    indices: IntArray  # shape (draws,); indices into `rule_sets`


class BinaryGate:
    """`gate` describes the full run with placeholder scores: its candidate is scored on every case that will run.

    `case_counts` and `margin` are the arguments of `compare_scores` that gave `gate.result`.
    """

    def __init__(
        self, gate: GateInput, case_counts: tuple[int, int] | None = None, margin: ScoreThreshold | None = None
    ) -> None:
        self.gate = gate
        self.is_compared: BoolArray = (gate.baseline.trial_counts > 0) & (gate.candidate.trial_counts > 0)
        self._case_counts = case_counts or (len(gate.case_ids), len(gate.case_ids))
        self._margin = margin or DEFAULT_MARGINS[gate.spec.scale]
        self._failure_score = int(gate.spec.lower_is_better)
        self._comparisons: dict[_Counts, tuple[Verdict, Rules]] = {}
        self._stable_violations: dict[tuple[Verdict, int, int], Rules] = {}

    @cached_property
    def case_classes(self) -> BoolArray:
        """Shape (4, cases): the baseline scored 0, it scored 1, the case never failed, and it failed once."""
        classes = np.zeros((4, len(self.is_compared)), bool)
        classes[:2] = self.is_compared & (self.gate.baseline.means == [[0], [1]])
        for index, score in ((2, self._failure_score), (3, 1 - self._failure_score)):
            if test := build_stable_cases_test(
                self._build_input("inconclusive", np.full(classes.shape[1], score, float))
            ):
                classes[index, test.failed_once] = True
        return classes

    def evaluate_counts(self, counts: IntArray, unscored_counts: IntArray) -> GateOutcomes:
        """Both have shape (draws, 4): in each of `case_classes`, the cases with score 1 and those with no score."""
        keys = list(map(tuple, np.hstack([counts[:, :2], unscored_counts[:, :2]]).tolist()))
        index_by_key = {key: index for index, key in enumerate(dict.fromkeys(keys))}
        if new_keys := [key for key in index_by_key if key not in self._comparisons]:
            self._comparisons |= zip(new_keys, self._compare_counts(np.array(new_keys)), strict=True)
        if not self.case_classes[2].any():
            indices = np.array([index_by_key[key] for key in keys])
            return GateOutcomes([self._comparisons[key][1] for key in index_by_key], indices)
        # `stable_cases` skips an unscored case, as it skips a case that never failed or that failed twice.
        stable_counts = counts[:, 2:] + unscored_counts[:, 2:] * [1 - self._failure_score, self._failure_score]
        rule_sets = []
        for key, (never_failed, failed_once) in zip(keys, stable_counts.tolist(), strict=True):
            verdict, rules = self._comparisons[key]
            rule_sets.append(rules + self._check_stable_cases(verdict, never_failed, failed_once))
        return GateOutcomes(rule_sets, np.arange(len(counts)))

    def _compare_counts(self, keys: IntArray) -> list[tuple[Verdict, Rules]]:
        unscored_counts = keys[:, 2:]
        zero_counts, one_counts = (self.case_classes[:2].sum(1) - unscored_counts).T
        increases, decreases = keys[:, 0], one_counts - keys[:, 1]
        tests = _test_changes(zero_counts + one_counts, increases, decreases)
        unscored_violations = self._check_unscored(zero_counts + one_counts, increases, decreases, unscored_counts)
        rows = np.column_stack([zero_counts, one_counts, increases, decreases]).tolist()
        # One mutable result serves every count, which is several times faster than a new input for each.
        result: ComparisonResult = replace(self.gate.result)
        gate = replace(self.gate, result=result)
        outcomes: list[tuple[Verdict, Rules]] = []
        for row, test, unscored_rules in zip(rows, tests, unscored_violations, strict=True):
            zero_count, one_count, increase, decrease = row
            result.shared_case_count = zero_count + one_count
            if not has_enough_shared_cases(result.shared_case_count, *self._case_counts):
                outcomes.append(("not_comparable", ("not_comparable", *unscored_rules)))
                continue
            result.baseline_score = one_count / result.shared_case_count
            result.margin = self._margin.to_absolute(result.baseline_score)
            result.delta, result.p_value = test
            result.interval = compute_newcombe_interval(one_count - decrease, decrease, increase, zero_count - increase)
            result.verdict = decide_verdict(
                result, gate.spec, not (increase if gate.spec.lower_is_better else decrease)
            )
            rules = tuple(item.rule for item in list_violations(gate, COMPARISON_RULES))
            outcomes.append((result.verdict, rules if result.verdict == "regressed" else rules + unscored_rules))
        return outcomes

    def _check_unscored(
        self, shared_counts: IntArray, increases: IntArray, decreases: IntArray, unscored_counts: IntArray
    ) -> list[Rules]:
        """Repeat the test with a failure for each case that is unscored, or that the run omits."""
        omitted_counts = (self.gate.is_unscored & (self.gate.baseline.means == [[0], [1]])).sum(1)
        zero_counts, one_counts = (unscored_counts + omitted_counts).T
        missing_counts = zero_counts + one_counts
        tests = _test_changes(
            shared_counts + missing_counts,
            increases + zero_counts * self._failure_score,
            decreases + one_counts * (1 - self._failure_score),
        )
        return [
            ("unscored",) if applies and classify_change(*test, self.gate.spec) == "regressed" else ()
            for applies, test in zip(((shared_counts > 0) & (missing_counts > 0)).tolist(), tests, strict=True)
        ]

    def _check_stable_cases(self, verdict: Verdict, never_failed_ones: int, failed_once_ones: int) -> Rules:
        key = verdict, never_failed_ones, failed_once_ones
        if key not in self._stable_violations:
            scores = np.zeros(len(self.is_compared))
            scores[np.flatnonzero(self.case_classes[2])[:never_failed_ones]] = 1
            scores[np.flatnonzero(self.case_classes[3])[:failed_once_ones]] = 1
            violations = list_violations(self._build_input(verdict, scores), ["stable_cases"])
            self._stable_violations[key] = tuple(item.rule for item in violations)
        return self._stable_violations[key]

    def _build_input(self, verdict: Verdict, scores: FloatArray) -> GateInput:
        trial_counts = self.gate.candidate.trial_counts
        candidate = CaseMeans(np.where(trial_counts > 0, scores, np.nan), trial_counts)
        return replace(self.gate, result=replace(self.gate.result, verdict=verdict), candidate=candidate)


def _test_changes(case_counts: IntArray, increases: IntArray, decreases: IntArray) -> list[tuple[float, float]]:
    """Return the delta and the p-value of each comparison."""
    differences = PairedDifferences(case_counts * 1.0, (increases - decreases) * 1.0, (increases + decreases) * 1.0)
    return list(zip(differences.mean.tolist(), differences.compute_p_values(is_binary=True).tolist(), strict=True))
