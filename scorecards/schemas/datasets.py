"""Dataset settings: requests and responses."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from everdict.core.serialization import STORABLE_TEXT_PATTERN, Label, Name, RequestSchema, ResponseSchema

ExclusionReason = Annotated[str, Meta(min_length=1, max_length=1000, pattern=STORABLE_TEXT_PATTERN)]


class DatasetUpdateRequest(RequestSchema):
    """An omitted field keeps its value, and null clears it."""

    pinned_version: Label | UnsetType | None = UNSET
    lower_is_better: dict[Name, bool | None] = {}
    rosters: Annotated[dict[Name, list[Name | int] | None], Meta(description="Case ids, by version.")] = {}
    excluded_cases: Annotated[
        dict[Name, ExclusionReason | None],
        Meta(description="The reason for leaving a case out of every score, by case id."),
    ] = {}
    version: Annotated[
        Name | None, Meta(description="The version for `excludedCases`. By default the pinned one, or the only one.")
    ] = None


class DatasetSettings(DatasetUpdateRequest, kw_only=True):
    id: Name


class DatasetVersionInfo(ResponseSchema):
    version: str
    runs: int = 0
    groups: int = 0
    roster_size: int | None = None
    excluded_cases: dict[str, str] = {}


class DatasetResponse(ResponseSchema):
    id: str
    pinned_version: str | None
    lower_is_better: dict[str, bool]
    versions: list[DatasetVersionInfo]


class DatasetDetailResponse(DatasetResponse):
    metrics: list[str]
    rosters: dict[str, list[str]]


class DatasetListResponse(ResponseSchema):
    results: list[DatasetResponse]
