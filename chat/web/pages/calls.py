"""The content of a tool call's card: a one-line preview, its status, and its formatted arguments and result."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.template.loader import render_to_string
from django.utils.formats import number_format
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from chat.core import strict_json
from chat.models import ToolCall
from chat.tools.definition import Status
from chat.tools.results import BINARY_OMITTED_MESSAGE
from chat.web.rendering.code import highlight_code
from chat.web.rendering.preprocessor import sanitize_text

CALL_STATE_LABELS = {
    Status.READY: _("Queued"),
    Status.AWAITING_APPROVAL: _("Needs approval"),
    Status.RUNNING: _("Running"),
    Status.OK: _("Done"),
    Status.FAILED: _("Failed"),
    Status.TIMEOUT: _("Timed out"),
    Status.UNKNOWN_TOOL: _("Unknown tool"),
    Status.INVALID_JSON: _("Invalid JSON"),
    Status.SCHEMA_MISMATCH: _("Wrong arguments"),
    Status.DENIED: _("Denied"),
    Status.CANCELLED: _("Cancelled"),
    Status.OUTCOME_UNKNOWN: _("Outcome unknown"),
}
MAX_PREVIEW_CHARACTERS = 160
MAX_INLINE_CHARACTERS = 1000  # a larger card loads its arguments and result when it is opened
MAX_DEPTH = 16
MAX_COLUMNS = 24
# These are escaped, since a user who approves a call must see every character of its arguments.
INVISIBLE_CHARACTER = re.compile("[\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")


@dataclass
class CallCard:
    call: ToolCall
    details_url: str  # the name of a route that takes the call's id and responds with `render_details`

    @property
    def state(self) -> str:
        return str(CALL_STATE_LABELS[Status(self.call.status)])

    @property
    def unverified_attribute(self) -> str:
        """The caller's attribute, "name" or "email", that was unverified when the call was denied."""
        match self.call.status == Status.DENIED and _parse_container(self.call.result):
            case {"details": {"unverified": str(attribute)}}:
                return attribute
        return ""

    @property
    def has_omitted_binary(self) -> bool:
        return BINARY_OMITTED_MESSAGE in self.call.result

    @property
    def is_large(self) -> bool:
        return len(self.call.arguments) + len(self.call.result) > MAX_INLINE_CHARACTERS

    @property
    def preview(self) -> str:
        return format_preview(self.call.arguments)

    @property
    def duration(self) -> str:
        if (milliseconds := self.call.duration_ms) is None:
            return ""
        if milliseconds < 1000:
            return gettext("%(number)s ms") % {"number": milliseconds}
        return gettext("%(number)s s") % {"number": number_format(milliseconds / 1000, 1)}

    @property
    def arguments(self) -> str:
        return _render_code(self.call.arguments or "{}")

    @cached_property
    def table(self) -> Table | None:
        return extract_table(_parse_container(self.call.result))

    @cached_property
    def result(self) -> str:
        return _render_code(self.call.result) if self.call.result else ""


@dataclass(frozen=True, slots=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    is_truncated: bool = False


def render_details(call: ToolCall) -> str:
    return render_to_string("chat/_call_details.html", {"card": CallCard(call, "")})


def format_preview(arguments: str) -> str:
    """Join the values of `arguments`: `{"city": "Lisbon", "days": 3}` gives "Lisbon, 3".

    A single number is prefixed with its name.
    """
    value = _parse_container(arguments)
    if isinstance(value, dict) and [type(member) for member in value.values()] in ([int], [float]):
        value = [f"{name}: {number}" for name, number in value.items()]
    text = arguments if value is None else ", ".join(_iterate_scalars(value))
    return sanitize_text(text[:MAX_PREVIEW_CHARACTERS])


def extract_table(value: Any) -> Table | None:
    """Return the table in `value`: a SQL result, or a list of flat objects, possibly an object's only list."""
    match value:
        case {"columns": [*columns], "rows": [*rows]} if all(_is_row(row, len(columns)) for row in rows):
            return Table(_format_cells(columns), list(map(_format_cells, rows)), value.get("truncated") is True)
        case [dict(), dict(), *_] if all(isinstance(row, dict) and _is_flat(row.values()) for row in value):
            names = list(dict.fromkeys(name for row in value for name in row))
            if 0 < len(names) <= MAX_COLUMNS:
                return Table(
                    _format_cells(names), [_format_cells(row.get(name, "") for name in names) for row in value]
                )
        case dict():
            lists = [member for member in value.values() if isinstance(member, list)]
            return extract_table(lists[0]) if len(lists) == 1 else None
    return None


def _parse_container(text: str) -> dict[str, Any] | list[Any] | None:
    try:
        value = strict_json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) and not strict_json.is_deeper_than(value, MAX_DEPTH) else None


def _render_code(text: str) -> str:
    if (value := _parse_container(text)) is not None:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return highlight_code(INVISIBLE_CHARACTER.sub(_escape_character, text), "" if value is None else "json")


def _escape_character(character_match: re.Match[str]) -> str:
    return json.dumps(character_match[0]).strip('"')


def _iterate_scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _iterate_scalars(member)
    elif value not in (None, ""):
        yield from _format_cells([value])


def _is_row(row: Any, column_count: int) -> bool:
    return isinstance(row, list) and len(row) == column_count


def _is_flat(values: Any) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def _format_cells(values: Any) -> list[str]:
    return [sanitize_text(value if isinstance(value, str) else strict_json.dumps(value)) for value in values]
