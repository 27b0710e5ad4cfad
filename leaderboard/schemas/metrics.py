from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.common import DatasetParams, ExcludedCounts, RunLimit, SeriesLabel
from scorecards.schemas.attempts import ModelUsage

ChartName = Literal["points", "tokens", "usd", "seconds"]
DataPointUnit = Literal["attempt", "scorecard"]


class MetricsParams(DatasetParams):
    case: Annotated[Name | None, Meta(description="Only this case.")] = None
    unit: Annotated[DataPointUnit, Meta(description="What one data point represents.")] = "attempt"
    last: Annotated[RunLimit, Meta(description="How many of each pair's newest runs to use, or `all`.")] = 10
    dots: Annotated[list[ChartName], Meta(description="Add this chart's data points. Repeatable.")] = []


class BoxPlotStats(ResponseSchema, gc=False):
    n: int
    mean: float
    min: float
    q1: float
    median: float
    q3: float
    max: float


class DataPoint(ResponseSchema, gc=False):
    value: float
    scorecard_id: UUID
    created_at: datetime
    case_id: str | None
    trial: int | None


class PairMetrics(SeriesLabel):
    runs: int
    partial: bool
    estimated: bool
    ratings: dict[str, int]
    outcomes: dict[str, int]
    points: BoxPlotStats | None
    tokens: BoxPlotStats | None
    usd: BoxPlotStats | None
    seconds: BoxPlotStats | None
    by_model: Annotated[list[ModelUsage], Meta(description="A multi-model run's usage per attempt, by model.")] = []
    dots: dict[str, list[DataPoint]] = {}


class MetricsExcludedCounts(ExcludedCounts):
    summary_only: int = 0


class SampleInfo(ResponseSchema):
    shown: int
    total: int
    sampled: bool


class ChartOrders(ResponseSchema):
    """Series keys in display order. `best` has one order per chart."""

    alphabetical: list[str]
    best: dict[str, list[str]]


class MetricsResponse(ResponseSchema):
    dataset: str
    dataset_version: str | None
    metric: str | None
    lower_is_better: bool
    case: str | None
    unit: DataPointUnit
    last: RunLimit
    rated: Annotated[bool, Meta(description="Whether any attempt has a rating.")]
    excluded: MetricsExcludedCounts
    excluded_cases: int
    empty_reason: str | None
    series: list[PairMetrics]
    orders: ChartOrders
    dots: dict[str, SampleInfo]
