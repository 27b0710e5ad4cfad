from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import UNSET, Meta, UnsetType

from everdict.core.serialization import Label, Name, RequestSchema, ResponseSchema
from leaderboard.schemas.comparison import ComparisonResponse
from leaderboard.schemas.metrics import BoxPlotStats
from scorecards.schemas.runs import Interval, Reliability, Scale

MIN_ARMS = 2
MAX_ARMS = 20


class ArmSpec(RequestSchema):
    """An omitted field matches any value, and the variant "" matches runs without a variant."""

    harness: Name
    version: Label | None = None
    variant: Label | None = None
    model: Label | None = None

    def __str__(self) -> str:
        harness = f"{self.harness}@{self.version}" if self.version else self.harness
        return " · ".join(filter(None, [harness, "no variant" if self.variant == "" else self.variant, self.model]))


class ExperimentRequest(RequestSchema):
    name: Name
    dataset: Name
    arms: Annotated[
        list[ArmSpec], Meta(min_length=MIN_ARMS, max_length=MAX_ARMS, description="The first is the baseline.")
    ]
    dataset_version: Annotated[Label | None, Meta(description="By default the leaderboard's current version.")] = None
    metric: Label | None = None
    controls: Annotated[
        dict[Name, Label | bool | int | float | None],
        Meta(
            description="What to hold constant: `model`, `judgeModel` or any other control. Null means any one value."
        ),
    ] = {}


class ExperimentUpdateRequest(ExperimentRequest):
    """An omitted field keeps its value."""

    name: Name | UnsetType = UNSET  # type: ignore[assignment]
    dataset: Name | UnsetType = UNSET  # type: ignore[assignment]
    arms: list[ArmSpec] | UnsetType = UNSET  # type: ignore[assignment]


class ExperimentResponse(ResponseSchema):
    id: UUID
    name: str
    dataset: str
    dataset_version: Annotated[str | None, Meta(description="Null if the dataset had no runs when this was saved.")]
    metric: str | None
    arms: list[ArmSpec]
    controls: dict[str, str | None]
    created_at: datetime


class ExperimentListResponse(ResponseSchema):
    results: list[ExperimentResponse]


class DistributionSummary(BoxPlotStats):
    median_interval: Interval | None


class ArmResult(ResponseSchema):
    """`runs` counts the pooled runs. `leftOut` counts matching runs that are not pooled, such as partial ones."""

    label: str
    harness: str
    version: str | None
    variant: str | None
    model: str | None
    pooled: list[str] = []
    runs: int = 0
    left_out: int = 0
    other_pairs: Annotated[list[str], Meta(description="Matching models and variants that are not pooled.")] = []
    shadowed_by: Annotated[
        list[int], Meta(description="The indices of the arms that took matching runs, being more specific or earlier.")
    ] = []
    scorecard_ids: list[UUID] = []
    cases: Annotated[int, Meta(description="The number of cases behind `score`.")] = 0
    partial: bool = False
    score: float | None = None
    interval: Interval | None = None
    reliability: Reliability | None = None
    estimated: bool = False
    usd: DistributionSummary | None = None
    tokens: DistributionSummary | None = None
    seconds: DistributionSummary | None = None
    comparison: ComparisonResponse | None = None


class ExperimentConfound(ResponseSchema):
    """A run that violates a control. `arm` is the index of its arm."""

    arm: int
    scorecard_id: UUID
    control: str
    expected: str | None
    actual: str | None


class ExperimentResultResponse(ResponseSchema):
    id: UUID
    name: str
    dataset: str
    dataset_version: str | None
    metric: str | None
    scale: Scale
    controls: dict[str, str | None]
    arms: list[ArmResult]
    hidden_runs: Annotated[int, Meta(description="The hidden runs of the dataset version, which no arm uses.")]
    excluded_cases: int
    confounds: list[ExperimentConfound]
    unknown_controls: Annotated[list[str], Meta(description="Controls that no run has, so nothing was checked.")]
