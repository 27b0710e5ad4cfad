"""The schema of a mini-swe-agent trajectory, and its conversion to trace events."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from scorecards.domain.model_ids import HOSTS, LOCAL_RUNTIMES
from scorecards.importers.base import (
    TraceEvent,
    build_llm_call_event,
    build_message_event,
    build_tool_call_event,
    build_tool_result_event,
)
from scorecards.importers.usage import parse_provider_usage
from scorecards.schemas.ingest import Amount, Usage

UnixTime = Annotated[float, Meta(ge=0, le=1e11)]
_BASH_BLOCK = re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL)
_RETURN_CODE = re.compile(r'(?:<returncode>|"returncode": ?)(-?\d+)')


class ModelResponse(Struct):
    model: str | None = None
    created: UnixTime | None = None
    usage: dict[str, Any] | None = None
    service_tier: str | None = None


class Action(Struct):
    command: str = ""
    tool_call_id: str | None = None


class Compaction(Struct):
    response: Message | None = None


class MessageExtra(Struct):
    compaction: Compaction | None = None
    response: ModelResponse | str | None = None
    actions: list[Action] | None = None
    cost: Amount | None = None
    timestamp: UnixTime | None = None


class Message(ModelResponse):
    """With the Responses API, an assistant message is the response object itself."""

    role: str | None = None
    object: str | None = None
    content: Any = None
    output: Any = None
    tool_call_id: str | None = None
    call_id: str | None = None
    timestamp: UnixTime | None = None
    extra: MessageExtra = field(default_factory=MessageExtra)

    @property
    def response(self) -> ModelResponse:
        return self.extra.response if isinstance(self.extra.response, ModelResponse) else self

    @property
    def unix_time(self) -> float | None:
        return self.extra.timestamp or self.timestamp or self.response.created


class ModelConfig(Struct):
    model_name: str | None = None
    model_kwargs: dict[str, Any] = {}

    def find_seller(self) -> str | None:
        """Return LiteLLM's provider if it does not charge the maker's price. A response's model omits it."""
        provider = str(self.model_kwargs.get("custom_llm_provider") or self.model_name).partition("/")[0]
        return provider if provider in HOSTS | LOCAL_RUNTIMES else None


class RunConfig(Struct):
    model: ModelConfig = field(default_factory=ModelConfig)
    agent: dict[str, Any] = {}


class ModelStats(Struct):
    instance_cost: Amount | None = None
    api_calls: Amount | None = None


class TrajectoryInfo(Struct):
    exit_status: str | None = None
    exception_str: str | None = None
    submission: Any = None
    mini_version: str | None = None
    model_stats: ModelStats = field(default_factory=ModelStats)
    config: RunConfig = field(default_factory=RunConfig)


class Trajectory(Struct):
    info: TrajectoryInfo
    messages: list[Message]
    instance_id: str | None = None

    @property
    def start_time(self) -> float | None:
        return next((message.unix_time for message in self.messages if message.unix_time), None)


def build_events(trajectory: Trajectory) -> Iterator[TraceEvent]:
    start_time, time_ms = trajectory.start_time or 0, 0
    provider = trajectory.info.config.model.find_seller()
    pending_call_ids: list[str] = []
    for message_index, message in enumerate(trajectory.messages):
        if unix_time := message.unix_time:
            time_ms = round((unix_time - start_time) * 1000)
        text = _extract_text(message.output if message.content is None else message.content)
        is_reply = message.role == "assistant" or message.object == "response"
        # The reply that caused a format error, and the one that summarized the context, are kept in a user message.
        if is_reply or message.extra.response is not None:
            yield _build_call_event(time_ms, message, provider)
        elif message.extra.compaction and message.extra.compaction.response:
            yield _build_call_event(time_ms, message.extra.compaction.response, provider)
        if is_reply:
            if text:
                yield build_message_event(time_ms, "assistant", text)
            pending_call_ids = []
            for action_index, action in enumerate(_list_actions(message, text)):
                call_id = action.tool_call_id or f"{message_index}.{action_index}"
                pending_call_ids.append(call_id)
                yield build_tool_call_event(time_ms, call_id, "bash", action.command)
        elif pending_call_ids and message.role != "exit":
            oldest_call_id = pending_call_ids.pop(0)
            call_id = message.tool_call_id or message.call_id or oldest_call_id
            return_code = _RETURN_CODE.search(text)
            yield build_tool_result_event(time_ms, call_id, text, ok=return_code[1] == "0" if return_code else None)
        else:
            yield build_message_event(time_ms, message.role, text)


def _list_actions(message: Message, text: str) -> list[Action]:
    if message.extra.actions is not None:
        return message.extra.actions
    # Before version 2, the command was the only fenced code block in the reply.
    commands = _BASH_BLOCK.findall(text)
    return [Action(commands[0])] if len(commands) == 1 else []


def _extract_text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_extract_text, content)))
    if isinstance(content, dict):
        return _extract_text(content.get("text") or content.get("content"))
    return "" if content is None else str(content)


def _build_call_event(time_ms: int, message: Message, provider: str | None) -> TraceEvent:
    response = message.response
    usage = parse_provider_usage(response.usage or {}) or Usage()
    usage.usd = float(message.extra.cost or usage.usd or 0) or None
    return build_llm_call_event(
        time_ms, model=response.model, cost=usage, provider=provider, service_tier=response.service_tier
    )
