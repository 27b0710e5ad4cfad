"""The overview's summary, table and cost chart. The page and the command share the labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from django.utils.html import escape
from django.utils.safestring import SafeString

from everdict.core.formatting import (
    UNKNOWN_VALUE,
    format_delta,
    format_interval,
    format_metric_value,
    format_quantity,
    format_usd,
    mark_estimate,
)
from leaderboard.presenters.labels import BEST_VALUE, DRIFT, Badge, format_rank_range
from leaderboard.presenters.leaderboard_table import (
    build_cost_point,
    compute_axis_range,
    compute_shade,
    render_error_bar,
)
from leaderboard.schemas.overview import OverviewCell, OverviewDataset, OverviewResponse, OverviewRow, Regression
from scorecards.presenters import format_model
from scorecards.schemas.runs import Interval

MAX_SUBSET_COUNT = 3
_MAX_CANDIDATE_SUBSET_COUNT = 50


class TableRow(TypedDict):
    row: OverviewRow
    rank: str
    rank_range: str
    model: str
    badges: list[Badge]
    score: str
    interval: str
    usd: str
    coverage: str  # empty for a ranked row
    # Rendered here, because a template takes several times as long.
    error_bar_html: SafeString
    cells_html: SafeString


@dataclass
class Summary:
    best: TableRow | None
    ranked_count: int
    unranked_count: int
    tied_count: int  # other rows that no row is shown to beat
    best_value: TableRow | None
    cost_fraction: float | None  # the best value's cost, relative to the best row's
    has_costs: bool


@dataclass
class Leader:
    dataset: OverviewDataset
    row: OverviewRow
    score: str
    interval: str
    ranked_count: int


def format_overall_score(overview: OverviewResponse, row: OverviewRow) -> str:
    return format_metric_value(row.score, overview.metric, overview.scale)


def format_cell_score(dataset: OverviewDataset, cell: OverviewCell | None) -> str:
    text = format_metric_value(cell.score if cell else None, dataset.metric, dataset.scale)
    return mark_estimate(text, bool(cell and cell.estimated) and dataset.metric == "usd")


def format_configuration(item: OverviewRow | Regression) -> str:
    return f"{item.harness} with {format_model(item.model, item.system)}"


def format_regression_delta(overview: OverviewResponse, regression: Regression) -> str:
    dataset = next(dataset for dataset in overview.datasets if dataset.id == regression.dataset)
    return format_delta(regression.delta, dataset.metric, dataset.scale)


def format_coverage(overview: OverviewResponse, row: OverviewRow) -> str:
    """Return why a row has no rank, or an empty string if it has one."""
    if row.rank:
        return ""
    return f"{len(_list_complete_ids(row))} of {format_quantity(len(overview.datasets), 'dataset')}"


def list_row_badges(row: OverviewRow) -> list[Badge]:
    conditions = {BEST_VALUE: row.best_value, DRIFT: any(cell.drift for cell in row.cells.values())}
    return [badge for badge, applies in conditions.items() if applies]


def build_summary(overview: OverviewResponse) -> Summary:
    ranked_rows = [row for row in overview.rows if row.rank]
    best = next(iter(ranked_rows), None)
    best_value = next((row for row in ranked_rows if row.best_value), None)
    cost_fraction = None
    if best and best.usd and best_value and best_value is not best:
        cost_fraction = (best_value.usd or 0) / best.usd
    return Summary(
        best=build_table_rows(overview, [best], None)[0] if best else None,
        ranked_count=len(ranked_rows),
        unranked_count=len(overview.rows) - len(ranked_rows),
        tied_count=sum(bool(row.rank_range and row.rank_range[0] == 1) for row in ranked_rows[1:]),
        best_value=build_table_rows(overview, [best_value], None)[0] if best_value else None,
        cost_fraction=cost_fraction,
        has_costs=any(row.usd is not None for row in ranked_rows),
    )


def list_leaders(overview: OverviewResponse) -> list[Leader]:
    """Return the first-ranked row of each dataset that has one."""
    leaders = []
    for dataset in overview.datasets:
        if ranked := _list_ranked_cells(overview, dataset):
            row, cell = ranked[0]
            interval = format_interval(cell.interval, dataset.metric, dataset.scale)
            leaders.append(Leader(dataset, row, format_cell_score(dataset, cell), interval, len(ranked)))
    return leaders


def list_rankable_subsets(overview: OverviewResponse) -> list[tuple[list[str], int]]:
    """Return smaller sets of two or more datasets that rank at least twice as many rows, each with its row count."""
    row_counts = Counter(frozenset(_list_complete_ids(row)) for row in overview.rows)
    min_count = 2 * max(row_counts[frozenset(dataset.id for dataset in overview.datasets)], 1)
    subsets = [
        (sorted(subset), sum(count for other, count in row_counts.items() if subset <= other))
        for subset, _ in row_counts.most_common(_MAX_CANDIDATE_SUBSET_COUNT)
        if len(subset) > 1
    ]
    subsets = [(dataset_ids, count) for dataset_ids, count in subsets if count >= min_count]
    return sorted(subsets, key=lambda item: -len(item[0]) * item[1])[:MAX_SUBSET_COUNT]


def has_split_versions(overview: OverviewResponse) -> bool:
    """Return whether a harness and model ran different datasets under different versions, which `by=pair` joins."""
    id_sets_by_pair = defaultdict[object, list[set[str]]](list)
    for row in overview.rows:
        id_sets_by_pair[row.harness.id, row.harness.variant, row.model, row.system].append(set(_list_complete_ids(row)))
    return any(set().union(*id_sets) not in id_sets for id_sets in id_sets_by_pair.values())


def build_table_rows(
    overview: OverviewResponse, rows: Sequence[OverviewRow], run_url_prefix: str | None
) -> list[TableRow]:
    """Format one page of `rows`. Without `run_url_prefix`, cells have no link."""
    axis_range = compute_axis_range(rows)
    columns = [(dataset, _find_score_range(overview, dataset)) for dataset in overview.datasets]
    return [
        {
            "row": row,
            "rank": str(row.rank or UNKNOWN_VALUE),
            "rank_range": format_rank_range(row),
            "model": format_model(row.model, row.system),
            "badges": list_row_badges(row),
            "score": format_overall_score(overview, row),
            "interval": format_interval(row.interval, overview.metric, overview.scale),
            "usd": format_usd(row.usd, row.estimated),
            "coverage": format_coverage(overview, row),
            "error_bar_html": render_error_bar(row, axis_range),
            "cells_html": SafeString("".join(_render_cell(row, *column, run_url_prefix) for column in columns)),
        }
        for row in rows
    ]


def build_cost_chart(overview: OverviewResponse) -> dict[str, Any] | None:
    """Return the JSON that `static/js/pages/cost.js` reads, or None unless two ranked rows have a cost."""
    points = [
        build_cost_point(
            row, None, {"Score": format_overall_score(overview, row), "Cost": format_usd(row.usd, row.estimated)}
        )
        for row in overview.rows
        if row.usd is not None
    ]
    if len(points) < 2:
        return None
    return {
        "points": points,
        "metric": overview.metric or "Overall score",
        "rate": overview.scale == "passRate",
        "lower_is_better": overview.lower_is_better,
    }


def _list_complete_ids(row: OverviewRow) -> list[str]:
    return [dataset_id for dataset_id, cell in row.cells.items() if cell.rank]


def _list_ranked_cells(overview: OverviewResponse, dataset: OverviewDataset) -> list[tuple[OverviewRow, OverviewCell]]:
    """Return the dataset's ranked cells with their rows, best first."""
    ranked = [(row, cell) for row in overview.rows if (cell := row.cells.get(dataset.id)) and cell.rank]
    return sorted(ranked, key=lambda item: item[1].rank or 0)


def _find_score_range(overview: OverviewResponse, dataset: OverviewDataset) -> Interval:
    """Return the worst and the best score of the dataset's ranked cells."""
    scores = [cell.score or 0 for _, cell in _list_ranked_cells(overview, dataset)] or [0]
    is_reversed = dataset.range[0] > dataset.range[1] if dataset.range else dataset.lower_is_better
    return (max(scores), min(scores)) if is_reversed else (min(scores), max(scores))


def _render_cell(row: OverviewRow, dataset: OverviewDataset, score_range: Interval, run_url_prefix: str | None) -> str:
    """`data-label` names the dataset on narrow screens, which have no table header."""
    cell, label = row.cells.get(dataset.id), escape(dataset.id)
    if cell is None or cell.score is None:
        return f'<td class="cell missing" data-label="{label}">{UNKNOWN_VALUE}</td>'
    details = [
        f"Rank {cell.rank}" if cell.rank else "Partial run",
        format_interval(cell.interval, dataset.metric, dataset.scale) if cell.interval else "",
        format_quantity(cell.cases, "case"),
        "summary only" if cell.summary_only else "",
        f"version {cell.harness_version}" if cell.harness_version != row.harness.version else "",
    ]
    text = format_cell_score(dataset, cell) + (" <small>partial</small>" if cell.partial else "")
    css_class = f"shade-{compute_shade(cell.score, *score_range)}" if cell.rank else "partial"
    content = f'<a href="{run_url_prefix}{cell.scorecard_id}">{text}</a>' if run_url_prefix else f"<span>{text}</span>"
    title = escape(" · ".join(filter(None, details)))
    return f'<td class="cell {css_class}" data-label="{label}" title="{title}">{content}</td>'
