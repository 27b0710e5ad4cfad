"""The events, messages and usage in an Inspect sample."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from scorecards.importers.usage import build_usage
from scorecards.schemas.ingest import Amount, TokenCount, Usage

_ATTACHMENT_PREFIX = "attachment://"


class ModelUsage(Struct):
    input_tokens: TokenCount = 0
    output_tokens: TokenCount = 0
    total_tokens: TokenCount = 0
    input_tokens_cache_read: TokenCount | None = None
    input_tokens_cache_write: TokenCount | None = None
    reasoning_tokens: TokenCount | None = None
    total_cost: Amount | None = None

    def to_usage(self) -> Usage:
        """Some versions and providers count cached and reasoning tokens separately. `total_tokens` shows which."""
        input_tokens, output_tokens = self.input_tokens, self.output_tokens
        cache_tokens = (self.input_tokens_cache_read or 0) + (self.input_tokens_cache_write or 0)
        reasoning_tokens = self.reasoning_tokens or 0
        if cache_tokens > input_tokens or self.total_tokens >= input_tokens + cache_tokens + output_tokens:
            input_tokens += cache_tokens
        if reasoning_tokens > output_tokens or self.total_tokens == input_tokens + output_tokens + reasoning_tokens:
            output_tokens += reasoning_tokens
        usage = build_usage(
            input_tokens,
            self.input_tokens_cache_read,
            output_tokens,
            self.total_cost,
            cache_write_tokens=self.input_tokens_cache_write,
        )
        usage.reasoning_tokens = int(reasoning_tokens) or None
        return usage


class ErrorInfo(Struct):
    message: str = ""


class ToolCall(Struct):
    id: str | None = None
    function: str | None = None
    arguments: Any = None


class ChatMessage(Struct):
    role: str = "assistant"
    id: str | None = None
    content: Any = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | list[str] | None = None
    error: ErrorInfo | str | None = None


class CompletionChoice(Struct):
    message: ChatMessage


class ModelOutput(Struct):
    model: str | None = None
    choices: list[CompletionChoice] = []
    usage: ModelUsage | None = None
    time: Amount | None = None


class InspectEvent(Struct):
    """The fields of every event type. A field whose type depends on the event type is `Any`."""

    event: str
    timestamp: datetime | None = None
    span_id: str | None = None
    parent_id: str | None = None
    id: Any = None
    type: Any = None
    action: Any = None
    model: Any = None
    role: Any = None
    origin: Any = None
    cache: Any = None
    pending: bool | None = None
    output: Any = None
    function: Any = None
    arguments: Any = None
    result: Any = None
    error: Any = None
    events: list[InspectEvent] = []  # nested in a tool event, in versions without spans


class Transcript(Struct):
    events: list[InspectEvent] = []
    content: dict[str, str] = {}  # attachments by id

    def iterate_events(self) -> Iterator[InspectEvent]:
        """Yield each event, followed by the events nested in it."""
        stack = self.events[::-1]
        while stack:
            event = stack.pop()
            yield event
            stack += event.events[::-1]

    def resolve_attachment(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT_PREFIX):
            return self.content.get(value.removeprefix(_ATTACHMENT_PREFIX), value)
        return value

    def extract_text(self, content: Any) -> str:
        """Return message content as text. An image or other media becomes its type in brackets."""
        if content is None:
            return ""
        parts = content if isinstance(content, list) else [content]
        texts = (part.get("text", f"[{part.get('type')}]") if isinstance(part, dict) else part for part in parts)
        return "\n".join(str(self.resolve_attachment(text)) for text in texts)

    def extract_error_message(self, error: Any) -> str:
        if isinstance(error, ErrorInfo):
            return error.message
        return self.extract_text(error.get("message") if isinstance(error, dict) else error)
