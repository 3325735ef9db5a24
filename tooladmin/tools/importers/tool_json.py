"""Imports tool declarations of model APIs and MCP servers. They have no URL, so each becomes POST base_url/name."""

from functools import partial
from typing import Any
from urllib.parse import quote

from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.llm.parts import Json
from chat.tools.schema import validation
from chat.tools.schema.defaults import mark_server_defaults
from tooladmin.tools.importers.document_parser import to_dict, to_string
from tooladmin.tools.importers.preview import (
    MissingBaseUrlError,
    Preview,
    PreviewBuilder,
    ToolDraft,
    UnsupportedToolError,
)
from tooladmin.tools.importers.schemas import SchemaConverter

TOOL_LIST_KEYS = ("result", "tools", "functions", "function_declarations", "functionDeclarations")
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
MAX_SCHEMA_NODES = 1500


def find_tools(data: Any) -> list[Json]:
    """Return the tools in a declaration, a list, a model request or an MCP response, or an empty list."""
    tools = _unwrap_tools(data)
    return tools if any(_is_function(tool) for tool in tools) else []


def parse_tools(tools: list[Json], base_url: str) -> Preview:
    builder = PreviewBuilder(Preview("tools"), len(tools))
    for tool_number, tool in enumerate(tools, 1):
        name = to_string(tool.get("name")) or to_string(tool.get("type")) or f"#{tool_number}"
        builder.add_tool(name, partial(_fill_draft, tool, base_url))
    return builder.preview


def _unwrap_tools(data: Any) -> list[Json]:
    if isinstance(data, list):
        return [tool for member in data for tool in _unwrap_tools(member)]
    data = to_dict(data)
    if key := next((key for key in TOOL_LIST_KEYS if key in data), None):
        return _unwrap_tools(data[key])
    return [to_dict(data.get("function")) or data]


def _is_function(tool: Json) -> bool:
    return "name" in tool and bool(
        tool.keys() & {"description", *SCHEMA_KEYS} or tool.keys() <= {"name", "type", "strict"}
    )


def _fill_draft(tool: Json, base_url: str, draft: ToolDraft) -> None:
    raw_schema = next((tool[key] for key in SCHEMA_KEYS if tool.get(key)), None)
    if tool.get("type") not in (None, "function", "custom") and not raw_schema:
        raise UnsupportedToolError(_("The model's provider runs this tool itself."))
    if not to_string(tool.get("name")):
        raise UnsupportedToolError(_("It has no name."))
    draft.description = to_string(tool.get("description")) or to_string(tool.get("title"))
    draft.parameters = _convert_parameters(raw_schema, draft.notes) if raw_schema else draft.parameters
    if not base_url:
        raise MissingBaseUrlError
    draft.config = {"method": "POST", "url": f"{base_url}/{quote(draft.name, safe='', errors='replace')}"}
    if not draft.parameters.get("properties"):  # the handler still expects JSON
        draft.config["content_type"] = "application/json"


def _convert_parameters(raw_schema: Any, notes: list[str]) -> Json:
    """Return a valid schema unchanged, except that its defaults are marked as server defaults. Convert any other."""
    if not isinstance(raw_schema, dict):
        raise UnsupportedToolError(_("Its parameters are not a JSON Schema object."))
    if not validation.validate_schema(raw_schema) and '"nullable": true' not in strict_json.dumps(raw_schema):
        return mark_server_defaults(raw_schema)
    notes.append(_("The schema was rewritten as standard JSON Schema."))
    schema = {"type": "object"} | SchemaConverter(raw_schema, MAX_SCHEMA_NODES).convert(raw_schema, notes)
    has_other_keys = bool(raw_schema.keys() - {"type", "properties", "required"})
    if has_other_keys and not schema.keys() & {"properties", "anyOf", "additionalProperties"}:
        raise UnsupportedToolError(_("Its parameters are not a JSON Schema object."))
    return schema
