"""Corrections: edits of runs, a workspace's model settings, and the record of each change."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import UNSET, Meta, UnsetType, field

from everdict.core.params import QueryParams
from everdict.core.serialization import STORABLE_TEXT_PATTERN, Label, Name, RequestSchema, ResponseSchema
from scorecards.schemas.ingest import MAX_METADATA_ITEMS, MetadataValue, Note
from scorecards.schemas.runs import LimitParam, RunResponse

MAX_EDITED_RUNS = 500
MAX_MODEL_SETTINGS = 2000

ObjectType = Literal["run", "dataset", "models"]
Price = Annotated[float, Meta(ge=0, le=1e6)]


class DatasetEdit(RequestSchema):
    id: Name | UnsetType = UNSET
    version: Label | UnsetType | None = UNSET


class HarnessEdit(RequestSchema):
    id: Name | UnsetType = UNSET
    version: Label | UnsetType | None = UNSET
    model: Label | UnsetType | None = UNSET
    variant: Label | UnsetType | None = UNSET
    multi_model: bool | UnsetType | None = UNSET


class RunUpdateRequest(RequestSchema):
    """An omitted field or key keeps its value, and null clears it."""

    dataset: DatasetEdit | UnsetType = UNSET
    harness: HarnessEdit | UnsetType = UNSET
    metadata: Annotated[dict[Name, MetadataValue | None], Meta(max_length=2 * MAX_METADATA_ITEMS)] = {}
    note: Note | UnsetType | None = UNSET
    hidden: bool | UnsetType = UNSET


class BulkUpdateRequest(RunUpdateRequest, kw_only=True):
    """One edit, for all of the runs or for none."""

    ids: Annotated[list[UUID], Meta(min_length=1, max_length=MAX_EDITED_RUNS)]


class BulkUpdateResponse(ResponseSchema):
    results: list[RunResponse]


class ModelPrice(RequestSchema):
    """US dollars per million tokens. Cache reads and writes cost as much as other input, unless they have a price."""

    input: Price
    output: Price
    cached_input: Price | None = None
    cache_write: Price | None = None


class ModelSettingsRequest(RequestSchema):
    """An omitted name keeps its value, and null removes it."""

    aliases: Annotated[dict[Name, Name | None], Meta(description="The model that each name stands for.")] = {}
    prices: Annotated[dict[Name, ModelPrice | None], Meta(description="Prices that replace the list prices.")] = {}


class ModelSettingsResponse(ResponseSchema):
    aliases: dict[str, str] = {}
    prices: dict[str, ModelPrice] = {}


class ChangeListParams(QueryParams):
    object_type: Annotated[ObjectType | None, Meta(description="Only changes to such objects.")] = field(
        default=None, name="type"
    )
    object_id: Annotated[Name | None, Meta(description="A scorecard id or a dataset id.")] = field(
        default=None, name="id"
    )
    limit: LimitParam = 50
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0


BatchParam = Annotated[bool, Meta(description="Revert all changes that the same request made.")]


class RevertParams(QueryParams):
    batch: BatchParam = False


class ChangeResponse(ResponseSchema):
    id: UUID
    object_type: ObjectType
    object_id: str
    field: str
    old: Any
    new: Any
    author: str
    created_at: datetime
    is_reversible: bool
    batch_size: Annotated[int, Meta(description="The number of changes that the same request made.")]


class ChangeListResponse(ResponseSchema):
    results: list[ChangeResponse]
    next: str | None


class ChangeRecord(RequestSchema):
    """A change, as an export holds it."""

    id: UUID
    object_type: ObjectType
    object_id: Label
    path: Annotated[list[Label], Meta(min_length=1, max_length=3)]
    old: Any
    new: Any
    author: Annotated[str, Meta(max_length=300, pattern=STORABLE_TEXT_PATTERN)]
    created_at: datetime
