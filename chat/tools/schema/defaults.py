"""Marks the defaults that a tool's server applies itself. Sending those could overwrite stored data in a PATCH."""

from typing import Any

from chat.core import strict_json
from chat.llm.parts import Json
from chat.llm.schemas import SERVER_DEFAULT
from chat.tools.schema import traversal


def mark_server_defaults(schema: Json) -> Json:
    """Return a copy of `schema` whose defaults are declared to models but not sent."""
    marked = strict_json.load_trusted(strict_json.dumps(schema))
    for _, _, node in traversal.iter_subschemas(marked):
        if node.get("default") is not None:
            node[SERVER_DEFAULT] = True
    return marked


def mark_imported_defaults(name: Any, kind: Any, config: Any, parameters: Any) -> Any:
    """Return the `parameters` of a tool saved before the marker existed, marked if an import may have written them.

    The OpenAPI importer sets every argument's placement; the tool JSON importer ends the URL with the tool's name.
    """
    if not isinstance(config, dict) or not isinstance(parameters, dict):
        return parameters
    is_imported_http = kind == "http" and (config.get("arguments") or str(config.get("url")).endswith(f"/{name}"))
    return mark_server_defaults(parameters) if kind == "mcp" or is_imported_http else parameters
