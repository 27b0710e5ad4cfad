"""Explains a comparison: what its regressed cases have in common, and the two traces of one case."""

from collections.abc import Sequence
from itertools import chain
from uuid import UUID

import numpy as np
from msgspec import structs

from everdict.core.errors import NotFoundError
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.evidence import find_failure_error
from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.summaries import RunSummary
from leaderboard.domain.trace_alignment import AlignedStep, Step, align_traces
from leaderboard.schemas.comparison import ComparisonParams
from leaderboard.schemas.explain import ExplainResponse, TraceDiffParams, TraceDiffResponse, TraceSide, TraceStep
from leaderboard.services.comparison import Comparison, get_comparison, load_comparison
from scorecards.domain.error_signatures import format_error, list_trace_errors, matches_label, to_tool_events
from scorecards.domain.event_rows import Event, build_event_row
from scorecards.schemas.attempts import AttemptDetailResponse, AttemptParams
from scorecards.schemas.events import EventRow
from scorecards.schemas.runs import RunResponse
from scorecards.services.attempts import get_attempt
from scorecards.services.rescoring import read_current_scores

_MAX_SEARCHED_ATTEMPTS = 50


def get_explanation(workspace: Workspace, params: ComparisonParams) -> ExplainResponse:
    comparison = get_comparison(workspace, structs.replace(params, explain=True))
    assert comparison.explanation
    return ExplainResponse(
        **structs.asdict(comparison.explanation),
        verdict=comparison.verdict,
        comparison_summary=comparison.summary,
        metric=comparison.metric,
        baseline_ids=comparison.baseline.scorecard_ids,
        candidate_ids=comparison.candidate.scorecard_ids,
    )


def get_trace_diff(workspace: Workspace, params: TraceDiffParams) -> TraceDiffResponse:
    with read_current_scores(workspace):
        comparison, _, _ = load_comparison(workspace, structs.replace(params, explain=False))
        (case_id,) = MASKER.unmask_names([params.case_id], comparison.matrix.case_ids)
        baseline, candidate = (
            _load_attempt(workspace, comparison, side, case_id, params) for side in ("baseline", "candidate")
        )
    traces = baseline[1].trace or [], candidate[1].trace or []
    steps = align_traces(*traces, params.error)
    differences = (index for index, step in enumerate(steps) if step.status != "same")
    first_difference = next(differences, None) if all(traces) else None
    first_new_error = next((index for index, step in enumerate(steps) if step.new_error), None)
    offset = params.offset
    if offset is None:
        focus = first_new_error if params.error and first_new_error is not None else first_difference or 0
        offset = focus if focus >= params.limit / 2 else 0
    end = offset + params.limit
    return TraceDiffResponse(
        case_id=baseline[1].case_id,
        dataset=baseline[0].dataset.id,
        first_difference=first_difference,
        first_new_error=first_new_error,
        step_count=len(steps),
        next=end if end < len(steps) else None,
        baseline=_build_side(*baseline, params.max_length),
        candidate=_build_side(*candidate, params.max_length),
        steps=[
            _build_step(index, step, traces, params.max_length) for index, step in enumerate(steps[offset:end], offset)
        ],
    )


def _load_attempt(
    workspace: Workspace, comparison: Comparison, side: str, case_id: str, params: TraceDiffParams
) -> tuple[RunResponse, AttemptDetailResponse]:
    """An error can be intermittent, so with `params.error` a candidate's attempt that has it is preferred."""
    keys = _list_attempt_keys(comparison, side, case_id, getattr(params, f"{side}_trial"))[:_MAX_SEARCHED_ATTEMPTS]
    attempts = (get_attempt(workspace, run_id, AttemptParams(case_id, trial)) for run_id, trial in keys)
    default = next(attempts)
    if side == "candidate" and params.error:
        return next((item for item in chain([default], attempts) if _has_error(item[1], params.error)), default)
    return default


def _has_error(attempt: AttemptDetailResponse, label: str) -> bool:
    errors = [find_failure_error(attempt.failure), *list_trace_errors(to_tool_events(attempt.trace or []))]
    return any(error and matches_label(error, label) for error in errors)


def _list_attempt_keys(comparison: Comparison, side: str, case_id: str, trial: int | None) -> list[tuple[UUID, int]]:
    """Return the run and trial of each attempt: first the one that compare links to, then the newest run's."""
    masked_id, response = MASKER.mask_name(case_id), comparison.response
    keys = [
        (run.uuid, run_trial)
        for run in reversed(getattr(comparison, side).runs)
        for run_trial in _list_trials(comparison.matrix, run, case_id)
        if trial in (None, run_trial)
    ]
    for change in (*response.regressions, *response.improvements):
        if change.case_id == masked_id:
            case_side = getattr(change, side)
            keys.sort(key=lambda key: (key[0] != case_side.scorecard_id, key[1] != case_side.trial))
    if keys:
        return keys
    if case_id not in comparison.matrix.case_ids:
        raise NotFoundError(f"case {masked_id!r} is excluded or filtered out, or neither side attempted it")
    attempt = "attempt" if trial is None else f"trial {trial}"
    raise NotFoundError(f"the {side} has no {attempt} at case {masked_id!r} among the compared cases")


def _list_trials(matrix: ScoreMatrix, run: RunSummary, case_id: str) -> list[int]:
    keys = matrix.get_keys(run)
    if case_id not in keys.case_ids:
        return []
    return [keys.trials[index] for index in np.flatnonzero(keys.case_indices == keys.case_ids.index(case_id)).tolist()]


def _build_side(run: RunResponse, attempt: AttemptDetailResponse, max_length: int) -> TraceSide:
    def truncate_text(text: str | None) -> str | None:
        return f"{text[:max_length]}…" if text and len(text) > max_length else text

    failure = attempt.failure
    return TraceSide(
        scorecard_id=run.id,
        harness=run.harness,
        model=run.model,
        trial=attempt.trial,
        trials=attempt.trials,
        verdict=attempt.verdict,
        scores=[structs.replace(score, detail=truncate_text(score.detail)) for score in attempt.scores],
        failure=structs.replace(failure, message=truncate_text(failure.message)) if failure else None,
        usage=attempt.usage,
        event_count=None if attempt.trace is None else len(attempt.trace),
    )


def _build_step(index: int, step: AlignedStep, traces: Sequence[Sequence[Event]], max_length: int) -> TraceStep:
    def build_rows(side: Step | None, events: Sequence[Event]) -> list[EventRow]:
        return [build_event_row(item + 1, events[item], max_length) for item in (side.event_indices if side else ())]

    return TraceStep(
        index=index,
        status=step.status,
        new_error=format_error(step.new_error) if step.new_error else None,
        baseline=build_rows(step.baseline, traces[0]),
        candidate=build_rows(step.candidate, traces[1]),
    )
