"""Fits an attempt and a page of its trace into a size limit."""

from typing import Any, Literal

import msgspec

from everdict.core.serialization import encode_json
from scorecards.domain.traces import is_failure_event
from scorecards.schemas.attempts import AttemptDetailResponse

_MAX_FIELD_BYTES = {"scores": 6000, "failure": 4000, "values": 2000, "usage": 1500, "tags": 1500, "trials": 500}
_MAX_LISTED_FAILURES = 50
_MIN_TEXT_LENGTH = 60
_CONTEXT_EVENT_COUNT = 2  # before a failing event, so that the page has the call that failed


def build_attempt_page(
    attempt: AttemptDetailResponse, start: int | Literal["failure"], max_event_bytes: int, max_bytes: int
) -> dict[str, Any]:
    """Return `attempt` with the events from the 1-based position `start` that fit `max_bytes`, and at least one."""
    events = attempt.trace or []
    failure_numbers = [number for number, event in enumerate(events, 1) if is_failure_event(event)]
    if start == "failure":
        start = max((failure_numbers[0] if failure_numbers else len(events)) - _CONTEXT_EVENT_COUNT, 1)
    page: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(attempt, trace=None))
    page |= {name: shorten_json(page[name], limit) for name, limit in _MAX_FIELD_BYTES.items()}
    page |= {"eventCount": len(events), "failingEvents": failure_numbers[:_MAX_LISTED_FAILURES], "start": start}
    page["next"] = len(events)  # reserves the space of the largest value
    free_bytes = max_bytes - len(encode_json(page))
    page_events: list[Any] = []
    for event in events[start - 1 :]:
        shortened = shorten_json(event, max_event_bytes)
        free_bytes -= len(encode_json(shortened)) + 1
        if page_events and free_bytes < 0:
            break
        page_events.append(shortened)
    end = start + len(page_events)
    return page | {"trace": None if attempt.trace is None else page_events, "next": end if end <= len(events) else None}


def shorten_json(value: Any, max_bytes: int) -> Any:
    """Cut the middle of long strings until `value` fits. If it has too many items for that, cut its JSON text."""
    shortened, max_length = value, max_bytes
    while len(encode_json(shortened)) > max_bytes:
        if max_length < _MIN_TEXT_LENGTH:
            return shorten_json(encode_json(value).decode(), max_bytes)
        max_length = max_length * 3 // 4
        shortened = _cut_strings(value, max_length)
    return shortened


def _cut_strings(value: Any, max_length: int) -> Any:
    """The end of a string is kept, because a traceback or a log ends with its error."""
    if isinstance(value, dict):
        return {name: _cut_strings(item, max_length) for name, item in value.items()}
    if isinstance(value, list):
        return [_cut_strings(item, max_length) for item in value]
    if isinstance(value, str) and len(value) > max_length:
        half = max_length // 2
        return f"{value[:half]}[{len(value) - 2 * half} characters omitted]{value[-half:]}"
    return value
