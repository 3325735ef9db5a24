"""An MCP server built with the SDK. As a script, it uses the stdio transport."""

import asyncio
import os

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("rooms", log_level="CRITICAL")


@server.tool(name="add", annotations=ToolAnnotations(read_only_hint=True))
def add_numbers(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool(name="rooms.book")
async def book_room(room: str) -> str:
    """Books a room."""
    if room == "slow":
        await asyncio.sleep(60)
    if room == "huge":
        return "x" * 100_000
    raise ToolError(f"There is no room {room}.")


@server.tool(name="whoami")
def describe_client(context: Context) -> str:
    """Tells what the server knows of its client."""
    request = context.request_context.request
    return request.headers["Authorization"] if request else " ".join(sorted(os.environ))


if __name__ == "__main__":
    server.run()
