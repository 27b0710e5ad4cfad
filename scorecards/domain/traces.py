"""Extracts models and usage from a trace."""

from collections import Counter
from typing import Any

import msgspec

from everdict.core.errors import FieldError, Problem
from everdict.core.serialization import convert_value, parse_json, validate_json_depth
from scorecards.domain.pricing import Route
from scorecards.schemas.ingest import CallUsage


class _BaseEvent(msgspec.Struct, gc=False):
    kind: str
    t: float | None = None


class TraceEvent(_BaseEvent):
    """The fields of an event that scoring reads. All but `kind` and `t` apply only to an `llm_call`."""

    model: str | None = None
    cost: CallUsage | None = None
    judge: bool | None = None
    # Any type is accepted, because a trace can use these names for its own fields.
    provider: Any = None
    service_tier: Any = msgspec.field(default=None, name="serviceTier")

    def get_route(self, default_route: Route) -> tuple[str | None, ...]:
        """Return the fields of the call's `Route`."""
        return (
            self.model or default_route.model,
            self.provider if isinstance(self.provider, str) else default_route.provider,
            self.service_tier if isinstance(self.service_tier, str) else default_route.service_tier,
        )


_EVENT_DECODER = msgspec.json.Decoder(list[TraceEvent] | None)
_ENCLOSING_DEPTH = 3  # the run object, its `traces` array and the attempt object


def parse_events(trace: bytes, path: str) -> list[TraceEvent] | None:
    """Validate `trace` and return its events, or None if there is no trace."""
    if not trace:
        return None
    validate_json_depth(trace, enclosing_depth=_ENCLOSING_DEPTH)
    try:
        if not trace.isascii():
            trace.decode()  # msgspec does not validate the UTF-8 of fields that it skips
        return _EVENT_DECODER.decode(trace)
    except ValueError:
        return _parse_events_lenient(trace, path)


def _parse_events_lenient(trace: bytes, path: str) -> list[TraceEvent]:
    """Accept NaN, and any `model` or `cost` value on events other than `llm_call`."""
    try:
        raw_events = parse_json(trace)
    except Problem as error:
        raise FieldError(path, error.message) from None
    return [
        convert_value(raw_events[index], TraceEvent, path=f"{path}[{index}]")
        if event.kind == "llm_call"
        else TraceEvent(event.kind)
        for index, event in enumerate(convert_value(raw_events, list[_BaseEvent], path=path))
    ]


def is_failure_event(event: dict[str, Any]) -> bool:
    """Return whether `event` is an error, or a tool result that failed."""
    return event["kind"] == "error" or event.get("ok") is False


def list_agent_calls(events: list[TraceEvent]) -> list[TraceEvent]:
    return [event for event in events if event.kind == "llm_call" and not event.judge]


def count_calls_by_model(calls: list[TraceEvent]) -> dict[str, int]:
    models = [call.model for call in calls]
    counts = {models[0]: len(models)} if len(set(models)) == 1 else Counter(models)  # Counter is slow for one model
    return {model: count for model, count in counts.items() if model and model.strip()}
