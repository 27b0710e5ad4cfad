"""Effects in words, and as the rows of a plot or a text table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from everdict.core.formatting import (
    format_delta,
    format_difference,
    format_interval,
    format_metric_value,
    format_quantity,
)
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.presenters.interval_plot import IntervalPlot, PlotRow, build_interval_plot, format_delta_interval
from leaderboard.schemas.effects import Effect, EffectsResponse, HarnessEffect

type NameFormatter = Callable[[str], str]


@dataclass
class EffectsView:
    headline: str
    summary: str
    has_effects: bool
    rows: dict[str, list[PlotRow]]  # by heading
    plot: IntervalPlot
    untested: list[tuple[str, str, str, str]]  # harness, model, predicted score, prediction interval
    unconnected: list[tuple[str, str, str]]  # harness, model, score
    notes: list[str]


def build_effects_view(effects: EffectsResponse, format_name: NameFormatter = str) -> EffectsView:
    """`effects` must have a fit. `format_name` is applied to the names of harnesses and models."""
    assert effects.reference
    spec, reference = ScoreSpec(effects.metric, effects.scale, effects.lower_is_better), effects.reference
    rows = {
        "Harness": [_build_row(item, reference.harness, spec, format_name) for item in effects.harnesses],
        "Model": [_build_row(item, reference.model, spec, format_name) for item in effects.models],
    }
    model_names = {model.id: model.name for model in effects.models}
    return EffectsView(
        headline=_describe_spans(effects),
        summary=_describe_best(effects, format_name),
        has_effects=effects.cell_count > 1,
        rows=rows,
        plot=build_interval_plot(rows, spec, "Effect", ["Cells"]),
        untested=[
            (
                format_name(pair.harness),
                format_name(model_names[pair.model]),
                format_metric_value(pair.predicted, spec.metric, spec.scale),
                format_interval(pair.interval, spec.metric, spec.scale) if pair.interval else "no interval",
            )
            for pair in effects.untested
        ],
        unconnected=[
            (
                format_name(str(cell.harness)),
                format_name(cell.model),
                format_metric_value(cell.score, spec.metric, spec.scale),
            )
            for cell in effects.unconnected
        ],
        notes=_list_notes(effects, format_name),
    )


def describe_excluded_pairs(effects: EffectsResponse) -> str | None:
    counts = effects.excluded_pairs
    parts = [
        f"{format_quantity(count, 'pair')} {reason}"
        for count, reason in (
            (counts.summary_only, "without per-case results"),
            (counts.unknown_model, "without one known model"),
            (counts.partial, "with only partial runs"),
            (counts.unscored, "without a score"),
        )
        if count
    ]
    return f"Not in the fit: {', '.join(parts)}." if parts else None


def _build_row(item: Effect, reference: str, spec: ScoreSpec, format_name: NameFormatter) -> PlotRow:
    is_reference, status = item.id == reference, ""
    if item.interval and not item.interval[0] <= 0 <= item.interval[1]:
        status = "good" if spec.sign * item.effect > 0 else "bad"
    version_count = len(item.versions) if isinstance(item, HarnessEffect) else 0
    return PlotRow(
        label=format_name(item.name),
        is_model=not isinstance(item, HarnessEffect),
        detail=format_quantity(version_count, "version") if version_count > 1 else "",
        value=item.effect,
        interval=item.interval,
        value_text="reference" if is_reference else format_delta(item.effect, spec.metric, spec.scale),
        interval_text="" if is_reference else format_delta_interval(item.interval, spec),
        status=status,
        columns=[f"{item.cell_count:,}"],
    )


def _describe_spans(effects: EffectsResponse) -> str:
    def format_span(items: Sequence[Effect]) -> str:
        return format_difference(items[0].effect - items[-1].effect, effects.metric, effects.scale)

    factors: dict[str, Sequence[Effect]] = {"model": effects.models, "harness": effects.harnesses}
    spans = [
        f"the {factor} {'by' if index and len(effects.models) > 1 else 'moves the score by'} up to {format_span(items)}"
        for index, (factor, items) in enumerate(factors.items())
        if len(items) > 1
    ]
    text = ", and ".join(spans) or "no two pairs share a harness or a model, so no effect can be estimated"
    return f"{text[0].upper()}{text[1:]}."


def _describe_best(effects: EffectsResponse, format_name: NameFormatter) -> str:
    sentences = [
        f"With the {other} held fixed, the best estimate is for {format_name(items[0].name)}, "
        f"from {format_quantity(items[0].cell_count, 'cell')}."
        for other, items in (("harness", effects.models), ("model", effects.harnesses))
        if len(items) > 1
    ]
    return " ".join(sentences) or "Run one harness with two models, or one model in two harnesses."


def _list_notes(effects: EffectsResponse, format_name: NameFormatter) -> list[str]:
    notes = [f"The fit is score = intercept + harness + model, on {format_quantity(effects.cell_count, 'cell')}."]
    if effects.residual is None:
        notes.append("It is exact, so nothing tests whether a harness has the same effect with every model.")
    else:
        residual = format_difference(effects.residual, effects.metric, effects.scale)
        notes.append(f"A cell typically differs from it by {residual}, which the intervals over cases do not include.")
    if mixed := [format_name(harness.id) for harness in effects.harnesses if len(harness.versions) > 1]:
        notes.append(
            f"The cells of {', '.join(mixed)} ran different harness versions, so a model's effect can include a "
            "change of version."
        )
    return notes
