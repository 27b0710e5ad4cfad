"""What `explain` knows about each attempt, and the pairing of the two sides' attempts."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RunSummary
from scorecards.domain.columns import FloatArray, IntArray
from scorecards.domain.error_signatures import (
    AttemptError,
    compute_signature,
    list_trace_errors,
    parse_tool_events,
)
from scorecards.domain.scoring import UNLISTED_FAILURE
from scorecards.schemas.attempts import AttemptRecord, ComputedUsage
from scorecards.schemas.ingest import Failure

MAX_PAIRS_PER_CASE = 10


class AttemptReference(NamedTuple):
    run_id: int
    case_id: str
    trial: int


@dataclass(slots=True)
class AttemptEvidence:
    failure_signature: str | None
    trace_signatures: set[str]
    tool_calls: dict[str, int] | None  # by tool name; None without a trace
    model_calls: dict[str, int] | None  # by model key
    usage: ComputedUsage

    def get_signatures(self, *, include_trace: bool) -> set[str]:
        signatures = self.trace_signatures if include_trace else set()
        return signatures | {self.failure_signature} if self.failure_signature else signatures


@dataclass
class PairedSide:
    """One side's attempt in each pair."""

    references: list[AttemptReference]
    scores: FloatArray  # higher is better, and NaN is unscored


@dataclass
class AttemptPairs:
    case_count: int
    case_indices: IntArray  # shape (pairs,)
    baseline: PairedSide
    candidate: PairedSide

    def sum_by_case(self, values: FloatArray) -> FloatArray:
        """Return the sum of each case's known `values`, or NaN if it has none."""
        is_known = ~np.isnan(values)
        indices = self.case_indices[is_known]
        sums = np.bincount(indices, values[is_known], self.case_count)
        return np.where(np.bincount(indices, minlength=self.case_count) > 0, sums, np.nan)


def build_evidence(record: AttemptRecord, trace: bytes, get_model_key: Callable[[str], str]) -> AttemptEvidence:
    failure, usage = find_failure_error(record.failure), record.computed_usage
    evidence = AttemptEvidence(compute_signature(failure) if failure else None, set(), None, None, usage)
    if trace and (events := parse_tool_events(trace)):
        evidence.trace_signatures = set(map(compute_signature, list_trace_errors(events)))
        evidence.tool_calls = Counter([event.tool_name for event in events if event.kind == "tool_call"])
    if usage.calls:
        evidence.model_calls = {}
        for model, call_count in usage.calls.items():
            key = get_model_key(model)
            evidence.model_calls[key] = evidence.model_calls.get(key, 0) + call_count
    return evidence


def find_failure_error(failure: Failure | None) -> AttemptError | None:
    """A case that a run did not list has a placeholder failure, which says only that the case did not pass."""
    if failure is None or failure == UNLISTED_FAILURE:
        return None
    return AttemptError("", failure.message or f"{failure.blame} failure")


def pair_attempts(
    matrix: ScoreMatrix, baseline: Sequence[RunSummary], candidate: Sequence[RunSummary], spec: ScoreSpec
) -> AttemptPairs:
    """Take equally many attempts at each case from both sides, newest first.

    A side with more attempts would otherwise show every rare error in more cases.
    """
    pair_counts = np.minimum(matrix.count_attempts(baseline), matrix.count_attempts(candidate)).clip(
        max=MAX_PAIRS_PER_CASE
    )
    case_indices = np.repeat(np.arange(len(pair_counts)), pair_counts)
    ranks = np.arange(len(case_indices)) - (pair_counts.cumsum() - pair_counts)[case_indices]

    def select_attempts(runs: Sequence[RunSummary]) -> PairedSide:
        attempt_cases = matrix.get_case_indices(runs)
        order = np.argsort(attempt_cases, kind="stable")
        indices = order[np.searchsorted(attempt_cases[order], case_indices, side="right") - 1 - ranks]
        run_indices, offsets = matrix.locate_attempts(runs, indices)
        trials = [matrix.get_trials(run) for run in runs]
        references = [
            AttemptReference(runs[run_index].id, matrix.case_ids[case_index], trials[run_index][offset])
            for run_index, case_index, offset in zip(
                run_indices.tolist(), case_indices.tolist(), offsets.tolist(), strict=True
            )
        ]
        return PairedSide(references, spec.sign * matrix.get_column(runs, spec.metric).get_scores(spec.scale)[indices])

    return AttemptPairs(len(pair_counts), case_indices, select_attempts(baseline), select_attempts(candidate))
