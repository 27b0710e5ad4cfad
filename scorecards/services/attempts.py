"""Reads a run's attempts: a filtered and sorted page, or one attempt with its trace."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np

from everdict.core.errors import FieldError, NotFoundError
from everdict.core.masking import Masker
from everdict.core.serialization import parse_json
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from scorecards.domain.columns import MISSING_CODE, IntArray, MetricColumn, ScoreTable, build_score_table
from scorecards.domain.masking import mask_failure, mask_run_controls, mask_scores, mask_summaries
from scorecards.domain.outcomes import build_outcome_mask, get_verdict_column
from scorecards.domain.scoring import select_case_metric, select_headline, select_scored_cases, summarize_table
from scorecards.domain.trace_pages import build_attempt_page
from scorecards.models import Scorecard
from scorecards.schemas.attempts import (
    AttemptDetailResponse,
    AttemptListParams,
    AttemptListResponse,
    AttemptParams,
    AttemptRecord,
    AttemptResponse,
    TracePageParams,
)
from scorecards.schemas.runs import RunResponse, RunStatus
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.attempts import load_attempt, load_records, load_records_by_key
from scorecards.storage.blobs import load_score_table
from scorecards.storage.dataset_rules import load_dataset_rules
from scorecards.storage.runs import get_scorecard, to_run_response


@dataclass
class RunWithScores:
    scorecard: Scorecard
    run: RunResponse
    table: ScoreTable  # includes the attempts that are off the roster
    lower_is_better_metrics: list[str]
    masker: Masker  # already applied to `run`, but not to `scorecard` or `table`

    @cached_property
    def headline_column(self) -> MetricColumn:
        """The headline metric, with flags that mean success."""
        metric = select_case_metric(self.run.summary, self.run.headline)
        return get_verdict_column(self.table, self.run.find_metric(metric), metric in self.lower_is_better_metrics)


def load_run_with_scores(workspace: Workspace, run_id: UUID, masker: Masker = MASKER) -> RunWithScores:
    """A running run is scored on the attempts that it has so far."""
    scorecard = get_scorecard(workspace, run_id)
    run, rules = to_run_response(scorecard, masker), load_dataset_rules(scorecard)
    is_running = scorecard.status == RunStatus.RUNNING
    lower_is_better_metrics = rules.list_lower_is_better_metrics(scorecard.reported_directions if is_running else {})
    if scorecard.summary_only:
        table = build_score_table([], [], None)
    elif not is_running and not scorecard.off_roster_case_count:
        table = load_score_table(scorecard)
    else:
        records = load_records(scorecard)
        table = build_score_table(records, lower_is_better_metrics, run.headline)
        if is_running:
            scored_table = select_scored_cases(table, rules.get_roster(None), rules.excluded_case_ids)
            summaries = summarize_table(scored_table, records)
            run.summary = mask_summaries(summaries, masker)
            run.headline = run.headline or select_headline(run.summary)
    return RunWithScores(scorecard, run, table, lower_is_better_metrics, masker)


def list_attempts(
    workspace: Workspace, run_id: UUID, params: AttemptListParams, masker: Masker = MASKER
) -> AttemptListResponse:
    with read_current_scores(workspace):
        return load_attempt_page(load_run_with_scores(workspace, run_id, masker), params)


def load_attempt_page(scored: RunWithScores, params: AttemptListParams) -> AttemptListResponse:
    """`next` is the offset of the following page."""
    keys = scored.table.keys
    matching_indices = _sort_attempts(scored.table, _filter_attempts(scored, params), params.sort)
    end = params.offset + params.limit
    indices = matching_indices[params.offset : end].tolist()
    page_keys = [(keys.case_ids[keys.case_indices[index]], keys.trials[index]) for index in indices]
    records = load_records_by_key(scored.scorecard, page_keys)
    return AttemptListResponse(
        results=[
            AttemptResponse(**_build_response_fields(scored, index, record))
            for index, record in zip(indices, records, strict=True)
        ],
        count=len(matching_indices),
        next=str(end) if end < len(matching_indices) else None,
    )


def get_attempt(
    workspace: Workspace, run_id: UUID, params: AttemptParams, masker: Masker = MASKER
) -> tuple[RunResponse, AttemptDetailResponse]:
    with read_current_scores(workspace):
        scored = load_run_with_scores(workspace, run_id, masker)
        keys = scored.table.keys
        (case_id,) = masker.unmask_names([params.case_id], keys.case_ids)
        case_index = keys.case_ids.index(case_id) if case_id in keys.case_ids else MISSING_CODE
        index_by_trial = {
            keys.trials[index]: index for index in np.flatnonzero(keys.case_indices == case_index).tolist()
        }
        trial = min(index_by_trial, default=0) if params.trial is None else params.trial
        if trial not in index_by_trial:
            raise NotFoundError(f"case {params.case_id!r}, trial {trial} not found in this run")
        record, trace = load_attempt(scored.scorecard, case_id, trial)
    return scored.run, AttemptDetailResponse(
        **_build_response_fields(scored, index_by_trial[trial], record),
        trials=list(index_by_trial),
        trace=masker.mask_json(parse_json(trace)) if trace else None,
    )


def get_trace_page(workspace: Workspace, params: TracePageParams, max_bytes: int) -> dict[str, Any]:
    _, attempt = get_attempt(workspace, params.scorecard_id, AttemptParams(params.case_id, params.trial))
    return build_attempt_page(attempt, params.start, params.max_event_bytes, max_bytes)


def _filter_attempts(scored: RunWithScores, params: AttemptListParams) -> IntArray:
    keys = scored.table.keys
    mask = build_outcome_mask(scored.table, scored.headline_column, params.outcome)
    if params.search:
        text = params.search.casefold()
        case_ids = scored.masker.mask_names(keys.case_ids)  # otherwise a search could reveal a masked value
        mask &= np.array([text in case_id.casefold() for case_id in case_ids], bool)[keys.case_indices]
    return np.flatnonzero(mask)


def _sort_attempts(table: ScoreTable, indices: IntArray, sort: str) -> IntArray:
    name = sort if sort in table.columns else sort.removeprefix("-")
    is_descending = name != sort
    if name == "case":
        return indices[::-1] if is_descending else indices
    if name not in table.columns:
        raise FieldError("sort", "must be `case` or one of this run's metrics")
    values = table.get_column(name).values[indices]
    return indices[np.argsort(-values if is_descending else values, kind="stable")]  # NaN sorts last in both orders


def _build_response_fields(scored: RunWithScores, index: int, record: AttemptRecord) -> dict[str, Any]:
    flag = int(scored.headline_column.flags[index])
    values = {metric: column.get_value(index) for metric, column in scored.table.columns.items()}
    return {
        "case_id": scored.masker.mask_name(record.case_id),
        "trial": record.trial,
        "verdict": None if flag == MISSING_CODE else bool(flag),
        "values": {metric: None if math.isnan(value) else value for metric, value in values.items()},
        "scores": mask_scores(record.scores, scored.masker),
        "usage": record.computed_usage,
        "failure": mask_failure(record.failure, scored.masker),
        "rating": record.rating,
        "tags": mask_run_controls(record.tags or {}, scored.masker),
    }
