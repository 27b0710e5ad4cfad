"""Parameters and response fields that the queries on one dataset share."""

from typing import Annotated, Literal

from msgspec import Meta

from everdict.core.params import QueryParams
from everdict.core.serialization import Name, ResponseSchema
from scorecards.schemas.ingest import PositiveCount
from scorecards.schemas.runs import HarnessesParam, ModelsParam

NO_VARIANT = "(no variant)"  # selects runs without a variant where an empty value means any variant

ALL_VERSIONS = "all"

Window = Literal["latest", "best", "mean"]
RunLimit = PositiveCount | Literal["all"]
SystemsParam = Annotated[Literal["exclude", "include", "only"], Meta(description="Whether to select multi-model runs.")]
TagsParam = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=1000)]],
    Meta(
        max_length=200,
        description="Only the cases with this `key:value`. Repeatable; values of one key are alternatives.",
    ),
]


class DatasetParams(QueryParams):
    dataset: Annotated[Name, Meta(description="The dataset id.")]
    dataset_version: Annotated[
        Name | None,
        Meta(description="By default the pinned version, else the one with the most rows. `all` pools the versions."),
    ] = None
    metric: Annotated[Name | None, Meta(description="By default the headline metric of the most rows.")] = None
    harness: HarnessesParam = []
    model: ModelsParam = []
    judge_model: ModelsParam = []
    systems: SystemsParam = "exclude"


class ExcludedCounts(ResponseSchema):
    """The number of runs that were left out, by reason."""

    systems: int = 0
    other_versions: int = 0
    partial: int = 0
    hidden: int = 0


class SeriesLabel(ResponseSchema):
    """Identifies a pair in a chart."""

    key: str
    label: str
    harness: str
    variant: str | None
    model: str | None
    provider: str | None
    hue: Annotated[int | None, Meta(description="The provider's color, as an index.")]
    system: bool
