from typing import Annotated

from msgspec import Meta

from everdict.core.serialization import ResponseSchema


class EventRow(ResponseSchema):
    """An event of a trace, as text."""

    number: Annotated[int, Meta(description="The position in the trace, from 1.")]
    time: str
    kind: str
    title: str
    preview: str
    body: str
    other_fields: str
    is_truncated: bool
    is_failure: bool
