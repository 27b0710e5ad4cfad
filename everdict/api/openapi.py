"""The OpenAPI schema, derived from the structs that validate requests and define responses."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentIdentity, ResolvedComponent, get_class
from drf_spectacular.utils import Direction, OpenApiExample, OpenApiParameter, OpenApiResponse, extend_schema

from everdict.core.params import QueryParams, list_parameters
from everdict.core.serialization import ResponseSchema, make_schema_portable

_ERROR_DESCRIPTIONS = {
    400: "Invalid input",
    401: "No valid credential",
    403: "Insufficient role",
    404: "Not found in this workspace",
    409: "Conflicts with stored data",
    413: "Exceeds a limit",
    429: "The workspace has too many requests in progress; see Retry-After",
    503: "The database is busy or unreachable; see Retry-After",
}
_IDEMPOTENCY_KEY_HEADER = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="Repeating a key with the same body returns the first run. A different body is a conflict.",
)


class ErrorResponse(ResponseSchema):
    code: str
    message: str
    data: dict[str, Any]


class StructAutoSchema(AutoSchema):
    def _is_list_view(self, serializer: Any = None) -> bool:
        return False  # list responses are structs that already wrap their results


class StructExtension(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    """Describes a msgspec struct, and registers the structs that it references as components."""

    target_class = msgspec.Struct
    match_subclasses = True

    def get_name(self, auto_schema: AutoSchema, direction: Direction) -> str:
        return get_class(self.target).__name__

    def get_identity(self, auto_schema: AutoSchema, direction: Direction) -> ComponentIdentity:
        return ComponentIdentity(self.get_name(auto_schema, direction))  # type: ignore[no-untyped-call]

    def map_serializer(self, auto_schema: AutoSchema, direction: Direction) -> dict[str, Any]:
        _, schemas = msgspec.json.schema_components(
            [get_class(self.target)], ref_template="#/components/schemas/{name}"
        )
        schemas = make_schema_portable(schemas)
        own_schema: dict[str, Any] = schemas.pop(self.get_name(auto_schema, direction))
        for name, schema in schemas.items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, ComponentIdentity(name))  # type: ignore[no-untyped-call]
            auto_schema.registry.register_on_missing(component)
        return own_schema


def document_operation[F: Callable[..., Any]](
    operation_id: str,
    responses: dict[int, type | None],
    *,
    params: type[QueryParams] | None = None,
    body: type | None = None,
    accepts_idempotency_key: bool = False,
    example: dict[str, Any] | None = None,
    stream_types: Sequence[str] = (),
) -> Callable[[F], F]:
    """Return `extend_schema` for a view method, with the error responses that all operations share.

    `stream_types` are the content types of a 200 response that is not one JSON document.
    """
    parameters = [
        OpenApiParameter(
            parameter.name,
            make_schema_portable(parameter.schema),
            required=parameter.required,
            description=parameter.description,
        )
        for parameter in (list_parameters(params) if params else ())
    ]
    if accepts_idempotency_key:
        parameters.append(_IDEMPOTENCY_KEY_HEADER)
    errors = {status: OpenApiResponse(ErrorResponse, text) for status, text in _ERROR_DESCRIPTIONS.items()}
    streams: dict[Any, Any] = {(200, name.partition(";")[0]): OpenApiResponse(str) for name in stream_types}
    return extend_schema(
        operation_id=operation_id,
        parameters=parameters,
        examples=[OpenApiExample("Example", example, request_only=True)] if example else None,
        request={"application/json": body} if body else None,
        responses=streams | {status: OpenApiResponse(schema) for status, schema in responses.items()} | errors,
    )
