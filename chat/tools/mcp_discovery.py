"""Converts the tools that an MCP server lists into definitions."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import cast

from django.utils.translation import gettext as _

from chat.core.field_errors import FieldError
from chat.llm.parts import Json
from chat.tools import config_validation
from chat.tools.call import Call, ToolError
from chat.tools.definition import CallContext, Caller, Credential, Definition, DefinitionError
from chat.tools.kinds.mcp.config import McpConfig
from chat.tools.kinds.mcp.kind import McpKind, compute_fingerprint, has_read_only_hint, import_session_module
from chat.tools.schema.defaults import mark_server_defaults
from chat.tools.validation import build_definition


@dataclass(frozen=True, slots=True)
class Discovery:
    tools: list[Definition] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # the server's name for a tool, and the reason


async def discover_tools(config: Json, secrets: Mapping[str, Credential]) -> Discovery:
    """Return the definitions of a server's tools. `config` is an `McpConfig` without `tool` and `fingerprint`.

    Raise `DefinitionError` if `config` is invalid or the server fails.
    """
    config = config | {"tool": "", "fingerprint": ""}
    if errors := list(config_validation.validate_type(config, McpConfig)) or list(
        McpKind().validate_config(cast(McpConfig, config))
    ):
        raise DefinitionError([error.add_prefix("config") for error in errors])
    call = Call(Definition("", "", {}, "mcp", config), {}, CallContext(Caller(0, "", ""), "", secrets))
    try:
        async with (
            call.resources,
            asyncio.timeout(call.timeout_seconds),
            (await import_session_module()).open_session(call) as session,
        ):
            listed_tools = await session.list_tools()
    except ToolError as error:
        raise DefinitionError([FieldError(("config",), call.redact_text(error.message))]) from error
    except TimeoutError:
        raise DefinitionError([FieldError(("config",), _("The server did not answer in time."))]) from None
    discovery = Discovery(skipped=session.invalid_tools)
    for listed_tool in listed_tools:
        try:
            discovery.tools.append(_convert_listed_tool(listed_tool, config))
        except DefinitionError as error:
            discovery.skipped.append(
                (listed_tool["name"], " ".join(str(cause.remove_prefix()) for cause in error.errors))
            )
    return discovery


def _convert_listed_tool(listed_tool: Json, config: Json) -> Definition:
    if listed_tool.get("execution", {}).get("taskSupport") == "required":
        raise DefinitionError(
            [FieldError(("config",), _("It runs only as a background task, which is not supported."))]
        )
    name = re.sub(r"[^A-Za-z0-9_-]", "_", listed_tool["name"])
    if name != listed_tool["name"] or len(name) > 64:
        name = f"{name[:57]}_{sha256(listed_tool['name'].encode()).hexdigest()[:6]}"
    return build_definition(
        name=name,
        description=listed_tool.get("description", ""),
        parameters=mark_server_defaults(listed_tool["inputSchema"]),
        kind="mcp",
        config=config | {"tool": listed_tool["name"], "fingerprint": compute_fingerprint(listed_tool)},
        read_only=has_read_only_hint(listed_tool),
    )
