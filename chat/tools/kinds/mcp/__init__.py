"""A tool on an MCP server."""
