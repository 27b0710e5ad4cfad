"""Differences and their intervals on one axis, for `templates/leaderboard/_interval_plot.html`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from everdict.core.formatting import UNKNOWN_VALUE, format_delta
from leaderboard.domain.score_spec import ScoreSpec
from scorecards.schemas.runs import Interval

_MAX_TICK_STEPS = 6
_MARGIN_PERCENT = 6


@dataclass(kw_only=True)
class PlotRow:
    label: str
    is_model: bool = False  # `label` is a model's name
    is_nested: bool = False  # a part of the row above
    is_total: bool = False
    detail: str = ""
    url: str | None = None
    value: float | None  # in the unit of the axis
    interval: Interval | None
    value_text: str
    interval_text: str
    status: str = ""  # a CSS class that sets the color
    badge: str = ""
    columns: Sequence[str] = ()


class Marker(NamedTuple):
    """Positions as percentages of the plot's width."""

    low: str
    center: str
    high: str


class Tick(NamedTuple):
    position: str
    label: str
    is_zero: bool


@dataclass
class IntervalPlot:
    value_heading: str
    column_headings: Sequence[str]
    ticks: list[Tick]
    sections: list[tuple[str, list[tuple[PlotRow, Marker | None]]]]  # a heading and its rows
    has_badges: bool


def format_delta_interval(interval: Interval | None, spec: ScoreSpec) -> str:
    if interval is None:
        return UNKNOWN_VALUE
    return " to ".join(format_delta(end, spec.metric, spec.scale).removesuffix(" pts") for end in interval)


def build_interval_plot(
    sections: dict[str, list[PlotRow]], spec: ScoreSpec, value_heading: str, column_headings: Sequence[str]
) -> IntervalPlot:
    """`sections` are rows by heading. `spec` gives the unit of the axis, which always includes zero."""
    rows = [row for section in sections.values() for row in section]
    values = [0, *(value for row in rows if row.value is not None for value in (row.value, *(row.interval or ())))]
    low, high = (min(values), max(values)) if any(values) else (-0.01, 0.01)

    def format_position(value: float) -> str:
        return f"{_MARGIN_PERCENT + (100 - 2 * _MARGIN_PERCENT) * (value - low) / (high - low):.2f}%"

    def build_marker(row: PlotRow) -> Marker | None:
        if row.value is None:
            return None
        start, end = row.interval or (row.value, row.value)
        return Marker(*map(format_position, (start, row.value, end)))

    return IntervalPlot(
        value_heading=value_heading,
        column_headings=column_headings,
        ticks=[Tick(format_position(tick), _format_tick(tick, spec), tick == 0) for tick in _list_ticks(low, high)],
        sections=[(heading, [(row, build_marker(row)) for row in section]) for heading, section in sections.items()],
        has_badges=any(row.badge for row in rows),
    )


def _list_ticks(low: float, high: float) -> list[float]:
    """Return the multiples of a step of 1, 2 or 5 times a power of ten."""
    min_step = (high - low) / _MAX_TICK_STEPS
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= min_step)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _format_tick(value: float, spec: ScoreSpec) -> str:
    return f"{100 * value if spec.scale == 'passRate' else value:+,g}" if value else "0"
