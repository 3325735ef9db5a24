"""The `config` of an MCP tool."""

from typing import Required, TypedDict

from chat.tools.config import Auth


class McpConfig(TypedDict, total=False):
    """Set either `url` (streamable HTTP) or `server` (a key of the TOOLCHAT_MCP_SERVERS setting)."""

    url: str
    server: str
    tool: Required[str]  # the server's own name for the tool
    fingerprint: Required[str]  # of the definition that an admin reviewed
    auth: Auth
    secret: str
