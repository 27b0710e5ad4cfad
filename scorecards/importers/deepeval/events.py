"""Converts a test case's messages, tool calls and spans to trace events."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from scorecards.importers.base import (
    TraceEvent,
    build_llm_call_event,
    build_message_event,
    build_tool_call_event,
    build_tool_result_event,
    format_tool_output,
)
from scorecards.importers.deepeval.schema import Case, Span, ToolCall, Trace
from scorecards.importers.usage import build_usage
from scorecards.importers.values import compute_duration
from scorecards.schemas.ingest import Usage


def build_events(case: Case) -> list[TraceEvent]:
    events = [build_message_event(0, "user", case.input)] if case.input else []
    for turn_index, turn in enumerate(case.turns):
        events += _build_tool_events(turn.tools_called or (), f"{turn_index}.")
        events.append(build_message_event(0, turn.role, turn.content))
    if not (case.trace and case.trace.tool_spans):  # tool spans report the same calls
        events += _build_tool_events(case.tools_called or (), "")
    if case.trace:
        events += sorted(_build_span_events(case.trace), key=lambda event: event["t"])
    if case.actual_output:
        events.append(build_message_event(events[-1]["t"] if events else 0, "assistant", case.actual_output))
    return events


def _build_tool_events(calls: Sequence[ToolCall | str], id_prefix: str) -> Iterator[TraceEvent]:
    for index, item in enumerate(calls):
        call, call_id = ToolCall(item) if isinstance(item, str) else item, f"{id_prefix}{index}"
        yield build_tool_call_event(0, call_id, call.name, call.input_parameters)
        if call.output is not None:
            yield build_tool_result_event(0, call_id, format_tool_output(call.output))


def _build_span_events(trace: Trace) -> Iterator[TraceEvent]:
    def to_time_ms(timestamp: datetime) -> int:
        return round((compute_duration(trace.start_time, timestamp) or 0) * 1000)

    for span in trace.llm_spans:
        usage = _build_call_usage(span)
        yield build_llm_call_event(to_time_ms(span.start_time), model=span.model, cost=usage, provider=span.provider)
    for index, span in enumerate(trace.tool_spans):
        output = format_tool_output(span.error or span.output)
        yield build_tool_call_event(to_time_ms(span.start_time), str(index), span.name, span.input)
        yield build_tool_result_event(to_time_ms(span.end_time), str(index), output, ok=not span.error)


def _build_call_usage(span: Span) -> Usage:
    input_tokens, output_tokens, usd = span.input_token_count, span.output_token_count, None
    if span.cost_per_input_token is not None and span.cost_per_output_token is not None:
        usd = (input_tokens or 0) * span.cost_per_input_token + (output_tokens or 0) * span.cost_per_output_token
    return build_usage(input_tokens, None, output_tokens, usd)
