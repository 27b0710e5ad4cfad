from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponsePermanentRedirect
from django.middleware import common
from django.template.loader import render_to_string
from django.urls import Resolver404, resolve
from django.utils.cache import patch_cache_control
lazy from whitenoise.middleware import WhiteNoiseMiddleware

from everdict.core.errors import Problem
from everdict.core.limits import LIMITS
from everdict.core.serialization import encode_json
from everdict.db import translate_database_error

type Handler = Callable[[HttpRequest], HttpResponseBase]

REJECTION_KEY = "everdict.rejection"  # in the WSGI environ: the `Problem` for which the server rejected the request


def get_body_limit_name(path: str) -> str:
    try:
        return "archive_bytes" if resolve(path).url_name == "upload" else "body_bytes"
    except Resolver404:
        return "body_bytes"


def enforce_body_limit(path: str, size: int) -> None:
    if size > LIMITS.body_bytes:  # so that a small request's path is resolved only once
        LIMITS.enforce_limit(get_body_limit_name(path), size, "the request body size")


def build_error_response(request: HttpRequest, error: Problem) -> HttpResponse:
    """Return `error` as JSON to an API client, and as a page to a browser."""
    is_api_path = request.path.startswith(("/api/", "/healthz")) or request.path.rstrip("/") == "/mcp"
    if is_api_path or request.headers.get("Accept") == "application/json":
        content, content_type = encode_json(error.to_dict()), "application/json"
    else:
        # Render without the request: its user and session would query a database that may be down.
        content, content_type = render_to_string("error.html", {"error": error}).encode(), None
    return HttpResponse(content, content_type, status=error.status, headers=error.headers)


class CommonMiddleware(common.CommonMiddleware):
    """Exempts the health check from `ALLOWED_HOSTS`, because probes connect by IP address."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        return None if request.path == "/healthz" else super().process_request(request)


class ProblemMiddleware:
    """Converts a rejection by the server, an oversized body or a view's `Problem` into a response."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        content_length = str(request.META.get("CONTENT_LENGTH", ""))
        try:
            if REJECTION_KEY in request.META:
                raise request.META[REJECTION_KEY]
            enforce_body_limit(request.path_info, int(content_length) if content_length.isdecimal() else 0)
        except Problem as error:
            return build_error_response(request, error)
        response = self.get_response(request)
        patch_cache_control(response, private=True, no_cache=True)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        error = translate_database_error(exception)
        return build_error_response(request, error) if error else None


class StaticFilesMiddleware:
    """Creates WhiteNoise on the first request for a static file, so that its directory scan does not delay startup."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response
        self.whitenoise: Handler | None = None

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if not request.path.startswith(settings.STATIC_URL) or REJECTION_KEY in request.META:
            return self.get_response(request)
        if self.whitenoise is None:
            self.whitenoise = WhiteNoiseMiddleware(self.get_response)
        return self.whitenoise(request)
