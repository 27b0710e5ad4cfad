"""Converts the events of a trace to text."""

import json
from typing import Any

from everdict.core.formatting import format_count, format_duration, format_usd
from scorecards.schemas.events import EventRow

type Event = dict[str, Any]

MAX_TITLE_LENGTH = 200
MAX_PREVIEW_LENGTH = 300
MAX_BODY_LENGTH = 20_000

_MAX_LATENCY_MS = 1e15  # ingest does not validate `latencyMs`, so it can be too large to convert to a float
_TITLE_FIELDS = {"message": "role", "llm_call": "model", "tool_call": "name"}
_BODY_FIELDS = {"message": "text", "tool_call": "args", "tool_result": "output", "error": "message"}
_TOKEN_LABELS = {
    "inputTokens": "in",
    "cachedInputTokens": "cached",
    "outputTokens": "out",
    "reasoningTokens": "reasoning",
}


def _format_field(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def build_event_row(number: int, event: Event, max_length: int = MAX_BODY_LENGTH) -> EventRow:
    fields = dict(event)
    kind = fields.pop("kind")
    offset_ms = fields.pop("t", None)
    title = _format_field(fields.pop(_TITLE_FIELDS[kind], None)) if kind in _TITLE_FIELDS else ""
    body = _format_field(fields.pop(_BODY_FIELDS[kind], None)) if kind in _BODY_FIELDS else ""
    other_fields = "\n".join(f"{name}: {_format_field(value)}" for name, value in fields.items())
    if kind == "llm_call":
        preview = _format_call_usage(event)
    else:
        preview = " ".join((body or other_fields)[:MAX_PREVIEW_LENGTH].split())
    return EventRow(
        number=number,
        time=format_duration(None if offset_ms is None else offset_ms / 1000),
        kind="judge call" if kind == "llm_call" and event.get("judge") else kind.replace("_", " "),
        title=title[:MAX_TITLE_LENGTH],
        preview=preview,
        body=body[:max_length],
        other_fields=other_fields[:max_length],
        is_truncated=max(len(body), len(other_fields)) > max_length,
        is_failure=kind == "error" or event.get("ok") is False,
    )


def _format_call_usage(call: Event) -> str:
    cost = call.get("cost") or {}
    parts = [f"{format_count(cost[name])} {label}" for name, label in _TOKEN_LABELS.items() if cost.get(name)]
    if cost.get("usd") is not None:
        parts.append(format_usd(cost["usd"]))
    latency_ms = call.get("latencyMs")
    if isinstance(latency_ms, int | float) and abs(latency_ms) < _MAX_LATENCY_MS:
        parts.append(format_duration(latency_ms / 1000))
    return " · ".join(parts)
