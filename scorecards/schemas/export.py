"""The records of an export other than its datasets and runs."""

from typing import Annotated, Any
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import STORABLE_TEXT_PATTERN, Label, Name, RequestSchema, ResponseSchema

MAX_BATCH_RECORDS = 2000


class RecordBatch(RequestSchema):
    """Records of one type, as in a `records` line of an export."""

    type: Annotated[Name, Meta(description="`workspace`, `idempotencyKeys` or `experiments`.")]
    items: Annotated[list[dict[str, Any]], Meta(max_length=MAX_BATCH_RECORDS)]


class RestoreResponse(ResponseSchema):
    created: Annotated[int, Meta(description="The number of records that were missing and are now stored.")]


class WorkspaceRecord(RequestSchema):
    name: Annotated[str, Meta(max_length=255, pattern=STORABLE_TEXT_PATTERN)]


class IdempotencyKeyRecord(RequestSchema):
    key: Name
    digest: Label
    scorecard_id: UUID
