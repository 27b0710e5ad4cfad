from typing import Annotated

from msgspec import Meta

from everdict.core.serialization import ResponseSchema
from leaderboard.schemas.common import DatasetParams, ExcludedCounts
from leaderboard.schemas.comparison import Threshold
from scorecards.schemas.runs import Scale


class PlanParams(DatasetParams):
    detect: Annotated[
        Threshold | None,
        Meta(description="The change to detect, as `3%` or `0.03`. By default the comparison's margin."),
    ] = None


class PlanOption(ResponseSchema):
    """The size of each of the two runs that are compared."""

    trials: int
    cases: int
    power: float
    usd: Annotated[float | None, Meta(description="The cost of one run of `cases` and `trials`.")]
    fits_dataset: Annotated[bool, Meta(description="The dataset has this many cases.")]
    dataset_power: Annotated[float, Meta(description="The power of `trials` on all of the dataset's cases.")]


class PlanResponse(ResponseSchema):
    """`cases`, `trials`, `power` and `usd` are those of the cheapest option that fits the dataset, if one does."""

    dataset: str
    dataset_version: str | None
    versions: list[str]
    metric: str | None
    metrics: list[str]
    scale: Scale
    excluded: ExcludedCounts
    summary: str = ""
    empty_reason: str | None = None
    detect: float | None = None
    cases: int | None = None
    trials: int | None = None
    power: float | None = None
    usd: float | None = None
    achievable: Annotated[
        bool | None, Meta(description="False if no number of trials is enough, and null if that is unknown.")
    ] = None
    options: list[PlanOption] = []
    dataset_cases: int | None = None
    case_variance: Annotated[
        float | None,
        Meta(description="Of the true difference between two rows, across cases. Trials do not reduce it."),
    ] = None
    trial_variance: Annotated[float | None, Meta(description="Of one row's score on one case, across trials.")] = None
    usd_per_attempt: float | None = None
    usd_estimated: bool = False
    rows: int = 0
    runs: int = 0
    runs_with_cost: int = 0
