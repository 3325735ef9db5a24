from chat.tools.handlers import tool


@tool(read_only=True)
def greet_visitor(name: str) -> str:
    """Greets someone."""
    return f"Hello, {name}"
