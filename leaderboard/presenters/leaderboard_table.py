"""The leaderboard page's three views: the ranking table, the cost chart and the grid of harnesses by models."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from django.utils.safestring import SafeString

from everdict.core.formatting import (
    UNKNOWN_VALUE,
    format_compact,
    format_count,
    format_duration,
    format_interval,
    format_usd,
)
from leaderboard.presenters.labels import Badge, format_rank_range, format_row_score, list_badges
from leaderboard.presenters.leaderboard_order import SortLink, SortOrder, build_sort_link
from leaderboard.schemas.comparison import MAX_POOLED_RUNS
from leaderboard.schemas.leaderboard import LeaderboardResponse, LeaderboardRow
from leaderboard.schemas.overview import RankedRow
from scorecards.conf import get_model_resolver
from scorecards.domain.model_ids import find_hue
from scorecards.presenters import format_model, format_reliability
from scorecards.schemas.runs import Interval, Reliability

GRID_SHADE_COUNT = 6
MAX_GRID_SIZE = 60  # harnesses, and models

_ERROR_BAR_MARGIN_PERCENT = 4


@dataclass(frozen=True)
class NumericColumn:
    field: str  # of `LeaderboardRow`, and the cell's CSS class
    heading: str
    format_cell: Callable[[LeaderboardRow], str]  # its result is not escaped, so it must contain no user input


_COST_COLUMNS = [
    NumericColumn("usd", "Cost", lambda row: format_usd(row.usd, row.estimated)),
    NumericColumn("usd_per_solved", "Per solved", lambda row: format_usd(row.usd_per_solved, row.estimated)),
]
_NUMERIC_COLUMNS = [
    *_COST_COLUMNS,
    NumericColumn("tokens", "Tokens", lambda row: format_compact(row.tokens)),
    NumericColumn("seconds", "Time", lambda row: format_duration(row.seconds)),
    NumericColumn("cases", "Cases", lambda row: format_count(row.cases)),
    NumericColumn("runs", "Runs", lambda row: format_count(row.runs)),
    NumericColumn("created_at", "Date", lambda row: row.created_at.date().isoformat()),
]


# Rows and cells are dicts, because a template resolves a key faster than an attribute.
class TableRow(TypedDict):
    run_id: str
    side_ids: str  # the row as one side of a comparison
    rank: str
    rank_range: str
    harness_id: str
    harness_detail: str
    model: str
    hue_class: str
    badges: list[Badge]
    score: str
    interval: str
    judges: str  # empty unless the leaderboard's judges differ
    reliability: str
    flaky_cases: str
    # Rendered here, because a template takes several times as long.
    error_bar_html: SafeString
    numeric_cells_html: SafeString


class GridCell(TypedDict):
    row: LeaderboardRow
    score: str
    shade: int  # from 0 for the worst score to GRID_SHADE_COUNT - 1 for the best


@dataclass
class Table:
    sort_links: dict[str, SortLink]  # by field, for the columns that are always present
    numeric_headings: list[tuple[str, SortLink]]
    rows: list[TableRow]


@dataclass
class Grid:
    models: list[str | None]
    rows: list[tuple[str, list[GridCell | None]]]  # a harness label, and a cell for each of `models`
    is_truncated: bool
    max_size: int = MAX_GRID_SIZE


def build_table(leaderboard: LeaderboardResponse, rows: Sequence[LeaderboardRow], order: SortOrder) -> Table:
    """Format one page of `rows`. The columns and the error bars' axis are the same on every page."""
    columns = [
        column for column in _NUMERIC_COLUMNS if any(getattr(row, column.field) is not None for row in leaderboard.rows)
    ]
    axis_range = compute_axis_range(leaderboard.rows)
    return Table(
        sort_links={field: build_sort_link(field, order) for field in ("rank", "harness", "model", "score")},
        numeric_headings=[(column.heading, build_sort_link(column.field, order)) for column in columns],
        rows=[_build_table_row(leaderboard, row, columns, axis_range) for row in rows],
    )


def _build_table_row(
    leaderboard: LeaderboardResponse, row: LeaderboardRow, columns: list[NumericColumn], axis_range: Interval
) -> TableRow:
    run_ids = row.scorecard_ids or [row.scorecard_id]
    cells = [f'<td class="num {column.field}">{column.format_cell(row)}</td>' for column in columns]
    return {
        "run_id": str(row.scorecard_id),
        "side_ids": ",".join(map(str, run_ids[-MAX_POOLED_RUNS:])),
        "rank": str(row.rank or UNKNOWN_VALUE),
        "rank_range": format_rank_range(row),
        "harness_id": row.harness.id,
        "harness_detail": row.harness.detail,
        "model": format_model(row.model, row.system),
        "hue_class": f"hue-{find_hue(row.model)}" if row.model else "none",
        "badges": list_badges(row),
        "score": format_row_score(leaderboard, row),
        "interval": format_interval(row.interval, leaderboard.metric, leaderboard.scale),
        "judges": ", ".join(row.judge_models) if row.mixed_judges else "",
        "reliability": format_reliability(row.reliability, row.cases) if row.reliability else "",
        "flaky_cases": _format_flaky_cases(row.reliability) if row.reliability else "",
        "error_bar_html": render_error_bar(row, axis_range),
        "numeric_cells_html": SafeString("".join(cells)),
    }


def _format_flaky_cases(reliability: Reliability) -> str:
    if reliability.flaky and not reliability.flaky_cases:
        return "Case ids are not shared."
    text = ", ".join(reliability.flaky_cases)
    return f"{text}, …" if reliability.flaky > len(reliability.flaky_cases) else text


def compute_axis_range(rows: Sequence[RankedRow]) -> Interval:
    bounds = [bound for row in rows if row.score is not None for bound in row.interval or (row.score,)]
    return min(bounds, default=0), max(bounds, default=1)


def render_error_bar(row: RankedRow, axis_range: Interval) -> SafeString:
    if row.score is None:
        return SafeString("")
    axis_min, axis_max = axis_range
    axis_span = (axis_max - axis_min) or 1
    axis_width = 100 - 2 * _ERROR_BAR_MARGIN_PERCENT
    low, high = row.interval or (row.score, row.score)
    low_x, high_x, score_x = (
        _ERROR_BAR_MARGIN_PERCENT + axis_width * (value - axis_min) / axis_span for value in (low, high, row.score)
    )
    line = f'<line x1="{low_x:.1f}%" x2="{high_x:.1f}%" y1="6" y2="6"/>'
    return SafeString(f'<svg aria-hidden="true">{line}<circle cx="{score_x:.1f}%" cy="6" r="3"/></svg>')


def list_cost_rows(leaderboard: LeaderboardResponse) -> list[LeaderboardRow]:
    """Return the rows that the cost chart can show: those with a rank and a cost."""
    return [row for row in leaderboard.rows if row.rank and row.usd is not None]


def build_cost_chart(leaderboard: LeaderboardResponse, run_url_prefix: str | None) -> dict[str, Any]:
    """Return the JSON that `static/js/pages/cost.js` reads. Without `run_url_prefix`, points have no link."""
    points = [
        build_cost_point(
            row,
            f"{run_url_prefix}{row.scorecard_id}" if run_url_prefix else None,
            {"Score": format_row_score(leaderboard, row)}
            | {column.heading: column.format_cell(row) for column in _COST_COLUMNS},
        )
        for row in list_cost_rows(leaderboard)
    ]
    return {"points": points, "metric": leaderboard.metric, "rate": leaderboard.scale == "passRate"}


def build_cost_point(row: RankedRow, url: str | None, tooltip_fields: dict[str, str]) -> dict[str, Any]:
    model = format_model(row.model, row.system)
    return {
        "x": row.usd,
        "y": row.score,
        "label": f"{model} · {row.harness.id}",
        "model": model,
        "harness": row.harness.id,
        "detail": row.harness.detail,
        "hue": find_hue(row.model),
        "frontier": row.frontier,
        "href": url,
        "fields": tooltip_fields,
    }


def compute_shade(score: float, worst_score: float, best_score: float) -> int:
    fraction = (score - worst_score) / (best_score - worst_score) if best_score != worst_score else 1
    return round(fraction * (GRID_SHADE_COUNT - 1))


def build_grid(leaderboard: LeaderboardResponse) -> Grid:
    """Each cell is its pair's best-ranked row. Harnesses are sorted by rank, and models by their number of cells."""
    ranked_rows = [row for row in leaderboard.rows if row.rank and not row.system]
    if not ranked_rows:
        return Grid(models=[], rows=[], is_truncated=False)
    resolver = get_model_resolver()
    best_rows: dict[tuple[str, str], LeaderboardRow] = {}  # by harness label and model key
    models_by_key: dict[str, str | None] = {}
    for row in ranked_rows:
        harness = f"{row.harness.id} ({row.harness.variant})" if row.harness.variant else row.harness.id
        model_key = resolver.get_key(row.model)
        best_rows.setdefault((harness, model_key), row)
        models_by_key.setdefault(model_key, row.model)
    harnesses = list(dict.fromkeys(harness for harness, _ in best_rows))
    cell_counts = Counter(model_key for _, model_key in best_rows)
    # The unknown model, whose key is empty, sorts last.
    model_keys = sorted(models_by_key, key=lambda key: (not key, -cell_counts[key]))[:MAX_GRID_SIZE]
    best_score, worst_score = ranked_rows[0].score or 0, ranked_rows[-1].score or 0

    def build_cell(row: LeaderboardRow | None) -> GridCell | None:
        if row is None:
            return None
        shade = compute_shade(row.score or 0, worst_score, best_score)
        return {"row": row, "score": format_row_score(leaderboard, row), "shade": shade}

    return Grid(
        models=[models_by_key[key] for key in model_keys],
        rows=[
            (harness, [build_cell(best_rows.get((harness, key))) for key in model_keys])
            for harness in harnesses[:MAX_GRID_SIZE]
        ],
        is_truncated=max(len(models_by_key), len(harnesses)) > MAX_GRID_SIZE,
    )
