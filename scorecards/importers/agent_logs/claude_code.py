"""Claude Code's `stream-json` output, and its session transcripts, which have the same message records."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec import Struct, structs

from everdict.core.serialization import convert_value
from scorecards.importers.agent_logs.log import AgentLog
from scorecards.importers.base import TraceEvent, build_llm_call_event, build_tool_call_event, build_tool_result_event
from scorecards.importers.usage import parse_provider_usage, sum_usages
from scorecards.schemas.ingest import Amount, CallUsage, ModelTotals, Usage

_RECORD_TYPES = ("system", "user", "assistant", "result", "cost-state")
_SYNTHETIC_MODEL = "<synthetic>"  # of a message that Claude Code wrote itself, such as an API error


class Block(Struct):
    type: str = "text"
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class Message(Struct):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] = ""
    usage: dict[str, Any] | None = None
    stop_reason: str | None = None


class Record(Struct, rename={"model_usage": "modelUsage", "transcript_id": "sessionId", "is_sidechain": "isSidechain"}):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    transcript_id: str | None = None
    timestamp: datetime | None = None
    claude_code_version: str | None = None
    version: str | None = None
    model: str | None = None
    message: Message | str | None = None
    parent_tool_use_id: str | None = None
    is_sidechain: bool = False
    model_usage: dict[str, dict[str, Any]] | None = None
    duration_ms: Amount | None = None
    is_error: bool = False
    result: str | None = None


@dataclass
class ClaudeCodeLog(AgentLog):
    harness_id = "claude-code"

    _seen_record_ids: set[str] = field(default_factory=set)
    _calls_by_message: dict[str, TraceEvent] = field(default_factory=dict)
    _totals_by_session: dict[str | None, list[ModelTotals]] = field(default_factory=dict)
    _has_calls_after_totals: bool = False
    _duration_ms: float = 0

    @staticmethod
    def matches_record(record: dict[str, Any]) -> bool:
        match record:
            case {"type": "system", "subtype": "init", "session_id": str()}:
                return True
            case {"type": "result", "session_id": str(), "total_cost_usd": _}:  # `--output-format json`
                return True
            case {"type": "user" | "assistant", "sessionId": str(), "parentUuid": _}:
                return True
        return False

    def add_record(self, record: dict[str, Any]) -> None:
        if record.get("type") not in _RECORD_TYPES:
            return
        parsed = convert_value(record, Record)
        if parsed.uuid:
            if parsed.uuid in self._seen_record_ids:
                return
            self._seen_record_ids.add(parsed.uuid)
        session_id = parsed.session_id or parsed.transcript_id
        self._add_session_id(session_id)
        self._advance_time(parsed.timestamp)
        self.harness_version = self.harness_version or parsed.claude_code_version or parsed.version
        if parsed.subtype == "init":
            self.declared_model = self.declared_model or parsed.model
        if isinstance(parsed.message, Message):
            self._add_api_message(parsed, parsed.message)
        if parsed.model_usage:  # it includes the session's earlier results
            totals = (_build_model_totals(model, counts) for model, counts in parsed.model_usage.items())
            self._totals_by_session[session_id] = list(filter(None, totals))
            self._has_calls_after_totals = False
        if parsed.type == "result":
            self._add_result(parsed)

    def _add_result(self, record: Record) -> None:
        self._duration_ms += record.duration_ms or 0
        self.error = (record.result or record.subtype or "error") if record.is_error else None
        if self.error:
            self._add_error(self.error)
        elif record.result is not None:
            self.final_message = record.result

    def _add_api_message(self, record: Record, message: Message) -> None:
        blocks = [Block(text=message.content)] if isinstance(message.content, str) else message.content
        if message.model == _SYNTHETIC_MODEL:
            self._add_error("\n".join(block.text or "" for block in blocks))
            return
        final_message = self.final_message
        if record.type == "assistant":
            self._add_call(message, is_streamed=record.session_id is not None)
        for block in blocks:
            self._add_block(record.type, block)
        if record.parent_tool_use_id or record.is_sidechain:
            self.final_message = final_message  # a subagent's reply is not the session's

    def _add_call(self, message: Message, *, is_streamed: bool) -> None:
        """Each content block of a reply is a record with the reply's usage so far."""
        usage = parse_provider_usage(message.usage or {})
        if usage and is_streamed and not message.stop_reason:  # it has the output tokens of the first chunk only
            usage.output_tokens = usage.reasoning_tokens = None
        if call := self._calls_by_message.get(message.id or ""):
            call["cost"] = usage or call["cost"]
            return
        call = build_llm_call_event(self.time_ms, model=message.model, cost=usage)
        self.events.append(call)
        self._has_calls_after_totals = True
        if message.id:
            self._calls_by_message[message.id] = call

    def _add_block(self, role: str, block: Block) -> None:
        if block.type.endswith("tool_use"):
            self.events.append(build_tool_call_event(self.time_ms, block.id, block.name, block.input))
        elif block.type.endswith("tool_result"):
            output = _extract_text(block.content)
            self.events.append(build_tool_result_event(self.time_ms, block.tool_use_id, output, ok=not block.is_error))
        else:
            self._add_message("reasoning" if block.thinking else role, block.thinking or block.text)

    def compute_totals(self) -> Usage:
        """The totals include calls that have no message, such as those of a subagent or a summary."""
        by_model = [totals for items in self._totals_by_session.values() for totals in items]
        usage = Usage()
        if by_model and not self._has_calls_after_totals:
            usage = structs.replace(sum_usages(by_model), by_model=by_model)
            usage.usd = usage.usd if all(totals.usd for totals in by_model) else None
        usage.seconds = self._duration_ms / 1000 or None
        return usage


def _build_model_totals(model: str, counts: dict[str, Any]) -> ModelTotals | None:
    one_hour_writes = {"ephemeral_1h_input_tokens": counts.get("cacheCreationEphemeral1hInputTokens")}
    usage = parse_provider_usage(counts | {"cache_creation": one_hour_writes})
    if usage is None or usage.input_tokens is None:
        return None
    return ModelTotals(model=model, **{name: getattr(usage, name) for name in CallUsage.__struct_fields__})


def _extract_text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content or ""]
    return "\n".join(
        str(part.get("text", f"[{part.get('type')}]") if isinstance(part, dict) else part) for part in parts
    )
