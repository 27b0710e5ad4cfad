"""Joins the leaderboards of several datasets into one row per configuration, and ranks the complete rows."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from leaderboard.domain.overall_scores import (
    CellScores,
    compute_overall_dominance,
    compute_overall_intervals,
    normalize_weights,
)
from leaderboard.domain.pools import Pool, get_usage
from leaderboard.domain.ranking import (
    RowSelection,
    compute_dominance_matrix,
    compute_rank_ranges,
    find_best_value,
    find_pareto_frontier,
    rank_entries,
)
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import get_recency_key, select_model_names
from leaderboard.schemas.common import ExcludedCounts
from leaderboard.schemas.overview import OverviewCell, OverviewRow
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.statistics import round_score

COMMON_SPEC = ScoreSpec(None, "passRate", lower_is_better=False)


@dataclass
class Column:
    """One dataset's leaderboard, before it is ranked."""

    entry: SuiteEntry
    scope: DatasetScope
    spec: ScoreSpec
    selections: dict[Hashable, RowSelection]  # by row key
    excluded: ExcludedCounts
    scale_error: str | None  # why the scores cannot be mapped to the common scale


type RowsByKey = dict[Hashable, OverviewRow]


def get_overall_spec(columns: Sequence[Column]) -> ScoreSpec:
    """One dataset without a range keeps its own scale, so that its overview equals its leaderboard."""
    return columns[0].spec if len(columns) == 1 and not columns[0].entry.range else COMMON_SPEC


def build_rows(columns: Sequence[Column]) -> RowsByKey:
    """Return the rows in display order, with every field but `rank_range` and `best_value`."""
    rows = _join_columns(columns)
    complete_rows = [row for row in rows.values() if len(list_cell_ranks(row)) == len(columns)]
    if not complete_rows:  # the leaders of every dataset come first
        return dict(sorted(rows.items(), key=lambda item: _find_best_cell(item[1], columns)))
    _set_overall_scores(columns, complete_rows)
    _set_ranks(complete_rows, get_overall_spec(columns))
    return dict(sorted(rows.items(), key=lambda item: _get_sort_key(item[1])))


def list_cell_ranks(row: OverviewRow) -> list[int]:
    """Return the row's rank on each dataset where it has a complete run."""
    return [cell.rank for cell in row.cells.values() if cell.rank]


def set_rank_ranges(
    columns: Sequence[Column], rows: Sequence[OverviewRow], pools: Sequence[Pool], case_means: Sequence[CaseMeans]
) -> None:
    """`rows` are the ranked rows, best first. `pools` are theirs in the first column, and `case_means` is by column."""
    spec = get_overall_spec(columns)
    if spec is COMMON_SPEC:
        dominance = compute_overall_dominance(_collect_cell_scores(columns, rows), case_means)
    else:
        dominance = compute_dominance_matrix(pools, case_means[0], spec)
    for row, rank_range in zip(rows, compute_rank_ranges(dominance), strict=True):
        row.rank_range = rank_range
    if best_value := find_best_value(rows, spec):
        best_value.best_value = True


def _join_columns(columns: Sequence[Column]) -> RowsByKey:
    """Return the rows with only their cells, newest first. A row has the harness version of its newest run."""
    keyed_selections = [item for column in columns for item in column.selections.items()]
    keyed_selections.sort(key=lambda item: get_recency_key(item[1].pool.newest_run), reverse=True)
    model_names = select_model_names((item.group, item.pool.newest_run) for _, item in keyed_selections)
    rows: RowsByKey = {}
    for key, selection in keyed_selections:
        if key not in rows:
            group = selection.group
            model = None if group.is_multi_model else model_names[group.model_key]
            rows[key] = OverviewRow(harness=group.harness, model=model, system=group.is_multi_model, cells={})
    for column in columns:
        ranks = {item.group.id: rank for rank, item in rank_entries(list(column.selections.values()), column.spec)}
        for key, selection in column.selections.items():
            rows[key].cells[column.entry.id] = _build_cell(ranks[selection.group.id], selection, column.spec)
    return rows


def _build_cell(rank: int | None, selection: RowSelection, spec: ScoreSpec) -> OverviewCell:
    pool, run = selection.pool, selection.pool.newest_run
    summary = pool.find_metric(spec.metric)
    usage, is_cost_estimated = get_usage(pool, ["usd"])
    return OverviewCell(
        rank=rank,
        score=summary.get_score(spec.scale) if summary else None,
        interval=summary.get_interval(spec.scale) if summary else None,
        scorecard_id=run.uuid,
        harness_version=selection.group.harness_version,
        cases=summary.get_case_count(spec.scale) if summary else pool.case_count,
        partial=selection.is_partial,
        summary_only=run.summary_only,
        drift=pool.has_drift and not selection.group.is_multi_model,
        usd=usage.get("usd"),
        estimated=is_cost_estimated,
    )


def _collect_cell_scores(columns: Sequence[Column], rows: Sequence[OverviewRow]) -> CellScores:
    """The cells of a complete row are in column order."""
    return CellScores.from_entries(
        [column.entry for column in columns],
        [column.spec.scale == "passRate" for column in columns],
        np.array([[cell.score for cell in row.cells.values()] for row in rows], float),
        np.array([[cell.interval or (np.nan, np.nan) for cell in row.cells.values()] for row in rows], float),
    )


def _set_overall_scores(columns: Sequence[Column], rows: Sequence[OverviewRow]) -> None:
    cells = _collect_cell_scores(columns, rows)
    scores, intervals = cells.scores[:, 0], cells.intervals[:, 0]
    if get_overall_spec(columns) is COMMON_SPEC:  # rounded, so that 0% and 100% are exact
        scores, intervals = cells.overall_scores.round(14), compute_overall_intervals(cells).round(14)
    costs = np.array([[cell.usd for cell in row.cells.values()] for row in rows], float)
    mean_costs = costs @ normalize_weights([column.entry for column in columns])
    for row, score, (low, high), usd in zip(
        rows, scores.tolist(), intervals.tolist(), mean_costs.tolist(), strict=True
    ):
        row.score = score
        row.interval = None if math.isnan(low) else (low, high)
        row.usd = None if math.isnan(usd) else usd
        row.estimated = row.usd is not None and any(cell.estimated for cell in row.cells.values())


def _set_ranks(rows: Sequence[OverviewRow], spec: ScoreSpec) -> None:
    """Equal scores share a rank."""
    sort_keys = [-spec.sign * round_score(row.score or 0) for row in rows]
    ranks = (1 + np.searchsorted(np.sort(sort_keys), sort_keys)).tolist()
    for row, rank in zip(rows, ranks, strict=True):
        row.rank = rank
    for index in find_pareto_frontier(ranks, [row.usd for row in rows]):
        rows[index].frontier = True


def _find_best_cell(row: OverviewRow, columns: Sequence[Column]) -> tuple[float, int]:
    """Return the row's best rank on any dataset, and that dataset's index."""
    cells = (row.cells.get(column.entry.id) for column in columns)
    return min((cell.rank if cell and cell.rank else math.inf, index) for index, cell in enumerate(cells))


def _get_sort_key(row: OverviewRow) -> tuple[int, float]:
    """Rows with more complete cells come first, and unranked rows are ordered by the ranks of their cells."""
    cell_ranks = list_cell_ranks(row)
    return -len(cell_ranks), row.rank or fmean(cell_ranks or [0])
