from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import Meta

from everdict.core.params import QueryParams
from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.common import ExcludedCounts, SystemsParam
from leaderboard.schemas.leaderboard import GroupByParam, LeaderboardRow, WindowParam
from leaderboard.schemas.suites import DatasetsParam, ScoreRange, SuiteParam
from scorecards.schemas.runs import HarnessesParam, HarnessRef, Interval, ModelsParam, Scale

DEFAULT_DATASET_COUNT = 6
REGRESSION_DAYS = 30


class OverviewParams(QueryParams):
    suite: SuiteParam = None
    dataset: DatasetsParam = []
    dataset_version: Annotated[Name | None, Meta(description="For the datasets that specify no version.")] = None
    metric: Annotated[Name | None, Meta(description="For the datasets that specify no metric.")] = None
    harness: HarnessesParam = []
    model: ModelsParam = []
    judge_model: ModelsParam = []
    systems: SystemsParam = "exclude"
    window: WindowParam = "latest"
    by: GroupByParam = "version"
    ranges: Annotated[bool, Meta(description="Compute `rankRange` and `bestValue`.")] = True
    regressions: Annotated[bool, Meta(description="List recent regressions.")] = True


class OverviewDataset(ResponseSchema):
    id: str
    version: str | None
    metric: str | None
    scale: Scale
    lower_is_better: bool
    weight: float
    range: ScoreRange | None
    mixed_judges: Annotated[bool, Meta(description="The dataset's rows were not all graded by the same judge.")]
    excluded: ExcludedCounts
    excluded_cases: int
    empty_reason: Annotated[str | None, Meta(description="Why the dataset has no cell.")]


class OverviewCell(ResponseSchema, gc=False):
    """A row of one dataset's leaderboard, on that dataset's own scale. Only a complete, scored cell has a `rank`."""

    rank: int | None
    score: float | None
    interval: Interval | None
    scorecard_id: UUID
    harness_version: str
    cases: int
    partial: bool
    summary_only: bool
    drift: bool
    usd: float | None
    estimated: bool


class OverviewRow(ResponseSchema, gc=False):
    """`rank`, `score`, `interval` and `usd` are null unless the row has a complete run on every dataset."""

    harness: HarnessRef
    model: str | None
    system: bool
    cells: Annotated[dict[str, OverviewCell], Meta(description="By dataset id.")]
    rank: int | None = None
    score: float | None = None
    interval: Interval | None = None
    rank_range: tuple[int, int] | None = None
    best_value: bool = False
    frontier: bool = False
    usd: Annotated[float | None, Meta(description="The weighted mean cost per case.")] = None
    estimated: bool = False


type RankedRow = LeaderboardRow | OverviewRow


class Regression(ResponseSchema):
    """A run that the trend marks as regressed, and whose pair has not recovered since."""

    dataset: str
    harness: HarnessRef
    model: str | None
    system: bool
    scorecard_id: UUID
    baseline_id: UUID
    created_at: datetime
    delta: float


class OmittedDatasets(ResponseSchema):
    """The datasets that the default selection leaves out."""

    needs_range: Annotated[list[str], Meta(description="Their metric is not a higher-is-better value in 0-1.")] = []
    less_run: Annotated[int, Meta(description="The number of datasets with fewer runs.")] = 0


class OverviewResponse(ResponseSchema):
    """The overall score is on a 0-1 scale, named `passRate`. One dataset without a `range` keeps its own scale."""

    suite: str | None
    metric: Annotated[str | None, Meta(description="Null unless the overall score is one dataset's own metric.")]
    scale: Scale
    lower_is_better: bool
    window: WindowParam
    datasets: list[OverviewDataset]
    omitted: OmittedDatasets
    regressions: Annotated[
        list[Regression] | None,
        Meta(description=f"Of the last {REGRESSION_DAYS} days, newest first. Null unless requested."),
    ]
    rows: list[OverviewRow]
