"""Codex CLI's two logs: the output of `codex exec --json`, and the rollout files under `$CODEX_HOME/sessions`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec import Struct

from everdict.core.serialization import convert_value
from scorecards.importers.agent_logs.log import AgentLog
from scorecards.importers.base import (
    build_llm_call_event,
    build_tool_call_event,
    build_tool_result_event,
    format_tool_output,
)
from scorecards.importers.otlp.spans import try_parse_json
from scorecards.importers.usage import parse_provider_usage, sum_usages
from scorecards.schemas.ingest import Usage

# For each item type that is a tool call, the fields that hold its arguments.
_TOOL_ARGUMENT_FIELDS = {
    "command_execution": ("command",),
    "file_change": ("changes",),
    "mcp_tool_call": ("server", "arguments"),
    "collab_tool_call": ("prompt",),
    "web_search": ("query",),
}
_FAILED_STATUSES = ("failed", "declined")


class ErrorDetail(Struct):
    message: str = "the turn failed"


class Item(Struct):
    type: str = ""
    id: str | None = None
    text: str | None = None
    message: str | None = None
    severity: str | None = None
    tool: str | None = None
    status: str | None = None
    aggregated_output: str | None = None
    result: Any = None
    error: Any = None


class ExecRecord(Struct):
    type: str = ""
    thread_id: str | None = None
    item: dict[str, Any] = {}
    usage: dict[str, Any] | None = None
    message: str | None = None
    error: ErrorDetail | None = None


def _parse_usage(counts: dict[str, Any] | None) -> Usage | None:
    """Codex includes cache writes in `input_tokens`. Bedrock has a field of the same name, and excludes them."""
    counts = dict(counts or {})
    counts["cache_write_tokens"] = counts.pop("cache_write_input_tokens", None)
    return parse_provider_usage(counts)


@dataclass
class CodexExecLog(AgentLog):
    """It has no model, prompt or timestamps, and only the total usage of each thread."""

    harness_id = "codex"

    _thread_id: str | None = None
    _usage_by_thread: dict[str | None, Usage] = field(default_factory=dict)
    _started_item_ids: set[str | None] = field(default_factory=set)

    @staticmethod
    def matches_record(record: dict[str, Any]) -> bool:
        return record.get("type") == "thread.started" and "thread_id" in record

    def add_record(self, record: dict[str, Any]) -> None:
        match record.get("type"):
            case "thread.started":
                self._thread_id = convert_value(record, ExecRecord).thread_id
                self._add_session_id(self._thread_id)
                self._started_item_ids.clear()  # each process numbers its items from 0
            case "item.started" | "item.completed":
                self._add_item(convert_value(record, ExecRecord).item, is_completed=record["type"] == "item.completed")
            case "turn.completed":
                self.error = None
                if usage := _parse_usage(convert_value(record, ExecRecord).usage):
                    self._usage_by_thread[self._thread_id] = usage  # it includes the thread's earlier turns
            case "turn.failed":
                self.error = (convert_value(record, ExecRecord).error or ErrorDetail()).message
                self._add_error(self.error)
            case "error":
                self._add_error(convert_value(record, ExecRecord).message or "error")

    def _add_item(self, fields: dict[str, Any], *, is_completed: bool) -> None:
        item = convert_value(fields, Item, path="item")
        if argument_fields := _TOOL_ARGUMENT_FIELDS.get(item.type):
            if item.id not in self._started_item_ids:
                self._started_item_ids.add(item.id)
                arguments = {name: fields.get(name) for name in argument_fields}
                self.events.append(build_tool_call_event(0, item.id, item.tool or item.type, arguments))
            if is_completed:
                output = format_tool_output(item.error or item.result or item.aggregated_output)
                self.events.append(build_tool_result_event(0, item.id, output, ok=item.status not in _FAILED_STATUSES))
        elif is_completed and item.type in ("agent_message", "reasoning"):
            self._add_message("assistant" if item.type == "agent_message" else "reasoning", item.text)
        elif is_completed and item.type == "error" and item.message and item.severity != "warning":
            self._add_error(item.message)

    def compute_totals(self) -> Usage:
        return sum_usages(self._usage_by_thread.values())


class TextPart(Struct):
    text: str | None = None


class SessionPayload(Struct):
    id: str | None = None
    cli_version: str | None = None


class ModelPayload(Struct):
    model: str | None = None
    response_id: str | None = None
    usage: dict[str, Any] | None = None


class TokenCounts(Struct):
    total_token_usage: dict[str, Any] | None = None
    last_token_usage: dict[str, Any] | None = None


class ResponseItem(Struct):
    type: str = ""
    role: str = ""
    content: list[TextPart] | None = None
    summary: list[TextPart] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None


class RolloutRecord(Struct):
    type: str
    payload: dict[str, Any]
    timestamp: datetime | None = None


@dataclass
class CodexRolloutLog(AgentLog):
    harness_id = "codex"

    _model: str | None = None
    _response_ids: set[str | None] = field(default_factory=set)
    _total_counts: dict[str, Any] | None = None
    _status_by_call: dict[str | None, str | None] = field(default_factory=dict)

    @staticmethod
    def matches_record(record: dict[str, Any]) -> bool:
        return record.get("type") == "session_meta" and "payload" in record

    def add_record(self, record: dict[str, Any]) -> None:
        if record.get("type") not in (
            "session_meta",
            "turn_context",
            "token_usage_record",
            "response_item",
            "event_msg",
        ):
            return
        parsed = convert_value(record, RolloutRecord)
        self._advance_time(parsed.timestamp)
        match parsed.type:
            case "session_meta":
                session = convert_value(parsed.payload, SessionPayload, path="payload")
                self._add_session_id(session.id)
                self.harness_version = self.harness_version or session.cli_version
            case "turn_context":
                self._model = convert_value(parsed.payload, ModelPayload, path="payload").model
                self.declared_model = self.declared_model or self._model
            case "token_usage_record":
                call = convert_value(parsed.payload, ModelPayload, path="payload")
                if call.response_id is None or call.response_id not in self._response_ids:
                    self._response_ids.add(call.response_id)
                    self._add_call(call.model, call.usage)
            case "response_item":
                self._add_response_item(convert_value(parsed.payload, ResponseItem, path="payload"))
            case "event_msg":
                self._add_event(parsed.payload)

    def _add_call(self, model: str | None, counts: dict[str, Any] | None) -> None:
        self.events.append(build_llm_call_event(self.time_ms, model=model or self._model, cost=_parse_usage(counts)))

    def _add_response_item(self, item: ResponseItem) -> None:
        if item.type in ("message", "reasoning"):
            text = "\n".join(part.text for part in item.content or item.summary or () if part.text)
            self._add_message("system" if item.role == "developer" else item.role or "reasoning", text)
        elif item.type.endswith("_call"):
            arguments = try_parse_json(item.arguments) or item.input or item.action
            name = item.name or item.type.removesuffix("_call")
            self.events.append(build_tool_call_event(self.time_ms, item.call_id, name, arguments))
        elif item.type.endswith("_output"):
            status = self._status_by_call.get(item.call_id)
            ok = None if status is None else status not in _FAILED_STATUSES
            self.events.append(
                build_tool_result_event(self.time_ms, item.call_id, format_tool_output(item.output), ok=ok)
            )

    def _add_event(self, payload: dict[str, Any]) -> None:
        match payload:
            # Earlier versions have no `token_usage_record`, and repeat this event when a rate limit changes.
            case {"type": "token_count", "info": dict(info)} if not self._response_ids:
                counts = convert_value(info, TokenCounts, path="payload.info")
                if counts.total_token_usage != self._total_counts:
                    self._total_counts = counts.total_token_usage
                    self._add_call(None, counts.last_token_usage)
            case {"type": "item_completed", "item": {"id": str(call_id), "status": str(status)}}:
                self._status_by_call[call_id] = status
            case {"type": "task_complete", "error": {"message": str(message)}}:
                self.error = message
                self._add_error(message)
            case {"type": "task_complete"}:
                self.error = None
