"""The tool kinds by name. To add one, create a package with a subclass of `Kind` and register it in `KINDS`."""

from chat.tools.kinds.base import Kind
from chat.tools.kinds.http.kind import HttpKind
from chat.tools.kinds.mcp.kind import McpKind
from chat.tools.kinds.python import PythonKind
from chat.tools.kinds.sql.kind import SqlKind
from chat.tools.kinds.web.kind import WebKind

KINDS: dict[str, Kind] = {
    "http": HttpKind(),
    "sql": SqlKind(),
    "mcp": McpKind(),
    "python": PythonKind(),
    "web": WebKind(),
}
