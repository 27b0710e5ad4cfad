"""Converts the events and messages of an Inspect sample to a trace."""

from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from everdict.core.serialization import convert_value
from scorecards.importers.base import (
    TraceEvent,
    build_error_event,
    build_llm_call_event,
    build_message_event,
    build_tool_call_event,
    build_tool_result_event,
)
from scorecards.importers.inspect_ai.events import ChatMessage, InspectEvent, ModelOutput, ToolCall, Transcript
from scorecards.importers.inspect_ai.models import LogModels, find_other_party
from scorecards.importers.values import compute_duration
from scorecards.schemas.ingest import Usage

_SCORER_TYPES = ("scorer", "scorers")
_SOLVER_TYPES = ("solver", "solvers")
# Key order is hashed into the run's digest, and stored Inspect traces have `judge` before `model`.
_JUDGE_EVENT_KEY_ORDER = dict.fromkeys(("t", "kind", "judge"))


@dataclass
class ExcludedUsage:
    """The model calls that scorers and other parties made."""

    judge_call_counts: Counter[str] = field(default_factory=Counter)
    judge_token_count: int = 0
    token_counts_by_party: Counter[str] = field(default_factory=Counter)


@dataclass
class SampleTrace:
    """A sample's trace, and what its events show about the sample."""

    events: list[TraceEvent] = field(default_factory=list)
    has_model_events: bool = False
    has_scorer_error: bool = False
    solver_seconds: float | None = None


class PhaseTracker:
    """Tracks whether a sample is being solved or scored. Newer logs mark this with spans, and older ones with steps."""

    def __init__(self) -> None:
        self.has_scoring_started = False
        self._is_in_scorer_step = False
        self._span_phases: dict[str | None, Literal["solving", "scoring"] | None] = {}
        self._solver_timestamps: list[datetime] = []

    def add_span_event(self, event: InspectEvent) -> None:
        if event.event == "span_begin" and isinstance(event.id, str):
            if event.type in _SCORER_TYPES or self._span_phases.get(event.parent_id) == "scoring":
                self._span_phases[event.id] = "scoring"
            else:
                self._span_phases[event.id] = "solving" if event.type in _SOLVER_TYPES else None
        if event.timestamp and self._span_phases.get(str(event.id)) == "solving":
            self._solver_timestamps.append(event.timestamp)
        if event.type in _SCORER_TYPES:
            self.has_scoring_started = True

    def add_step_event(self, event: InspectEvent) -> None:
        if event.type in _SCORER_TYPES:
            self._is_in_scorer_step = event.action == "begin"
            self.has_scoring_started = True
        elif event.type in _SOLVER_TYPES and event.timestamp:
            self._solver_timestamps.append(event.timestamp)

    def is_scorer_event(self, event: InspectEvent) -> bool:
        return self._is_in_scorer_step or self._span_phases.get(event.span_id) == "scoring"

    def compute_solver_seconds(self) -> float | None:
        timestamps = self._solver_timestamps
        return compute_duration(timestamps[0], timestamps[-1]) if len(timestamps) > 1 else None


class TraceBuilder:
    """Interleaves a sample's events and messages.

    Events have the model calls, tool calls and timestamps. User and system text is only in the messages, so each
    message is added before the first model call that follows it in the conversation.
    """

    def __init__(
        self, transcript: Transcript, messages: list[ChatMessage], models: LogModels, excluded_usage: ExcludedUsage
    ) -> None:
        self._transcript = transcript
        self._models = models
        self._excluded_usage = excluded_usage
        self._pending_messages = deque(messages)
        self._message_ids = {message.id for message in messages}
        self._phases = PhaseTracker()
        self._trace = SampleTrace()
        self._time_ms = 0
        # A tool call and its result appear both as an event and in the messages.
        self._added_call_ids: set[str | None] = set()
        self._added_result_ids: set[str] = set()

    def build_trace(self) -> SampleTrace:
        start = None
        for event in self._transcript.iterate_events():
            start = start or event.timestamp
            self._time_ms = max(self._time_ms, round((compute_duration(start, event.timestamp) or 0) * 1000))
            self._add_event(event)
        for message in self._pending_messages:
            self._add_message(message)
        self._trace.solver_seconds = self._phases.compute_solver_seconds()
        return self._trace

    def _add_event(self, event: InspectEvent) -> None:
        match event.event:
            case "span_begin" | "span_end":
                self._phases.add_span_event(event)
            case "step":
                self._phases.add_step_event(event)
            case "model":
                self._add_model_call(event)
            case "tool" if not self._phases.is_scorer_event(event):
                self._add_tool_call(ToolCall(str(event.id), str(event.function), event.arguments))
                self._add_tool_result(str(event.id), event.result, event.error)
            case "error":
                message = self._transcript.extract_error_message(event.error)
                self._trace.events.append(build_error_event(self._time_ms, message))
                self._trace.has_scorer_error = self._phases.has_scoring_started

    def _add_model_call(self, event: InspectEvent) -> None:
        self._trace.has_model_events = True
        if event.error or event.pending:
            message = self._transcript.extract_error_message(event.error) or "a model call did not return"
            self._trace.events.append(build_error_event(self._time_ms, message))
            return
        output = convert_value(event.output or {}, ModelOutput, path="events.output")
        requested_model = event.model if isinstance(event.model, str) else ""
        usage = output.usage.to_usage() if output.usage and event.cache != "read" else Usage()
        is_judge = self._phases.is_scorer_event(event) or event.role == "grader" or event.origin == "scorer"
        call = build_llm_call_event(
            self._time_ms,
            model=_select_model_name(requested_model, output.model),
            cost=usage,
            latency_ms=None if output.time is None else output.time * 1000,
            is_judge=is_judge,
            provider=self._models.find_seller(requested_model),
            service_tier=self._models.find_service_tier(requested_model),
        )
        token_count = int((usage.input_tokens or 0) + (usage.output_tokens or 0))
        if is_judge:
            self._excluded_usage.judge_call_counts[requested_model] += 1
            self._excluded_usage.judge_token_count += token_count
            self._trace.events.append(_JUDGE_EVENT_KEY_ORDER | call)
            return
        reply = output.choices[0].message if output.choices else None
        if party := find_other_party(event.role, event.origin):
            self._excluded_usage.token_counts_by_party[party] += token_count
            self._trace.events.append(call | {"kind": "role_call", "role": party})
            call_ids = {str(tool_call.id) for tool_call in (reply.tool_calls or ())} if reply else set()
            self._added_call_ids |= call_ids  # the other party's tool calls are not the agent's either
            self._added_result_ids |= call_ids
            return
        self._add_messages_before(reply)
        self._trace.events.append(call)
        if reply:
            self._add_message(reply)

    def _add_messages_before(self, reply: ChatMessage | None) -> None:
        """Add the pending messages that precede `reply`, and discard its own copy among them."""
        while self._pending_messages and self._pending_messages[0].role != "assistant":
            self._add_message(self._pending_messages.popleft())
        if reply is None or reply.id not in self._message_ids:
            return
        while self._pending_messages:
            message = self._pending_messages.popleft()
            if message.id == reply.id:
                return
            self._add_message(message)

    def _add_message(self, message: ChatMessage) -> None:
        if message.role == "tool":
            self._add_tool_result(str(message.tool_call_id), message.content, message.error)
        elif text := self._transcript.extract_text(message.content):
            self._trace.events.append(build_message_event(self._time_ms, message.role, text))
        for call in message.tool_calls or ():
            self._add_tool_call(call)

    def _add_tool_call(self, call: ToolCall) -> None:
        if call.id in self._added_call_ids:
            return
        self._added_call_ids.add(call.id)
        arguments = call.arguments
        if isinstance(arguments, dict):
            arguments = {name: self._transcript.resolve_attachment(value) for name, value in arguments.items()}
        self._trace.events.append(build_tool_call_event(self._time_ms, call.id, call.function, arguments))

    def _add_tool_result(self, call_id: str, result: Any, error: Any) -> None:
        if call_id in self._added_result_ids:
            return
        self._added_result_ids.add(call_id)
        output = self._transcript.extract_error_message(error) or self._transcript.extract_text(result)
        self._trace.events.append(build_tool_result_event(self._time_ms, call_id, output, ok=not error))


def _select_model_name(requested: str, returned: str | None) -> str:
    """Return the name that the provider returned, unless it is only a part of the requested name."""
    if not returned or requested.endswith(f"/{returned}") or requested.startswith(f"{returned}/"):
        return requested
    return returned
