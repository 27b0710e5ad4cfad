from datetime import datetime
from typing import Annotated
from uuid import UUID

from msgspec import UNSET, Meta, UnsetType

from everdict.core.serialization import Name, RequestSchema, ResponseSchema

MAX_SUITE_DATASETS = 50
MIN_WEIGHT = 1e-6
MAX_WEIGHT = 1e6

Weight = Annotated[float, Meta(ge=MIN_WEIGHT, le=MAX_WEIGHT, description="Relative to the other datasets' weights.")]
_Bound = Annotated[float, Meta(ge=-1e15, le=1e15)]
ScoreRange = Annotated[tuple[_Bound, _Bound], Meta(description="The worst and the best score, which map to 0 and 1.")]

SuiteParam = Annotated[Name | None, Meta(description="A suite's name or id.")]
DatasetsParam = Annotated[
    list[Name],
    Meta(max_length=MAX_SUITE_DATASETS, description="Datasets as `id` or `id@version`, in place of `suite`."),
]


class SuiteEntry(RequestSchema, omit_defaults=False):
    """One dataset of a suite. A null `version` or `metric` follows the leaderboard's default."""

    id: Name
    version: Name | None = None
    metric: Name | None = None
    weight: Weight = 1.0
    range: ScoreRange | None = None


SuiteEntries = Annotated[list[SuiteEntry], Meta(min_length=1, max_length=MAX_SUITE_DATASETS)]


class SuiteRequest(RequestSchema):
    name: Name
    datasets: SuiteEntries


class SuiteUpdateRequest(RequestSchema):
    """An omitted field keeps its value."""

    name: Name | UnsetType = UNSET
    datasets: SuiteEntries | UnsetType = UNSET


class SuiteResponse(ResponseSchema):
    id: UUID
    name: str
    datasets: list[SuiteEntry]
    created_at: datetime


class SuiteListResponse(ResponseSchema):
    results: list[SuiteResponse]
