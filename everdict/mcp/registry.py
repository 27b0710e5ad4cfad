"""The registry that each app's `mcp_tools` module fills. It does not import the MCP SDK."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from everdict.core.errors import FieldError
from everdict.core.params import QueryParams, list_parameters, parse_params
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor

MAX_RESPONSE_BYTES = 40_000  # about 10,000 tokens of JSON
MAX_PAGE_BYTES = 34_000  # of a page's items, which leaves room for the response's other fields
_TRUNCATED_LENGTHS = (200, 100, 50, 25, 12, 6, 3)
_WHOLE_ARGUMENT = {"type": "boolean", "description": "Do not truncate long lists, whatever the response size."}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_schema: dict[str, Any]
    handler: Callable[[Actor, dict[str, Any]], Any]
    is_read_only: bool = False


TOOLS: dict[str, Tool] = {}


def register_tool(tool: Tool) -> None:
    TOOLS[tool.name] = tool


def register_query_tool[P: QueryParams](
    name: str, description: str, params_class: type[P], service: Callable[[Workspace, P], Any]
) -> None:
    """Register a read-only tool that calls `service` and truncates a large response."""

    def handle_call(actor: Actor, arguments: dict[str, Any]) -> Any:
        skip_truncation = arguments.pop("whole", False)
        response = msgspec.to_builtins(service(actor.workspace, parse_arguments(params_class, arguments)))
        return response if skip_truncation else truncate_response(response)

    input_schema = build_input_schema(params_class)
    input_schema["properties"]["whole"] = _WHOLE_ARGUMENT
    register_tool(Tool(name, description, input_schema, handle_call, is_read_only=True))


def register_paged_tool[P: QueryParams](
    name: str, description: str, params_class: type[P], service: Callable[[Workspace, P, int], Any]
) -> None:
    """Register a read-only tool whose `service` ends its page at a size in bytes. Truncation would skip items."""

    def handle_call(actor: Actor, arguments: dict[str, Any]) -> Any:
        return service(actor.workspace, parse_arguments(params_class, arguments), MAX_PAGE_BYTES)

    register_tool(Tool(name, description, build_input_schema(params_class), handle_call, is_read_only=True))


def build_input_schema(params_class: type[QueryParams]) -> dict[str, Any]:
    parameters = list_parameters(params_class)
    return {
        "type": "object",
        "properties": {parameter.name: parameter.schema for parameter in parameters},
        "required": [parameter.name for parameter in parameters if parameter.required],
    }


def parse_arguments[P: QueryParams](params_class: type[P], arguments: dict[str, Any]) -> P:
    """Like `parse_params`, but reject unknown names, so that an agent notices a misspelled filter."""
    if unknown_names := arguments.keys() - {parameter.name for parameter in list_parameters(params_class)}:
        raise FieldError(min(unknown_names), "is not a known argument")
    return parse_params(params_class, arguments)


def truncate_response(response: dict[str, Any]) -> dict[str, Any]:
    """Shorten lists until `response` fits MAX_RESPONSE_BYTES. `truncated` gives their original lengths."""
    result = response
    for max_length in _TRUNCATED_LENGTHS:
        if len(msgspec.json.encode(result)) <= MAX_RESPONSE_BYTES:
            break
        truncated, original_lengths = _truncate_lists(response, max_length)
        result = truncated | {"truncated": original_lengths}
    return result


def _truncate_lists(response: dict[str, Any], max_length: int) -> tuple[dict[str, Any], dict[str, int]]:
    original_lengths: dict[str, int] = {}

    def truncate_value(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: truncate_value(item, f"{path}.{key}".lstrip(".")) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        if len(value) > max_length:
            original_lengths[path] = max(len(value), original_lengths.get(path, 0))
            # Trend points are oldest first, and the newest matter most.
            value = value[-max_length:] if path.endswith("points") else value[:max_length]
        return [truncate_value(item, path) for item in value]

    return truncate_value(response, ""), original_lengths
