"""Converts one attempt's spans to trace events."""

from collections.abc import Iterator

from scorecards.importers.base import (
    TraceEvent,
    build_error_event,
    build_llm_call_event,
    build_message_event,
    build_tool_call_event,
    build_tool_result_event,
    format_tool_output,
)
from scorecards.importers.otlp.conventions import extract_tool_execution, get_tool_name
from scorecards.importers.otlp.messages import CallMessages, extract_messages, extract_text, iterate_tool_requests
from scorecards.importers.otlp.span_tree import ModelCall, SpanTree

_NANOSECONDS_PER_MS = 1_000_000


def build_events(tree: SpanTree) -> list[TraceEvent]:
    """Return the events in time order, without null fields."""
    tool_events = list(_build_tool_events(tree))
    error_events = [
        build_error_event(_to_time_ms(tree, span.end_ns), f"{span.name}: {span.error}")
        for span in tree.spans
        if span.error and tree.kinds[span.id] != "tool"
    ]
    events = [*_build_call_events(tree, has_tool_spans=bool(tool_events)), *tool_events, *error_events]
    events.sort(key=lambda event: event["t"])
    return [{key: value for key, value in event.items() if value is not None} for event in events]


def _to_time_ms(tree: SpanTree, timestamp_ns: int) -> int:
    return max(0, timestamp_ns - tree.start_ns) // _NANOSECONDS_PER_MS


def _build_call_events(tree: SpanTree, *, has_tool_spans: bool) -> Iterator[TraceEvent]:
    """Yield message and model call events. Without tool spans, also yield the tool events found in the messages."""
    seen_messages: set[tuple[str, str]] = set()  # the input of each call repeats the conversation so far
    for call in tree.calls:
        span, messages = call.spans[0], _get_call_messages(call)
        start_ms, end_ms = _to_time_ms(tree, span.start_ns), _to_time_ms(tree, span.end_ns)
        for message in messages.inputs:
            role, text = str(message.get("role", "user")), extract_text(message)
            if text and (role, text) not in seen_messages and not (role == "tool" and has_tool_spans):
                seen_messages.add((role, text))
                yield build_message_event(start_ms, role, text)
        latency_ms = (span.end_ns - span.start_ns) // _NANOSECONDS_PER_MS if span.has_duration else None
        yield build_llm_call_event(
            start_ms,
            model=call.model,
            cost=call.usage or None,
            latency_ms=latency_ms,
            is_judge=call.is_judge,
            provider=call.provider,
            service_tier=call.service_tier,
        )
        for message in messages.outputs:
            if text := extract_text(message):
                seen_messages.add(("assistant", text))
                yield build_message_event(end_ms, "assistant", text)
            if not has_tool_spans:
                for request in iterate_tool_requests(message):
                    yield build_tool_call_event(end_ms, request.call_id, request.name, request.arguments)


def _get_call_messages(call: ModelCall) -> CallMessages:
    """Return the messages of the innermost span that has any. A judge's messages are omitted."""
    if not call.is_judge:
        for messages in map(extract_messages, call.spans):
            if any(messages.inputs) or any(messages.outputs):
                return messages
    return CallMessages([], [])


def _build_tool_events(tree: SpanTree) -> Iterator[TraceEvent]:
    spans = list(tree.iterate_agent_spans("tool"))
    tool_names = {span.id: get_tool_name(span) for span in spans}
    for span in spans:
        if tool_names.get(span.parent_id) == tool_names[span.id]:
            continue  # the server's span of a call that the client's span already reports
        call_id, arguments, result = extract_tool_execution(span)
        output = format_tool_output(span.error if result is None else result)
        yield build_tool_call_event(_to_time_ms(tree, span.start_ns), call_id, tool_names[span.id], arguments)
        yield build_tool_result_event(_to_time_ms(tree, span.end_ns), call_id, output, ok=span.error is None)
