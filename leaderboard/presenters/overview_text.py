"""The overview as the `leaderboard` command prints it."""

from everdict.core.formatting import UNKNOWN_VALUE, format_interval, format_quantity, format_usd
from leaderboard.presenters.labels import format_rank_range
from leaderboard.presenters.overview_table import (
    format_cell_score,
    format_configuration,
    format_coverage,
    format_overall_score,
    format_regression_delta,
    list_leaders,
    list_row_badges,
)
from leaderboard.schemas.overview import OverviewDataset, OverviewResponse, OverviewRow
from scorecards.presenters import format_model


def list_summary_lines(overview: OverviewResponse) -> list[str]:
    if not overview.rows:
        return ["No runs to rank."]
    if overview.rows[0].rank:
        lines = [f"Best: {_describe_row(overview, overview.rows[0])}"]
    else:
        lines = ["No configuration has a complete run on every dataset, so there is no overall score."]
        lines += [
            f"Best on {leader.dataset.id}: {format_configuration(leader.row)}, {leader.score}"
            for leader in list_leaders(overview)
        ]
    lines += [f"Best value: {_describe_row(overview, row)}" for row in overview.rows if row.best_value]
    return lines + [
        f"Regressed on {item.dataset}: {format_configuration(item)}, {format_regression_delta(overview, item)} "
        f"on {item.created_at.date()}"
        for item in overview.regressions or []
    ]


def build_text_table(overview: OverviewResponse) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the rows. The last column has the notes."""
    headings = ["rank", "harness", "model", "overall", "95% interval", "cost per case"]
    rows = [
        [
            f"{row.rank or UNKNOWN_VALUE}" + (f" ({format_rank_range(row)})" if row.rank_range else ""),
            str(row.harness),
            format_model(row.model, row.system),
            format_overall_score(overview, row),
            format_interval(row.interval, overview.metric, overview.scale),
            format_usd(row.usd, row.estimated),
            *(_format_cell(row, dataset) for dataset in overview.datasets),
            ", ".join(filter(None, [format_coverage(overview, row), *(badge.label for badge in list_row_badges(row))])),
        ]
        for row in overview.rows
    ]
    return [*headings, *(dataset.id for dataset in overview.datasets), ""], rows


def list_exclusion_lines(overview: OverviewResponse) -> list[str]:
    lines = []
    for dataset in overview.datasets:
        if dataset.empty_reason:
            lines.append(f"{dataset.id}: {dataset.empty_reason}")
        if dataset.mixed_judges:
            lines.append(f"{dataset.id}: not all runs were graded by the same judge model")
        for run_count, noun, suffix in (
            (dataset.excluded.systems, "multi-model run", " (--systems include)"),
            (dataset.excluded.other_versions, "run", " on other versions (--dataset-version all)"),
            (dataset.excluded.partial, "partial run", ""),
            (dataset.excluded.hidden, "hidden run", ""),
            (dataset.excluded_cases, "case", ", so summary-only totals are unranked"),
        ):
            if run_count:
                lines.append(f"Excluded from {dataset.id}: {format_quantity(run_count, noun)}{suffix}")
    lines += [f"Not shown: {name}, whose metric needs a range in a suite" for name in overview.omitted.needs_range]
    if overview.omitted.less_run:
        lines.append(f"Not shown: {format_quantity(overview.omitted.less_run, 'dataset')} with fewer runs")
    return lines


def _describe_row(overview: OverviewResponse, row: OverviewRow) -> str:
    cost = "" if row.usd is None else f" at {format_usd(row.usd, row.estimated)} per case"
    return f"{format_configuration(row)}, {format_overall_score(overview, row)}{cost}"


def _format_cell(row: OverviewRow, dataset: OverviewDataset) -> str:
    cell = row.cells.get(dataset.id)
    return format_cell_score(dataset, cell) + (" (partial)" if cell and cell.partial else "")
