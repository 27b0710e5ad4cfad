"""The model names in a workspace's runs."""

from typing import Annotated, Literal

from msgspec import Meta

from everdict.core.serialization import ResponseSchema
from scorecards.schemas.edits import ModelPrice


class ModelName(ResponseSchema):
    name: str
    model: Annotated[str, Meta(description="The model key, after aliases.")]
    runs: Annotated[int, Meta(description="The number of runs that declared or observed the name.")]
    price: Annotated[ModelPrice | None, Meta(description="Today's price, for the smallest context size.")]
    price_source: Literal["private", "list"] | None


class ModelNameListResponse(ResponseSchema):
    results: list[ModelName]
