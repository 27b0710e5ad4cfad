"""The MCP endpoint. It is stateless, and accepts the same API keys as REST."""

import asyncio
import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import IO, Any

import mcp_types as types
from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.db import close_old_connections
from django.http.request import split_domain_port, validate_host
from django.utils.module_loading import autodiscover_modules
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Message

from everdict.core.errors import PermissionDeniedError, Problem
from everdict.core.limits import LIMITS
from everdict.core.serialization import encode_json, make_schema_portable, parse_json
from everdict.db import translate_database_error
from everdict.mcp.registry import TOOLS
from everdict.server.buffers import ResponseBuffer
from everdict.workspaces.services.api_keys import authenticate_api_key

logger = logging.getLogger(__name__)

autodiscover_modules("mcp_tools")


async def _call_in_thread[T](function: Callable[[], T]) -> T:
    """Run synchronous Django code in the request's worker thread. Any exception is raised as a `Problem`."""

    def call_function() -> T:
        try:
            return function()
        except Exception as error:
            if problem := translate_database_error(error):
                raise problem from None
            logger.exception("An MCP call failed")
            raise Problem("internal server error") from None
        finally:
            close_old_connections()

    return await sync_to_async(call_function)()


async def _list_tools(context: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=make_schema_portable(tool.input_schema),
                annotations=types.ToolAnnotations(read_only_hint=tool.is_read_only, open_world_hint=False),
            )
            for tool in TOOLS.values()
        ]
    )


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
    assert context.request
    actor, arguments, is_error = context.request.scope["actor"], dict(params.arguments or {}), False
    try:
        body = await _call_in_thread(lambda: encode_json(TOOLS[params.name].handler(actor, arguments)))
    except Problem as error:
        body, is_error = encode_json(error.to_dict()), True
    content = types.TextContent(type="text", text=body.decode())
    return types.CallToolResult(content=[content], structured_content=parse_json(body), is_error=is_error)


_server: Server[Any] = Server(
    "everdict",
    version=version("everdict"),
    instructions=(
        "Agent evaluation runs (scorecards), ranked by harness and model. null means unknown, never zero. "
        "Most score differences are noise: trust diff_scorecards' verdict and rank ranges over raw scores."
    ),
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
)


def _validate_hosts(headers: Headers) -> None:
    """Prevent DNS rebinding. Uses Django's check, because the SDK's does not support ALLOWED_HOSTS wildcards."""
    host = headers.get("host", "")
    for authority in (host, headers.get("origin", host).rpartition("//")[2]):
        if not validate_host(split_domain_port(authority)[0], settings.ALLOWED_HOSTS):
            raise PermissionDeniedError("this host or origin is not allowed; see EVERDICT_PUBLIC_URL")


def handle_mcp_request(scope: Any, body: IO[bytes], response: ResponseBuffer) -> None:
    """Run in a worker thread. The SDK gets its own event loop, so that parsing a large body does not block others."""
    messages = [{"type": "http.request", "body": body.read()}]

    async def receive() -> Message:
        return messages.pop() if messages else await asyncio.Future()

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.set_headers(message["status"], message["headers"])
        else:
            response.write(message.get("body", b""))

    async_to_sync(_handle_request)(scope, receive, send)


async def _handle_request(scope: Any, receive: Any, send: Any) -> None:
    headers = Headers(scope=scope)
    try:
        _validate_hosts(headers)
        scope["actor"] = await _call_in_thread(lambda: authenticate_api_key(headers.get("authorization", "")))
    except Problem as error:
        response = Response(encode_json(error.to_dict()), error.status, error.headers, "application/json")
        await response(scope, receive, send)
        return
    if scope["method"] != "POST":  # a GET opens an event stream, which would hold the thread and never have an event
        await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
        return
    # No state outlives a request, so each request has its own manager and the server needs no lifespan events.
    manager = StreamableHTTPSessionManager(
        _server, json_response=True, stateless=True, max_request_body_size=LIMITS.body_bytes
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
