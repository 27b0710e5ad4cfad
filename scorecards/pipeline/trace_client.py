"""Fetches traces by id from MLflow or an OTLP trace store. Only the `pull` command uses it, never the server."""

import os
import re
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2

from everdict.core.errors import InvalidInputError, NotFoundError, prefix_errors
from everdict.core.limits import LIMITS
from everdict.core.retries import RETRYABLE_STATUS_CODES, RetryableError, call_with_retries
from everdict.core.serialization import parse_json
from scorecards.importers.otlp.conventions import CASE_ID_ATTRIBUTE
from scorecards.importers.otlp.mlflow import TraceInfo, annotate_root_span, parse_trace_info
from scorecards.importers.otlp.span_tree import sort_breadth_first
from scorecards.importers.otlp.spans import Span, SpanCollector, contains_spans

ID_PLACEHOLDER = "{id}"
MAX_CONCURRENT_REQUESTS = 4
RETRY_DELAYS_SECONDS = (0.25, 1)
# For a whole response body. The HTTP client's own timeout applies to each read, so a slow stream never reaches it.
RESPONSE_TIMEOUT_SECONDS = 300
_STATUS_HINTS = {401: "credentials are required", 403: "the credentials were rejected"}


class TraceReference(NamedTuple):
    trace_id: str
    case_id: str | None = None

    @classmethod
    def parse(cls, text: str) -> TraceReference:
        """Parse `ID` or `CASE=ID`. Trailing `=` characters are base64 padding, and belong to the id."""
        unpadded = text.rstrip("=")
        case_id, _, unpadded_id = unpadded.rpartition("=")
        trace_id = (unpadded_id + text.removeprefix(unpadded)).strip()
        # An id of only dots would be a relative segment in the URL's path.
        if not (trace_id.strip(".=") and trace_id.isprintable()):
            raise InvalidInputError(f"{text!r} is not a trace id")
        return cls(trace_id, case_id.strip() or None)


class TraceClient:
    """Subclasses implement `fetch_spans` for one server's API. A client makes one call of `fetch_traces`."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        """`headers` override the credentials from the environment."""
        self.url = url
        self.host = _parse_server_url(url).netloc.decode()  # for messages: the rest of a URL can contain a secret
        headers = self.build_auth_headers() | headers
        if not all(f"{name}{value}".isascii() and f"{name}{value}".isprintable() for name, value in headers.items()):
            raise InvalidInputError("a header or token for the trace server contains a character that HTTP forbids")
        # Redirects are not followed, so the headers are sent to no other host.
        self._http = httpx2.Client(headers={"Accept": "application/json"}, timeout=httpx2.Timeout(60, connect=10))
        self._http.headers.update(headers)

    def build_auth_headers(self) -> dict[str, str]:
        return _build_bearer_header("EVERDICT_TRACE_TOKEN")

    def fetch_spans(self, trace_id: str) -> list[Span]:
        """Return the spans of one trace, with its root first."""
        raise NotImplementedError

    def fetch_traces(self, references: list[TraceReference]) -> list[list[Span]]:
        """Return every trace or raise, because a run with missing cases would have a different score."""
        with self._http, ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
            traces = list(executor.map(self._fetch_trace, references))
        requested_ids: dict[str, str] = {}  # by the id in the response
        for reference, spans in zip(references, traces, strict=True):
            if previous_id := requested_ids.get(spans[0].trace_id):
                raise InvalidInputError(f"{previous_id} and {reference.trace_id} are the same trace")
            requested_ids[spans[0].trace_id] = reference.trace_id
        return traces

    def _fetch_trace(self, reference: TraceReference) -> list[Span]:
        with prefix_errors(f"trace {reference.trace_id}"):
            spans = self.fetch_spans(reference.trace_id)
        if reference.case_id:
            spans[0].attributes[CASE_ID_ATTRIBUTE] = reference.case_id
        return spans

    def _fetch_json(self, url: str) -> Any:
        try:
            return parse_json(call_with_retries(lambda: self._send_request(url), RETRY_DELAYS_SECONDS))
        except RetryableError as error:
            request_count = len(RETRY_DELAYS_SECONDS) + 1
            raise InvalidInputError(f"{request_count} requests to {self.host} failed: {error}") from None
        except (httpx2.InvalidURL, httpx2.DecodingError) as error:
            raise InvalidInputError(str(error)) from None

    def _send_request(self, url: str) -> bytes:
        with self._http.stream("GET", url) as response:
            if response.is_success:
                return _read_body(response)
        status = response.status_code
        if status in RETRYABLE_STATUS_CODES:
            raise RetryableError(f"HTTP {status}", response.headers.get("Retry-After"))
        if status == 404:
            raise NotFoundError(f"not found on {self.host} (HTTP 404)")
        message = f"{self.host} returned HTTP {status}"
        hint = "redirects are not followed" if status < 400 else _STATUS_HINTS.get(status)
        raise InvalidInputError(f"{message}; {hint}" if hint else message)


class OtlpTraceClient(TraceClient):
    """`url` contains ID_PLACEHOLDER, and returns OTLP JSON."""

    def fetch_spans(self, trace_id: str) -> list[Span]:
        return _parse_single_trace(self._fetch_json(self.url.replace(ID_PLACEHOLDER, quote(trace_id, safe=""))))


class MlflowTraceClient(TraceClient):
    """`url` is the base URL of an MLflow tracking server."""

    def build_auth_headers(self) -> dict[str, str]:
        """Use the environment variables that MLflow's own client reads."""
        username, password = os.environ.get("MLFLOW_TRACKING_USERNAME"), os.environ.get("MLFLOW_TRACKING_PASSWORD")
        if username and password:
            return {"Authorization": f"Basic {b64encode(os.fsencode(f'{username}:{password}')).decode()}"}
        return _build_bearer_header("MLFLOW_TRACKING_TOKEN") or super().build_auth_headers()

    def fetch_spans(self, trace_id: str) -> list[Span]:
        base_url, quoted_id = self.url.rstrip("/"), quote(trace_id, safe="")
        info = self._fetch_trace_info(base_url, quoted_id)
        if info.is_in_progress:
            raise InvalidInputError("is still in progress")
        # The only route that returns spans in every version, from either the database or the artifact store.
        spans_url = f"{base_url}/ajax-api/2.0/mlflow/get-trace-artifact?request_id={quoted_id}"
        spans = _parse_single_trace(self._fetch_json(spans_url))
        annotate_root_span(spans[0], info)
        for span in spans:
            span.trace_id = trace_id
        return spans

    def _fetch_trace_info(self, base_url: str, quoted_id: str) -> TraceInfo:
        try:
            return parse_trace_info(self._fetch_json(f"{base_url}/api/3.0/mlflow/traces/{quoted_id}"))
        except NotFoundError:  # MLflow 2 does not have that route
            return parse_trace_info(self._fetch_json(f"{base_url}/api/2.0/mlflow/traces/{quoted_id}/info"))


def _parse_server_url(url: str) -> httpx2.URL:
    try:
        parsed_url = httpx2.URL(url)
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise InvalidInputError(f"the trace server's URL is invalid: {error}") from None
    if parsed_url.scheme not in ("http", "https") or not parsed_url.host:
        raise InvalidInputError("the trace server's URL must start with http:// or https://")
    authority = re.split(r"[/?#]", url)[2]
    if ID_PLACEHOLDER in authority:
        raise InvalidInputError(f"{ID_PLACEHOLDER} must be in the URL's path or query, not in its host")
    return parsed_url


def _build_bearer_header(variable_name: str) -> dict[str, str]:
    token = os.environ.get(variable_name, "").strip()
    return {"Authorization": f"Bearer {token}"} if token else {}


def _read_body(response: httpx2.Response) -> bytes:
    body, deadline = bytearray(), time.monotonic() + RESPONSE_TIMEOUT_SECONDS
    for chunk in response.iter_bytes():
        body += chunk
        LIMITS.enforce_limit("body_bytes", len(body), "the response's size")
        if time.monotonic() > deadline:
            raise InvalidInputError(f"the response timed out after {RESPONSE_TIMEOUT_SECONDS} seconds")
    return bytes(body)


def _parse_single_trace(document: Any) -> list[Span]:
    collector = SpanCollector()
    if contains_spans(document):
        collector.add_document(document)
    traces = collector.list_traces()
    if not traces:
        raise InvalidInputError("the response contains no spans")
    if len(traces) > 1:
        raise InvalidInputError(f"the response contains {len(traces)} traces; expected one")
    return sort_breadth_first(traces[0])
