"""A head-to-head as the rows of a plot, a text table or a Markdown table."""

from collections import defaultdict
from collections.abc import Callable

from everdict.core.formatting import (
    UNKNOWN_VALUE,
    format_delta,
    format_difference,
    format_identifier,
    format_metric_value,
    format_quantity,
    format_usd,
)
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.presenters.interval_plot import IntervalPlot, PlotRow, build_interval_plot, format_delta_interval
from leaderboard.schemas.versus import Difference, UnmatchedEntry, VersusCell, VersusDataset, VersusResponse
from scorecards.presenters import format_model

COLUMN_HEADINGS = ["Score", "Cost per case", "Cases"]
TABLE_HEADINGS = ["Dataset", "Model", "Change", "95% interval", "Verdict", *COLUMN_HEADINGS]

_HEADLINES = {
    "improved": "{candidate} is better than {baseline}",
    "regressed": "{candidate} is worse than {baseline}",
    "no_worse": "{candidate} is no worse than {baseline}",
    "inconclusive": "These runs do not separate {candidate} from {baseline}",
    "not_comparable": "{candidate} cannot be compared with {baseline}",
}

type UrlBuilder = Callable[[VersusCell], str | None]


def format_headline(versus: VersusResponse) -> str:
    baseline, candidate = versus.baseline, versus.candidate
    if baseline == candidate and versus.cells:  # the sides differ only in the model
        baseline, candidate = (
            f"{baseline} with {side.model}" for side in (versus.cells[0].baseline, versus.cells[0].candidate)
        )
    return _HEADLINES[versus.verdict].format(baseline=baseline, candidate=candidate)


def build_versus_plot(versus: VersusResponse, build_url: UrlBuilder) -> IntervalPlot:
    rows = _list_rows(versus, build_url)
    has_cost = any(cell.usd.baseline is not None or cell.usd.candidate is not None for cell in versus.cells)
    headings = list(COLUMN_HEADINGS)
    if not has_cost:
        del headings[1]
        for row in rows:
            row.columns = [row.columns[0], *row.columns[2:]]
    return build_interval_plot({"Dataset and model": rows}, _get_spec(versus), "Change", headings)


def list_table_rows(versus: VersusResponse) -> list[list[str]]:
    """Return rows of `TABLE_HEADINGS`. Only the first two columns contain user text."""
    return [
        [
            *(("", row.label) if row.is_nested else (row.label, row.detail)),
            row.value_text,
            row.interval_text,
            row.badge,
            *row.columns,
        ]
        for row in _list_rows(versus, lambda cell: None)
    ]


def list_versus_notes(versus: VersusResponse, quote_text: Callable[[object], str] = str) -> list[str]:
    """Return a note on unscored cases, the margin and versions, and then one for each omission or confound."""
    unscored_count = sum(cell.unscored_cases for cell in versus.cells if cell.shared_cases)
    notes = [f"Unscored in the candidate: {format_quantity(unscored_count, 'case')}."]
    if versus.margin is not None:
        notes[0] += f" Margin: {format_difference(versus.margin, versus.metric, versus.scale)}."
    if versus.hidden_runs:
        notes[0] += f" Excluded: {format_quantity(versus.hidden_runs, 'hidden run')}."
    for selector, sides in (
        (versus.baseline, [cell.baseline for cell in versus.cells]),
        (versus.candidate, [cell.candidate for cell in versus.cells]),
    ):
        if (version_count := len({side.harness.version for side in sides})) > 1:
            notes[0] += f" The runs of {quote_text(selector)} are from {version_count:,} versions."
    for cell in versus.cells:
        label = quote_text(f"{cell.dataset} with {_format_models(cell)}")
        if cell.model is None and cell.baseline.harness.id != cell.candidate.harness.id:
            notes.append(f"The model may differ on {quote_text(cell.dataset)}: the runs do not have one known model.")
        if cell.reason:
            notes.append(f"Not in the overall result: {label}, because {quote_text(cell.reason)}.")
        notes += [
            f"Confound on {label}: {quote_text(item.field)} is {quote_text(item.baseline or 'none')}, "
            f"then {quote_text(item.candidate or 'none')}."
            for item in cell.confounds
        ]
    notes += [
        f"Not in the overall result: {quote_text(dataset.reason)}."
        for dataset in versus.datasets
        if dataset.reason and dataset.verdict != "not_comparable"
    ]
    return notes


def group_unmatched(unmatched: list[UnmatchedEntry]) -> list[tuple[str, str, list[str]]]:
    """Return each dataset and reason, with the models that it applies to."""
    models: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for item in unmatched:
        variant = f" ({item.harness.variant})" if item.harness and item.harness.variant else ""
        models[item.dataset, item.reason] += [format_model(item.model, item.system) + variant] if item.harness else []
    return [(dataset, reason, names) for (dataset, reason), names in models.items()]


def list_unmatched_notes(versus: VersusResponse, quote_text: Callable[[object], str] = str) -> list[str]:
    return [
        f"Not compared on {quote_text(dataset)}: {quote_text(reason.rstrip('.'))}"
        + (f" ({format_quantity(len(models), 'configuration')})." if models else ".")
        for dataset, reason, models in group_unmatched(versus.unmatched)
    ]


def _list_rows(versus: VersusResponse, build_url: UrlBuilder) -> list[PlotRow]:
    rows = []
    if len(versus.datasets) > 1:
        rows.append(_build_row(versus, "Overall", 1))
        rows[0].is_total = True
    for dataset in versus.datasets:
        rows += _list_dataset_rows(dataset, [cell for cell in versus.cells if cell.dataset == dataset.id], build_url)
    return rows


def _list_dataset_rows(dataset: VersusDataset, cells: list[VersusCell], build_url: UrlBuilder) -> list[PlotRow]:
    if len(cells) == 1:
        row = _build_row(cells[0], dataset.id, dataset.factor)
        row.detail, row.url = _format_models(cells[0]), build_url(cells[0])
        return [row]
    rows = [_build_row(dataset, dataset.id, dataset.factor)]
    rows[0].detail = format_quantity(len(cells), "model")
    for cell in cells:
        row = _build_row(cell, _format_models(cell), dataset.factor)
        row.is_nested, row.is_model, row.url = True, True, build_url(cell)
        rows.append(row)
    return rows


def _build_row(item: Difference, label: str, factor: float | None) -> PlotRow:
    """`factor` converts the item's differences to the unit of the axis. Without it the row has no marker."""
    spec, value, interval, cost = _get_spec(item), None, None, ""
    if factor and item.delta is not None:
        value = factor * item.delta
        interval = (factor * item.interval[0], factor * item.interval[1]) if item.interval else None
    if isinstance(item, VersusCell):
        cost = _format_pair(*(format_usd(usd, item.usd.estimated) for usd in (item.usd.baseline, item.usd.candidate)))
    scores = (
        format_metric_value(score, spec.metric, spec.scale) for score in (item.baseline_score, item.candidate_score)
    )
    return PlotRow(
        label=label,
        value=value,
        interval=interval,
        value_text=format_delta(item.delta, spec.metric, spec.scale),
        interval_text=format_delta_interval(item.interval, spec),
        status=item.verdict,
        badge=format_identifier(item.verdict),
        columns=[_format_pair(*scores), cost, f"{item.shared_cases:,}"],
    )


def _format_pair(baseline: str, candidate: str) -> str:
    return UNKNOWN_VALUE if baseline == candidate == UNKNOWN_VALUE else f"{baseline} → {candidate}"


def _format_models(cell: VersusCell) -> str:
    before, after = (
        format_model(side.model, side.system) + (f" ({side.harness.variant})" if side.harness.variant else "")
        for side in (cell.baseline, cell.candidate)
    )
    is_same = cell.same_model and cell.baseline.harness.variant == cell.candidate.harness.variant
    return after if is_same else f"{before} → {after}"


def _get_spec(item: Difference) -> ScoreSpec:
    return ScoreSpec(item.metric, item.scale, item.lower_is_better)
