"""Reads the input and output messages of a model call from its span."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from everdict.core.utils import to_text
from scorecards.importers.otlp.conventions import find_value, parse_object
from scorecards.importers.otlp.spans import Attributes, Span, try_parse_json

_FLAT_MESSAGE = re.compile(
    r"(?P<list>llm\.(?:in|out)put_messages|gen_ai\.prompt|gen_ai\.completion)"
    r"\.(?P<index>\d{1,9})\.(?:message\.)?(?P<key>.+)"
)
_FLAT_TOOL_CALL = re.compile(r"tool_calls\.(?P<index>\d+)\.(?:tool_call\.)?(?:function\.)?(?P<key>id|name|arguments)")
_MESSAGE_EVENT_NAME = re.compile(r"gen_ai\.(?P<role>system|user|assistant)\.message")


class CallMessages(NamedTuple):
    """Each message keeps the structure of its convention. Use `extract_text` and `iterate_tool_requests` to read it."""

    inputs: list[Attributes]
    outputs: list[Attributes]


class ToolRequest(NamedTuple):
    call_id: Any
    name: Any
    arguments: Any


def extract_messages(span: Span) -> CallMessages:
    attributes = span.attributes
    inputs, outputs = _unflatten_messages(attributes)
    mlflow_request = parse_object(attributes.get("mlflow.spanInputs"))
    mlflow_response = parse_object(attributes.get("mlflow.spanOutputs"))
    if not inputs:
        inputs = _parse_objects(attributes.get("gen_ai.input.messages") or mlflow_request.get("messages"))
    if not outputs:
        choices = [choice.get("message") for choice in _parse_objects(mlflow_response.get("choices"))]
        outputs = _parse_objects(attributes.get("gen_ai.output.messages") or choices or [mlflow_response])
    if instructions := attributes.get("gen_ai.system_instructions"):
        inputs.insert(0, {"role": "system", "content": try_parse_json(instructions)})
    for event in span.events:  # before version 1.37 of the conventions, each message was a span event
        if event.name == "gen_ai.choice" and not any(outputs):
            outputs = [{"content": try_parse_json(find_value(event.attributes, "message", "content"))}]
        elif match := _MESSAGE_EVENT_NAME.fullmatch(event.name):
            inputs.append({"role": match["role"], "content": try_parse_json(event.attributes.get("content"))})
    return CallMessages(inputs, outputs)


def _unflatten_messages(attributes: Attributes) -> CallMessages:
    """Rebuild messages from attributes such as `llm.input_messages.0.message.role`."""
    inputs_by_index: defaultdict[int, Attributes] = defaultdict(dict)
    outputs_by_index: defaultdict[int, Attributes] = defaultdict(dict)
    for name, value in attributes.items():
        match = _FLAT_MESSAGE.fullmatch(name)
        if match is None:
            continue
        is_output = match["list"].endswith(("output_messages", "completion"))
        message = (outputs_by_index if is_output else inputs_by_index)[int(match["index"])]
        if call_match := _FLAT_TOOL_CALL.fullmatch(match["key"]):
            call = message.setdefault("calls_by_index", {}).setdefault(call_match["index"], {"type": "tool_call"})
            call[call_match["key"]] = value
        elif match["key"].endswith("message_content.text"):
            message.setdefault("parts", []).append(value)
        elif match["key"] in ("role", "content"):
            message[match["key"]] = value
    for message in outputs_by_index.values():
        message["tool_calls"] = list(message.pop("calls_by_index", {}).values())
    return CallMessages(
        [inputs_by_index[index] for index in sorted(inputs_by_index)],
        [outputs_by_index[index] for index in sorted(outputs_by_index)],
    )


def _parse_objects(value: Any) -> list[Attributes]:
    """Return the objects in a list, which may be JSON text."""
    value = try_parse_json(value)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def extract_text(message: Attributes) -> str:
    content = find_value(message, "parts", "content")
    parts = content if isinstance(content, list) else [content]
    texts = (
        find_value(part, "text", "content") if isinstance(part, dict) and part.get("type", "text") == "text" else part
        for part in parts
    )
    return "\n".join(to_text(text) for text in texts if isinstance(text, str | int | float))


def iterate_tool_requests(message: Attributes) -> Iterator[ToolRequest]:
    for key in ("tool_calls", "parts", "content"):
        if not isinstance(message.get(key), list):
            continue
        for part in _parse_objects(message[key]):
            if part.get("type") in ("tool_call", "function", "tool_use"):
                call = parse_object(part.get("function")) or part
                yield ToolRequest(part.get("id"), call.get("name"), find_value(call, "arguments", "input"))
