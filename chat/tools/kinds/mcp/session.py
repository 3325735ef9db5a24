"""A session with an MCP server through the official SDK. Each call has its own, so users share no state."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, cast

import httpx
import httpx2
from django.conf import settings
from django.utils.translation import gettext as _
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from chat.core.exact_json import parse_exact_json
from chat.core.field_errors import format_path
from chat.core.limits import limits
from chat.llm.parts import Json
from chat.tools import authentication
from chat.tools.call import INTERNAL_ERROR_MESSAGE, Call, ToolError, ToolInterruptedError
from chat.tools.kinds.mcp.config import McpConfig
from chat.tools.kinds.mcp.transports import MessageLog, SharedHttpTransport, open_stdio_transport

logger = logging.getLogger(__name__)

MAX_PAGES = 100
# A server returns these before it runs a tool.
REJECTION_CODES = {
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.URL_ELICITATION_REQUIRED,
}


class Session:
    def __init__(self, transport: Any, log: MessageLog) -> None:
        self.invalid_tools: list[tuple[str, str]] = []  # the name and error of each tool omitted from the list
        self._log = log
        self.client = Client(
            transport,
            client_info=types.Implementation(name="Toolchat", version="1"),
            cache=None,
            validate_tool_results=False,
            middleware=[self._drop_invalid_tools],
        )

    async def list_tools(self) -> list[Json]:
        tools, cursor = [], None
        for _page_index in range(MAX_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            tools += [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in page.tools]
            if not (cursor := page.next_cursor):
                return tools
        raise ToolError(f"The MCP server's list of tools has more than {MAX_PAGES} pages.")

    async def call_tool(self, name: str, arguments: Json) -> Json:
        """Return the result as the server wrote it, even if it has a content block that the SDK rejects."""
        self._log.clear()
        sdk_error = None
        try:
            await self.client.call_tool(name, arguments)
        except (MCPError, ValidationError) as error:
            sdk_error = error
        messages = self._log.messages
        match await self._log.call.process_data(sum(map(len, messages)), _find_last_response, messages):
            case {"result": {"content": list()} | {"structuredContent": object()} as result}:
                return cast(Json, result)
            case {"error": {"code": int(code), "message": message}} if code in REJECTION_CODES:
                raise ToolError(f"The MCP server refused the request: {message}")
            case {"result": dict(result)} if sdk_error is None:
                return result
        raise sdk_error or ToolInterruptedError("The MCP server's response is not valid.")

    async def _drop_invalid_tools(self, message: Any, call_next: Any) -> Json:
        """The SDK validates a list as a whole, so one invalid tool would make all of them unusable."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        validate_server_result(message.method, version := message.context.protocol_version, result | {"tools": []})
        valid_tools = []
        for tool in result["tools"]:
            try:
                types.Tool.model_validate(tool)
                validate_server_result(message.method, version, result | {"tools": [tool]})
                valid_tools.append(tool)
            except ValidationError as error:
                path = error.errors()[0]["loc"]
                field = format_path(path[2:] if path[:1] == ("tools",) else path) or "name"
                reason = _("The server's definition has a missing or invalid field: %(field)s.") % {"field": field}
                self.invalid_tools.append((str(tool.get("name", "?")) if isinstance(tool, dict) else "?", reason))
        return result | {"tools": valid_tools}


@asynccontextmanager
async def open_session(call: Call) -> AsyncIterator[Session]:
    """Any exception inside is raised as a `ToolError`."""
    log = MessageLog(call)
    try:
        async with AsyncExitStack() as stack:
            session = Session(await _create_transport(call, log, stack), log)
            await stack.enter_async_context(session.client)
            yield session
    except Exception as error:
        raise log.error or _convert_error(call, error) from error


async def _create_transport(call: Call, log: MessageLog, stack: AsyncExitStack) -> Any:
    config = cast(McpConfig, call.tool.config)
    if not config.get("url"):
        if config["server"] not in settings.TOOLCHAT_MCP_SERVERS:
            raise ToolError(f"The MCP server {config['server']!r} is no longer set up.")
        return open_stdio_transport(StdioServerParameters(**settings.TOOLCHAT_MCP_SERVERS[config["server"]]), log)
    auth_parameters = await authentication.build_auth_parameters(call, config)
    url = httpx.URL(auth_parameters.fill_url(config["url"]))
    if auth_parameters.query:
        url = url.copy_merge_params(auth_parameters.query)
    sdk_client = await stack.enter_async_context(
        httpx2.AsyncClient(transport=SharedHttpTransport(log), trust_env=False)
    )
    return streamable_http_client(str(url), http_client=sdk_client, max_sse_event_size=limits.response_bytes)


def _find_last_response(messages: list[str]) -> Json | None:
    for text in reversed(messages):
        with suppress(ValueError):
            if isinstance(message := parse_exact_json(text), dict) and "method" not in message:
                return message
    return None


def _convert_error(call: Call, error: BaseException) -> ToolError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case ToolError():
            return error
        case MCPError(code=types.CONNECTION_CLOSED) | httpx2.TransportError():
            return ToolInterruptedError("The MCP server closed the connection.")
        case MCPError(code=types.PARSE_ERROR) | ValidationError():
            return ToolInterruptedError("The MCP server's response is not valid.")
        case MCPError():
            return ToolInterruptedError(f"The MCP server failed: {error.message[:500]}")
    logger.error("The MCP session of %s failed: %s", call.tool.name, call.redact_text(repr(error)))
    return ToolInterruptedError(INTERNAL_ERROR_MESSAGE)
