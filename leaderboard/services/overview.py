"""Ranks configurations across datasets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from django.db.models import Sum

from everdict.core.errors import InvalidInputError
from everdict.workspaces.models import Workspace
from leaderboard.domain.overview import Column, RowsByKey, build_rows, get_overall_spec, set_rank_ranges
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.suites import find_scale_error, list_extreme_means
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.overview import (
    DEFAULT_DATASET_COUNT,
    OmittedDatasets,
    OverviewDataset,
    OverviewParams,
    OverviewResponse,
    Regression,
)
from leaderboard.schemas.suites import SuiteEntry
from leaderboard.services.leaderboard import load_case_means
from leaderboard.services.regressions import list_regressions
from leaderboard.services.suites import get_suite, resolve_datasets
from leaderboard.storage.scope import load_scope, load_version_aggregates
from leaderboard.storage.selection import select_runs
from scorecards.services.rescoring import read_current_scores


@dataclass
class OverviewScope:
    suite_name: str | None
    columns: list[Column]
    omitted: OmittedDatasets = field(default_factory=OmittedDatasets)


def get_overview(workspace: Workspace, params: OverviewParams) -> OverviewResponse:
    with read_current_scores(workspace):
        return build_overview(load_overview_scope(workspace, params), params)


def load_overview_scope(workspace: Workspace, params: OverviewParams) -> OverviewScope:
    if entries := resolve_datasets(workspace, params.suite, params.dataset):
        suite_name = get_suite(workspace, params.suite).name if params.suite else None
        return OverviewScope(suite_name, load_columns(workspace, entries, params))
    return _load_default_scope(workspace, params)


def load_columns(workspace: Workspace, entries: Sequence[SuiteEntry], params: OverviewParams) -> list[Column]:
    get_row_key = attrgetter("pair_key" if params.by == "pair" else "row_key")
    columns = []
    for entry in entries:
        scope = load_scope(workspace, build_dataset_params(entry, params))
        selection = select_runs(scope, params.window, get_row_key)
        spec, aggregates = selection.spec, load_version_aggregates(scope, selection.spec)
        if not any(item.pool.find_metric(spec.metric) for item in selection.entries):
            spec = ScoreSpec.from_summaries(scope.metric, aggregates, scope.config.directions)
        scale_error = find_scale_error(entry, spec, list_extreme_means(aggregates))
        selections = {get_row_key(item.group): item for item in selection.entries}
        columns.append(Column(entry, scope, spec, selections, selection.excluded, scale_error))
    return columns


def build_overview(scope: OverviewScope, params: OverviewParams) -> OverviewResponse:
    """For callers that also need the scope. Call it in the snapshot that loaded `scope`."""
    columns = scope.columns
    if errors := {column.entry.id: column.scale_error for column in columns if column.scale_error}:
        raise InvalidInputError("; ".join(errors.values()), datasets=list(errors))
    rows = build_rows(columns)
    if params.ranges:
        _add_rank_ranges(columns, {key: row for key, row in rows.items() if row.rank})
    spec = get_overall_spec(columns)
    return OverviewResponse(
        suite=scope.suite_name,
        metric=spec.metric,
        scale=spec.scale,
        lower_is_better=spec.lower_is_better,
        window=params.window,
        datasets=[_describe_column(column) for column in columns],
        omitted=scope.omitted,
        regressions=_collect_regressions(columns, params) if params.regressions else None,
        rows=list(rows.values()),
    )


def _load_default_scope(workspace: Workspace, params: OverviewParams) -> OverviewScope:
    """Select the most-run datasets that need no range. If each of them needs one, select the first on its own scale."""
    run_counts = workspace.datasets.values_list("name").annotate(run_count=Sum("groups__run_count"))
    names = [name for name, _ in sorted(run_counts.filter(run_count__gt=0), key=lambda item: (-item[1], item[0]))]
    candidates = load_columns(workspace, [SuiteEntry(name) for name in names[:DEFAULT_DATASET_COUNT]], params)
    columns = [column for column in candidates if not column.scale_error]
    needs_range = [column.entry.id for column in candidates if column.scale_error]
    if candidates and not columns:
        columns, needs_range = [replace(candidates[0], scale_error=None)], needs_range[1:]
    return OverviewScope(None, columns, OmittedDatasets(needs_range=needs_range, less_run=len(names) - len(candidates)))


def build_dataset_params(entry: SuiteEntry, params: OverviewParams) -> DatasetParams:
    return DatasetParams(
        dataset=entry.id,
        dataset_version=entry.version or params.dataset_version,
        metric=entry.metric or params.metric,
        harness=params.harness,
        model=params.model,
        judge_model=params.judge_model,
        systems=params.systems,
    )


def _add_rank_ranges(columns: Sequence[Column], ranked_rows: RowsByKey) -> None:
    if not ranked_rows:
        return
    pools = [[column.selections[key].pool for key in ranked_rows] for column in columns]
    case_means = [load_case_means(items, column.spec)[1] for items, column in zip(pools, columns, strict=True)]
    set_rank_ranges(columns, list(ranked_rows.values()), pools[0], case_means)


def _collect_regressions(columns: Sequence[Column], params: OverviewParams) -> list[Regression]:
    regressions = [
        regression
        for column in columns
        for regression in list_regressions(column.scope, column.spec, build_dataset_params(column.entry, params))
    ]
    return sorted(regressions, key=attrgetter("created_at"), reverse=True)


def _describe_column(column: Column) -> OverviewDataset:
    judge_by_group = {group.id: group.judge_key for group in column.scope.groups}
    judge_keys = {judge_by_group[run.group_id] for item in column.selections.values() for run in item.pool.runs}
    return OverviewDataset(
        id=column.entry.id,
        version=column.scope.version,
        metric=column.spec.metric,
        scale=column.spec.scale,
        lower_is_better=column.spec.lower_is_better,
        weight=column.entry.weight,
        range=column.entry.range,
        mixed_judges=len(judge_keys) > 1,
        excluded=column.excluded,
        excluded_cases=column.scope.excluded_case_count,
        empty_reason=column.scope.empty_reason,
    )
