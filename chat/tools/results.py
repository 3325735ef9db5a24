"""Formats and truncates the result text that a model receives."""

import re
from contextlib import suppress

from chat.core import strict_json
from chat.core.exact_json import format_exact_json, parse_exact_json
from chat.core.limits import limits
from chat.core.unicode import to_well_formed
from chat.llm.parts import Json
from chat.tools.definition import Outcome, Status

MAX_DETAILS_CHARACTERS = 4000
BINARY_OMITTED_MESSAGE = (
    "It is not text, so neither you nor the user received it. Tell the user, and do not guess its content."
)
# JSON up to the end of its first string. Unlike a parser, this also accepts JSON Lines and a truncated body.
JSON_START = re.compile(r'(?:[\s\[\]{},\d.eE+-]|null|true|false)*+"(?:[^"\\]|\\.)*+"\s*(?:[:,\]]|\Z)')


def build_rejection(status: Status, message: str) -> Outcome:
    """Return the outcome of a call that was not executed."""
    return Outcome(status, format_error_result(message))


def format_error_result(message: str, details: str = "") -> str:
    """Return one valid JSON object. `details` is the remote system's error body, embedded as JSON if it parses."""
    error: Json = {"error": truncate_text(message, MAX_DETAILS_CHARACTERS)}
    if details.strip():
        error["details"] = truncate_text(details, MAX_DETAILS_CHARACTERS)
        with suppress(ValueError):
            error["details"] = parse_exact_json(error["details"])
    return to_well_formed(format_exact_json(error))


def is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", '"')) and bool(JSON_START.match(text))


def unescape_json(text: str) -> str:
    """Replace the \\u escapes in `text` if it is JSON, whatever content type it was served with."""
    return strict_json.unescape_non_ascii(text) if is_json(text) else text


def truncate_result(text: str) -> str:
    return to_well_formed(truncate_text(text, limits.result_characters))


def truncate_text(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    return f"{text[:max_length]}\n[Cut: only the first {max_length:,} characters are shown.]"
