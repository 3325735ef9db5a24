"""Fetches definitions over the network, from a document URL or an MCP server."""

import asyncio

import httpx
from django.utils.translation import gettext as _

from chat.core import http_client
from chat.core.limits import MEGABYTE, limits
from chat.llm.parts import Json
from chat.tools import http_transport
from chat.tools.call import ToolError
from chat.tools.definition import Definition
from chat.tools.mcp_discovery import Discovery, discover_tools
from chat.tools.validation import build_definition
from tooladmin.tools.console import get_credentials
from tooladmin.tools.importers import DocumentError


def download_document(url: str) -> str:
    if url_error := next(http_transport.validate_url((), url), None):
        raise DocumentError(url_error.message)
    try:
        result = http_client.run_blocking(_fetch_url(url))
    except ToolError as error:
        raise DocumentError(_("The document could not be fetched. %s") % error.message) from error
    except TimeoutError:
        raise DocumentError(_("The server did not answer in time.")) from None
    if not result.response.is_success:
        raise DocumentError(_("The server answered %s.") % result.status_line)
    if result.is_truncated:
        raise DocumentError(_("The document is larger than %d MB.") % (limits.import_bytes // MEGABYTE))
    if result.is_binary:
        raise DocumentError(_("The address holds no text in UTF-8. Save the document and choose it as a file."))
    return result.text


async def _fetch_url(url: str) -> http_transport.HttpToolResponse:
    client = http_client.get_client()
    request: httpx.Request = client.build_request("GET", url)
    async with asyncio.timeout(limits.tool_seconds):
        return await http_transport.fetch_response(client, request, limits.tool_seconds, limits.import_bytes)


def build_server_definition(config: Json) -> Definition:
    """Return a placeholder definition for the server in `config`. Raises DefinitionError."""
    config = config | {"tool": "", "fingerprint": ""}
    return build_definition(name="server", description="", parameters={"type": "object"}, kind="mcp", config=config)


def discover_server_tools(server: Definition, entered_secret: str = "") -> Discovery:
    """Raises DefinitionError for an invalid config or a failed request."""
    return http_client.run_blocking(discover_tools(server.config, get_credentials(server, entered_secret)))
