"""A tool on an MCP server. The SDK is slow to import, so the `session` module is loaded on first use."""

import asyncio
import json
import sys
from collections.abc import Iterator
from hashlib import sha256
from importlib import import_module
from typing import Any, cast

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.core import strict_json
from chat.core.exact_json import format_exact_json
from chat.core.field_errors import FieldError
from chat.llm.parts import Json
from chat.tools import authentication, http_transport
from chat.tools.call import Call, ToolError
from chat.tools.definition import ValidatedCall
from chat.tools.kinds.base import Kind
from chat.tools.kinds.mcp.config import McpConfig
from chat.tools.kinds.mcp.result import format_result

DEFINITION_CHANGED_MESSAGE = (
    "The server has changed this tool's definition. It cannot be used until an admin has reviewed the change."
)


class McpKind(Kind):
    label = gettext_lazy("MCP server")
    config_type = McpConfig
    forwards_undeclared = True

    def validate_config(self, config: McpConfig) -> Iterator[FieldError]:
        if bool(config.get("url")) == bool(config.get("server")):
            yield FieldError(("url",), _("Give either an address or the name of a server from the settings."))
        elif config.get("url"):
            yield from http_transport.validate_url(("url",), config["url"])
            yield from authentication.validate_auth(config, has_body_fields=False)
        elif config["server"] not in settings.TOOLCHAT_MCP_SERVERS:
            yield FieldError(("server",), _("TOOLCHAT_MCP_SERVERS has no server of this name."))
        elif config.get("secret"):
            yield FieldError(("secret",), _("A server from the settings gets its secrets there, in env."))

    def get_secret_origin(self, config: McpConfig) -> str | None:
        return authentication.get_secret_origin(config) if config.get("url") else None

    def get_destination(self, validated_call: ValidatedCall) -> str:
        config = validated_call.tool.config
        return f"MCP {config.get('url') or config['server']} · {config['tool']}"

    async def execute_call(self, call: Call) -> str:
        config = cast(McpConfig, call.tool.config)
        call.request = strict_json.dumps({"name": config["tool"], "arguments": call.arguments})
        result = None
        try:
            async with (await import_session_module()).open_session(call) as session:
                _verify_definition(config, await session.list_tools(), dict(session.invalid_tools))
                if config.get("server"):  # over HTTP, the transport knows whether the request was sent
                    call.sent = True
                result = await session.call_tool(config["tool"], call.arguments)
                call.confirmation = None if result.get("isError") else {}
        except ToolError:
            if result is None:  # otherwise only closing the session failed
                raise
        call.response, text = await call.process_data(sys.maxsize, _format_record_and_text, result)
        if result.get("isError"):
            raise ToolError("The tool reported an error.", text)
        return text


def compute_fingerprint(listed_tool: Json) -> str:
    """Hash the fields that the model receives, and the hint that sets the default for approval."""
    reviewed_fields = [listed_tool.get("description"), listed_tool["inputSchema"], has_read_only_hint(listed_tool)]
    return sha256(json.dumps(reviewed_fields, sort_keys=True).encode()).hexdigest()


async def import_session_module() -> Any:
    return await asyncio.to_thread(import_module, "chat.tools.kinds.mcp.session")


def has_read_only_hint(listed_tool: Json) -> bool:
    return listed_tool.get("annotations", {}).get("readOnlyHint") is True


def _verify_definition(config: McpConfig, tools: list[Json], invalid_tools: dict[str, str]) -> None:
    listed_tool = next((tool for tool in tools if tool["name"] == config["tool"]), None)
    if listed_tool is None:
        raise ToolError(invalid_tools.get(config["tool"], "The server no longer offers this tool."))
    if compute_fingerprint(listed_tool) != config["fingerprint"]:
        raise ToolError(DEFINITION_CHANGED_MESSAGE)


def _format_record_and_text(result: Json) -> tuple[str, str]:
    return format_exact_json(result), format_result(result)
