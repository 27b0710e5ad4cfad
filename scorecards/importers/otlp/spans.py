"""Parses spans from OTLP JSON, with the key names that exporters and trace stores use, and from flat span lists."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from everdict.core.errors import FieldError, InvalidInputError
from everdict.core.limits import LIMITS
from everdict.core.serialization import convert_value, parse_json
from everdict.core.utils import make_aware

Attributes = dict[str, Any]
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]

# Log records are renamed to spans, so that one function can walk both signals.
_KEY_ALIASES = {
    "resource_spans": "resourceSpans", "batches": "resourceSpans", "resource_logs": "resourceLogs",
    "scope_spans": "scopes", "scopeSpans": "scopes", "scope_logs": "scopes", "scopeLogs": "scopes",
    "instrumentationLibrarySpans": "scopes", "instrumentation_library_spans": "scopes",
    "logRecords": "spans", "log_records": "spans",
    "trace_id": "traceId", "span_id": "spanId", "span_events": "events",
    "parent_span_id": "parentSpanId", "parent_id": "parentSpanId",
    "startTimeUnixNano": "start", "start_time_unix_nano": "start", "start_time": "start",
    "endTimeUnixNano": "end", "end_time_unix_nano": "end", "end_time": "end",
    "status_code": "statusCode", "status_message": "statusMessage",
}  # fmt: skip
_WRAPPER_KEYS = ("trace", "result")  # used by Tempo and by Jaeger
_SIGNAL_KEYS = frozenset({"resourceSpans", "resourceLogs", "resourceMetrics"})
_ERROR_STATUS_CODES = (2, "2", "ERROR", "STATUS_CODE_ERROR")
_BASE64_ID = re.compile(r"[A-Za-z\d+/]{11}=|[A-Za-z\d+/]{22}==", re.ASCII)


class SpanEvent(NamedTuple):
    name: str
    attributes: Attributes


@dataclass(slots=True, eq=False)
class Span:
    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    start_ns: int = 0  # 0 if unknown
    end_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    events: list[SpanEvent] = field(default_factory=list)
    error: str | None = None

    @property
    def has_duration(self) -> bool:
        return 0 < self.start_ns <= self.end_ns


class _RawEntity(Struct):
    """A span event or a resource."""

    name: str = ""
    attributes: list[Any] | Attributes | None = None


class _RawSpan(Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str | None = None
    start: int | float | str | None = None
    end: int | float | str | None = None
    attributes: list[Any] | Attributes | None = None
    resource: Attributes | None = None
    events: list[_RawEntity] | None = None
    status: Attributes | str | None = None
    status_code: int | str | None = None
    status_message: str | None = None


class _RawScope(Struct):
    spans: list[Attributes] | None = None


class _RawBatch(Struct):
    resource: _RawEntity | None = None
    scopes: list[Attributes] | None = None


def contains_spans(document: Any) -> bool:
    if isinstance(document, list):
        document = document[0] if document else None
    if not isinstance(document, dict):
        return False
    batches = _unwrap_document(document).get("resourceSpans")
    if isinstance(batches, list):
        if "batches" not in document:
            return True
        # Other tools use the key "batches" too, so also require scopes.
        return any(isinstance(batch, dict) and "scopes" in _normalize_keys(batch) for batch in batches)
    flat_spans = document.get("spans")
    return _is_span(flat_spans[0] if isinstance(flat_spans, list) and flat_spans else document)


def _is_span(value: Any) -> bool:
    return isinstance(value, dict) and {"traceId", "spanId", "attributes", "start"} <= _normalize_span(value).keys()


def _normalize_keys(fields: Attributes) -> Attributes:
    return {_KEY_ALIASES.get(key, key): value for key, value in fields.items()}


def _normalize_span(fields: Attributes) -> Attributes:
    """The Python SDK's JSON has a span's ids under `context`."""
    context = fields.get("context")
    return _normalize_keys(fields | context if isinstance(context, dict) else fields)


def _unwrap_document(document: Attributes) -> Attributes:
    content = next((document[key] for key in _WRAPPER_KEYS if isinstance(document.get(key), dict)), document)
    return _normalize_keys(content)


class SpanCollector:
    """Groups the spans of any number of documents by trace. A span that is sent twice is kept once."""

    def __init__(self) -> None:
        self._spans_by_trace: defaultdict[str, dict[str, Span]] = defaultdict(dict)
        self._evaluation_logs: list[tuple[str, str, Attributes]] = []  # trace id, span id, attributes

    def add_document(self, document: Any) -> None:
        """`document` may also be a list of documents."""
        is_list = isinstance(document, list)
        for index, item in enumerate(convert_value(document if is_list else [document], list[Attributes])):
            self.add_spans(self._parse_document(item, f"[{index}]" if is_list else ""))

    def add_spans(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._spans_by_trace[span.trace_id][span.id] = span

    def list_traces(self) -> list[list[Span]]:
        # Attach log records last, because one can arrive before the span that it evaluates.
        while self._evaluation_logs:
            trace_id, span_id, attributes = self._evaluation_logs.pop()
            if spans := self._spans_by_trace.get(trace_id):
                span = spans.get(span_id) or next(iter(spans.values()))
                span.events.append(SpanEvent("", attributes))
        return [list(spans.values()) for spans in self._spans_by_trace.values()]

    def _parse_document(self, document: Attributes, path: str) -> Iterator[Span]:
        content = _unwrap_document(document)
        for fields, resource, span_path in _iterate_records(content, "resourceSpans", path):
            yield _parse_span(fields, resource, span_path)
        for fields, _, record_path in _iterate_records(content, "resourceLogs", path):
            self.add_log_record(fields, record_path)
        if "spans" in document:
            for index, fields in enumerate(convert_value(document["spans"], list[Attributes], path=f"{path}.spans")):
                yield _parse_span(fields, {}, f"{path}.spans[{index}]")
        elif document and _SIGNAL_KEYS.isdisjoint(content):
            yield _parse_span(document, {}, path)

    def add_log_record(self, fields: Attributes, path: str) -> None:
        record = _normalize_keys(fields)
        attributes = _parse_attributes(record.get("attributes"), path)
        if "gen_ai.evaluation.name" in attributes:
            trace_id, span_id = _normalize_id(str(record.get("traceId"))), _normalize_id(str(record.get("spanId")))
            self._evaluation_logs.append((trace_id, span_id, attributes))


def _iterate_records(content: Attributes, signal_key: str, path: str) -> Iterator[tuple[Attributes, Attributes, str]]:
    """Yield the fields of each span or log record, its resource attributes, and its path in the document."""
    batches = convert_value(content.get(signal_key) or [], list[Attributes], path=f"{path}.{signal_key}")
    for batch_index, batch_fields in enumerate(batches):
        batch_path = f"{path}.{signal_key}[{batch_index}]"
        batch = convert_value(_normalize_keys(batch_fields), _RawBatch, path=batch_path)
        resource = _parse_attributes(batch.resource.attributes, f"{batch_path}.resource") if batch.resource else {}
        for scope_index, scope_fields in enumerate(batch.scopes or ()):
            scope_path = f"{batch_path}.scopeSpans[{scope_index}]"
            scope = convert_value(_normalize_keys(scope_fields), _RawScope, path=scope_path)
            for record_index, record in enumerate(scope.spans or ()):
                yield record, resource, f"{scope_path}.spans[{record_index}]"


def _parse_span(fields: Attributes, resource: Attributes, path: str) -> Span:
    raw = convert_value(_normalize_span(fields), _RawSpan, path=path)
    if not (raw.trace_id and raw.span_id):
        raise FieldError(path.lstrip("."), "a span requires a traceId and a spanId")
    attributes = _parse_attributes(raw.attributes, path)
    if str(attributes.get("mlflow.traceRequestId")).startswith('"'):  # MLflow stores every value as JSON text
        attributes = {name: try_parse_json(value) for name, value in attributes.items()}
    return Span(
        trace_id=_normalize_id(raw.trace_id),
        id=_normalize_id(raw.span_id),
        parent_id=_normalize_id(raw.parent_span_id or ""),
        name=raw.name or "",
        start_ns=_parse_nanoseconds(raw.start, f"{path}.startTimeUnixNano"),
        end_ns=_parse_nanoseconds(raw.end, f"{path}.endTimeUnixNano"),
        attributes=attributes,
        resource=_parse_attributes(raw.resource.get("attributes", raw.resource), path) if raw.resource else resource,
        events=[SpanEvent(event.name, _parse_attributes(event.attributes, path)) for event in raw.events or ()],
        error=_find_error_message(raw),
    )


def _find_error_message(raw: _RawSpan) -> str | None:
    status = raw.status if isinstance(raw.status, dict) else {"code": raw.status or raw.status_code}
    if status.get("code", status.get("status_code")) not in _ERROR_STATUS_CODES:
        return None
    return str(status.get("message") or status.get("description") or raw.status_message or "error")


def try_parse_json(value: Any) -> Any:
    """Parse an attribute that may be JSON text. Exporters truncate long values, so invalid JSON is returned as is."""
    try:
        return parse_json(value) if isinstance(value, str) else value
    except InvalidInputError:
        return value


def _normalize_id(text: str) -> str:
    """Return a trace or span id in hexadecimal, as trace stores show it. Protobuf's JSON mapping uses base64."""
    if _BASE64_ID.fullmatch(text):
        return base64.b64decode(text).hex()
    return text.lower().removeprefix("0x")


def _parse_nanoseconds(timestamp: int | float | str | None, path: str) -> int:
    if isinstance(timestamp, str) and ":" in timestamp:
        timestamp = round(make_aware(convert_value(timestamp, datetime, path=path)).timestamp() * 1e6) * 1000
    elif isinstance(timestamp, float) and abs(timestamp) < 2**63:
        timestamp = int(timestamp)
    return convert_value(timestamp or 0, Nanoseconds, path=path, strict=False)


def _parse_attributes(attributes: Any, path: str, depth: int = 0) -> Attributes:
    """Convert OTLP's list of `KeyValue` objects to a dictionary. A dictionary is returned unchanged."""
    if isinstance(attributes, dict):
        return attributes
    try:
        return {str(pair["key"]): _parse_any_value(pair.get("value"), path, depth) for pair in attributes or ()}
    except TypeError, KeyError, AttributeError:
        raise FieldError(f"{path}.attributes".lstrip("."), "must be a list of objects with a key and a value") from None


def _parse_any_value(any_value: Any, path: str, depth: int) -> Any:
    """Unwrap OTLP's `AnyValue`, an object whose only key names the type, such as `{"intValue": "3"}`."""
    if not isinstance(any_value, dict):
        return any_value
    if not any_value:
        return None
    type_name, value = next(iter(any_value.items()))
    if type_name in ("arrayValue", "array_value", "kvlistValue", "kvlist_value"):
        LIMITS.enforce_limit("json_depth", depth * 3, "JSON nesting")  # each level takes at least 3 levels of JSON
        items = value.get("values") or []
        if type_name.startswith("array"):
            return [_parse_any_value(item, path, depth + 1) for item in items]
        return _parse_attributes(items, path, depth + 1)
    return try_parse_json(value) if type_name.startswith(("int", "double")) else value
