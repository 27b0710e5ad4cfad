"""Adapts Django REST framework to msgspec structs and to `Problem` errors."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rest_framework.exceptions import APIException
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from everdict.api.authentication import get_actor
from everdict.core.errors import FieldError, InvalidInputError, Problem
from everdict.core.limits import LIMITS
from everdict.core.params import QueryParams, parse_params
from everdict.core.serialization import decode_json, encode_json
from everdict.db import translate_database_error
from everdict.workspaces.models import Workspace


class JSONRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        return b"" if data is None else encode_json(data)


class JSONOnlyNegotiation(BaseContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def read_body(request: Request) -> bytes:
    """Return the decompressed request body. Stops reading at the size limit."""
    stream: Any = request._request
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise FieldError("Content-Encoding", "only gzip is supported")
    try:
        body: bytes = (gzip.GzipFile(fileobj=stream) if encoding == "gzip" else stream).read(LIMITS.body_bytes + 1)
    except OSError, EOFError, zlib.error:
        raise InvalidInputError("the request body is truncated or is not valid gzip") from None
    LIMITS.enforce_limit("body_bytes", len(body), "the request body size")
    return body


def run_query[P: QueryParams](
    request: Request, service: Callable[[Workspace, P], object], params_class: type[P]
) -> Response:
    """Call a read-only service with the request's query parameters, or for a POST with its JSON body."""
    is_post = request.method == "POST"
    raw_params = decode_json(read_body(request), dict[str, Any]) if is_post else request.query_params
    return Response(service(get_actor(request).workspace, parse_params(params_class, raw_params)))


def build_page_response(request: Request, page: Any, parameter: str) -> Response:
    """Replace the page's `next` token with the URL of the following page."""
    if page.next:
        page.next = replace_query_param(request.build_absolute_uri(), parameter, page.next)
    return Response(page)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    problem = translate_database_error(error)
    if isinstance(error, APIException):
        problem = Problem(str(error.detail))
        problem.status = error.status_code
        problem.code = {401: "unauthenticated", 403: "forbidden"}.get(error.status_code, error.default_code)
    if problem is None:
        return None
    return Response(problem.to_dict(), problem.status, headers=problem.headers)
