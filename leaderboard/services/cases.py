"""A dataset's cases, scored over the rows of its leaderboard."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from msgspec import structs

from everdict.core.errors import FieldError, NotFoundError
from everdict.core.serialization import encode_json
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.cases import CaseStatistics, RowScores, encode_cells
from leaderboard.domain.ranking import rank_entries
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.summaries import select_model_names
from leaderboard.domain.tags import describe_unmatched_tags, select_tagged_cases
from leaderboard.schemas.attempts import AttemptPageParams
from leaderboard.schemas.cases import (
    CaseMatrix,
    CaseMatrixRow,
    CaseParams,
    CaseResponse,
    CaseRowParams,
    CasesParams,
    CasesResponse,
    CaseSummary,
)
from leaderboard.schemas.common import DatasetParams
from leaderboard.services.attempts import list_attempt_rows
from leaderboard.storage.runs import load_score_matrix
from leaderboard.storage.scope import load_scope
from leaderboard.storage.selection import get_row_key_function, select_runs
from leaderboard.storage.tags import load_scope_tags
from scorecards.domain.columns import BoolArray, IntArray
from scorecards.services.rescoring import read_current_scores

MAX_MATRIX_CELLS = 1_000_000
MAX_MATRIX_CASES = 20_000


class _CaseTable:
    """Every case that the leaderboard's rows attempted. Create it inside a snapshot."""

    def __init__(self, scope: DatasetScope, params: CaseRowParams) -> None:
        selection = select_runs(scope, params.window, get_row_key_function(params.by), prefer_attempts=True)
        self.spec = spec = selection.spec
        self.ranking = [item for item in rank_entries(selection.entries, spec) if item[1].pool.runs_with_attempts]
        pools = [entry.pool for _, entry in self.ranking]
        matrix = load_score_matrix([run for pool in pools for run in pool.runs], {spec.metric, "usd"})
        self.case_ids, self.masked_ids = matrix.case_ids, MASKER.mask_names(matrix.case_ids)
        self.tags = load_scope_tags(scope)
        self.rows, cost_rows, is_estimated = [], [], False
        for pool in pools:
            case_indices = matrix.get_case_indices(pool.runs)
            scores = matrix.get_column(pool.runs, spec.metric).get_scores(spec.scale)
            self.rows.append(RowScores.from_attempts(scores, case_indices))
            if cost := pool.find_metric("usd"):
                cost_rows.append(RowScores.from_attempts(matrix.get_column(pool.runs, "usd").values, case_indices))
                is_estimated |= cost.estimated
        self.statistics = CaseStatistics.from_rows(self.rows, cost_rows, len(self.case_ids), spec)
        self.response_fields: dict[str, Any] = {
            "dataset": params.dataset,
            "dataset_version": scope.version,
            "metric": spec.metric,
            "scale": spec.scale,
            "lower_is_better": spec.lower_is_better,
            "rows": len(pools),
            "summary_only_rows": len(selection.entries) - len(pools),
            "estimated": is_estimated,
            "excluded": selection.excluded,
            "excluded_cases": scope.excluded_case_count,
        }

    def build_summary(self, index: int) -> CaseSummary:
        statistics = self.statistics
        score, cost = float(statistics.scores.means[index]), float(statistics.costs[index])
        statuses = statistics.list_statuses(index)
        return CaseSummary(
            case_id=self.masked_ids[index],
            tags=self.tags.get(self.case_ids[index], {}),
            score=None if math.isnan(score) else score,
            usd=None if math.isnan(cost) else cost,
            rows=int(statistics.scores.trial_counts[index]),
            status=next(iter(statuses), None),
            statuses=statuses,
        )

    def build_matrix(self, indices: IntArray) -> CaseMatrix:
        max_case_count = min(MAX_MATRIX_CASES, MAX_MATRIX_CELLS / max(len(self.rows), 1))
        step = max(math.ceil(len(indices) / max_case_count), 1)
        cells_by_row = encode_cells(self.rows, indices[::step], len(self.case_ids), self.spec)
        model_names = select_model_names((entry.group, entry.pool.newest_run) for _, entry in self.ranking)
        rows = [
            CaseMatrixRow(
                rank=rank,
                harness=entry.group.harness,
                model=None if entry.group.is_multi_model else model_names[entry.group.model_key],
                system=entry.group.is_multi_model,
                scorecard_id=entry.pool.newest_run.uuid,
                cells=cells,
            )
            for (rank, entry), cells in zip(self.ranking, cells_by_row, strict=True)
        ]
        return CaseMatrix(case_ids=[self.masked_ids[index] for index in indices[::step].tolist()], step=step, rows=rows)


def get_cases(workspace: Workspace, params: CasesParams, max_bytes: int | None = None) -> CasesResponse:
    """With `max_bytes`, the page ends before its cases exceed that size as JSON."""
    if max_bytes and params.matrix:
        raise FieldError("matrix", "is too large for this interface; use REST")
    with read_current_scores(workspace):
        response = build_cases(load_scope(workspace, params), params)
    if max_bytes:
        sizes = accumulate(len(encode_json(case)) + 1 for case in response.cases)
        case_count = max(sum(size <= max_bytes for size in sizes), 1)
        if case_count < len(response.cases):
            response.cases, response.next = response.cases[:case_count], str(params.offset + case_count)
    return response


def build_cases(scope: DatasetScope, params: CasesParams) -> CasesResponse:
    """For callers that also need the scope. Call it in the snapshot that loaded `scope`."""
    table = _CaseTable(scope, params)
    is_selected, empty_reason = _filter_cases(table, params)
    statuses = table.statistics.statuses
    has_status = statuses[params.status] if params.status else is_selected
    indices = np.flatnonzero(is_selected & (False if has_status is None else has_status))
    indices = table.statistics.sort_cases(indices, params.sort, table.spec)
    end = params.offset + params.limit
    response = CasesResponse(
        **table.response_fields,
        empty_reason=scope.empty_reason or empty_reason,
        total=int(is_selected.sum()),
        counts={status: None if mask is None else int(mask[is_selected].sum()) for status, mask in statuses.items()},
        count=len(indices),
        cases=[table.build_summary(index) for index in indices[params.offset : end].tolist()],
        next=str(end) if end < len(indices) else None,
    )
    if params.matrix:
        response.matrix = table.build_matrix(indices)
    return response


def _filter_cases(table: _CaseTable, params: CasesParams) -> tuple[BoolArray, str | None]:
    """Return which cases match `tag` and `search`, and the reason if none does."""
    is_selected = np.ones(len(table.case_ids), bool)
    if not table.case_ids:
        return is_selected, "No row has per-case results."
    if not any(entry.pool.find_metric(table.spec.metric) for _, entry in table.ranking) and params.metric:
        return ~is_selected, f"No row has per-case results for {params.metric}."
    if params.tag:
        tagged_ids = select_tagged_cases(table.tags, params.tag)
        is_selected = np.array([case_id in tagged_ids for case_id in table.case_ids], bool)
        if not is_selected.any():
            return is_selected, describe_unmatched_tags(table.tags, params.tag)
    if params.search:
        text = params.search.casefold()
        is_selected &= np.array([text in case_id.casefold() for case_id in table.masked_ids], bool)
    return is_selected, None if is_selected.any() else f"No case id contains {params.search!r}."


def get_case(workspace: Workspace, params: CaseParams, max_bytes: int | None = None) -> CaseResponse:
    """`max_bytes` limits the JSON of the attempts."""
    filters = {name: value for name, value in structs.asdict(params).items() if name in DatasetParams.__struct_fields__}
    with read_current_scores(workspace):
        scope = load_scope(workspace, params)
        table = _CaseTable(scope, params)
        (case_id,) = MASKER.unmask_names([params.case_id], list(table.tags))
        if scope.empty_reason or case_id not in table.tags:
            raise NotFoundError(
                scope.empty_reason or f"case {params.case_id!r} is excluded, or no run of this version attempted it"
            )
        page_params = AttemptPageParams(**filters, case=[case_id], limit=params.limit, cursor=params.cursor)
        page = list_attempt_rows(workspace, page_params, max_bytes)
    if case_id in table.case_ids:
        summary = table.build_summary(table.case_ids.index(case_id))
    else:  # only runs that the leaderboard does not show attempted it
        summary = CaseSummary(
            case_id=MASKER.mask_name(case_id),
            tags=table.tags[case_id],
            score=None,
            usd=None,
            rows=0,
            status=None,
            statuses=[],
        )
    return CaseResponse(**table.response_fields, case=summary, attempts=page.results, next=page.next)
