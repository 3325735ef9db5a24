"""Converts a curl command, an OpenAPI document or tool JSON into validated tool definitions, without network I/O."""

from django.utils.translation import gettext as _

from tooladmin.tools.importers import base_urls, curl, document_parser, openapi, shell, tool_json
from tooladmin.tools.importers.preview import (
    BaseUrlError,
    DocumentError,
    ImportedTool,
    Preview,
    RequiredSecret,
    SkippedTool,
)

__all__ = ["BaseUrlError", "DocumentError", "ImportedTool", "Preview", "RequiredSecret", "SkippedTool", "build_preview"]


def build_preview(document: str | bytes, *, base_url: str = "", source_url: str = "") -> Preview:
    """`base_url` overrides the server URL in the document. `source_url` is the URL that it was fetched from."""
    text, base_url = document_parser.decode_document(document), base_urls.validate_base_url(base_url)
    if commands := shell.extract_commands(text):
        return curl.parse_commands(commands, base_url)
    data = document_parser.parse_document(text)
    if isinstance(data, dict) and data.keys() & {"openapi", "swagger"}:
        return openapi.parse_operations(data, base_url, source_url)
    if entries := tool_json.find_tools(data):
        return tool_json.parse_tools(entries, base_url)
    raise DocumentError(_("This is not a curl command, an OpenAPI or Swagger document, or a list of tools in JSON."))
