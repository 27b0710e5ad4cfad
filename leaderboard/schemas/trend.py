from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import Meta, field

from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.common import DatasetParams, ExcludedCounts, RunLimit, SeriesLabel, SystemsParam
from scorecards.schemas.runs import HarnessRef, Interval, Scale, SinceParam, UntilParam

RECENT_RUN_COUNT = 50  # the default `last` of the page and of MCP

LastParam = Annotated[RunLimit, Meta(description="How many of each pair's newest runs to return, or `all`.")]


class TrendParams(DatasetParams):
    systems: SystemsParam = "include"
    since: SinceParam = field(default=None, name="from")
    until: UntilParam = field(default=None, name="to")
    last: LastParam = "all"
    baseline: Annotated[Name, Meta(description="`previous`, `first` or a scorecard id.")] = "previous"


class TrendPoint(ResponseSchema, gc=False):
    """`deltaVsBaseline` and `regressed` are as in `diff`. With a summary-only run, the delta is between scores."""

    scorecard_id: UUID
    harness: HarnessRef
    created_at: datetime
    score: float | None
    interval: Interval | None
    partial: bool
    estimated: bool
    baseline_id: UUID | None = None
    delta_vs_baseline: float | None = None
    regressed: bool = False
    model_changed_from: Annotated[
        str | None, Meta(description="The model observed in this harness's previous run, if it changed.")
    ] = None


class TrendSeries(SeriesLabel):
    points: list[TrendPoint]


class TrendResponse(ResponseSchema):
    dataset: str
    dataset_version: str | None
    metric: str | None
    scale: Scale
    lower_is_better: bool
    baseline: str
    excluded: ExcludedCounts
    excluded_cases: int
    empty_reason: str | None
    series: list[TrendSeries]
