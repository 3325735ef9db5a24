"""The built-in Python handlers."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field

from chat.llm.parts import Json
from chat.tools import calculator
from chat.tools.handlers import ToolError, tool

EXPRESSION_DESCRIPTION = (
    f"Such as (2 + 3) * sqrt(16) / 7. Operators: + - * / // % **. Names: {', '.join(calculator.NAMES)}."
)


@tool(read_only=True)
def current_time(timezone: Annotated[str, Field(description="An IANA name, such as Europe/Lisbon.")] = "UTC") -> Json:
    """Gives the current date and time in a time zone."""
    try:
        now = datetime.now(ZoneInfo(timezone))
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ToolError(f"There is no time zone {timezone!r}. Use an IANA name, such as Europe/Lisbon.") from None
    return {"time": now.isoformat(timespec="seconds"), "weekday": now.strftime("%A"), "timezone": timezone}


@tool(read_only=True)
def calculate(
    expression: Annotated[str, Field(description=EXPRESSION_DESCRIPTION, max_length=calculator.MAX_LENGTH)],
) -> Json:
    """Works out an arithmetic expression. Use it instead of doing sums yourself."""
    try:
        return {"result": calculator.evaluate_expression(expression)}
    except ValueError as error:
        raise ToolError(f"Cannot calculate this: {error}.") from error
