"""JSON parsing and serialization that follow the standard more strictly than the `json` module."""

import json
import math
import re
from decimal import Decimal
from typing import Any

from chat.core.limits import limits
from chat.core.unicode import to_well_formed

MAX_ARGUMENT_DEPTH = 100  # leaves levels for the request that wraps the arguments
CONTAINER_TYPES = (dict, list)

# An escaped backslash is matched first, so that the "u" after one is never taken for an escape.
NON_ASCII_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def to_text(value: Any) -> str:
    """Return a string unchanged, None as an empty string, and any other value as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else dumps(value)


def to_json(value: Any, **options: Any) -> str:
    """Serialize `value` compactly and losslessly. A lone surrogate is escaped, so the result encodes as UTF-8."""
    return encode_json(value, **options).decode()


def encode_json(value: Any, **options: Any) -> bytes:
    return _dump_compact(value, **options).encode(errors="backslashreplace")


def to_bytes(value: Any) -> bytes:
    """Serialize `value` for a provider. Lone surrogates are replaced: providers reject even their escapes."""
    text = _dump_compact(value, check_circular=False)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return to_well_formed(text).encode()


def _dump_compact(value: Any, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), **options)


class DepthError(ValueError):
    """A JSON or YAML document has more levels of nesting than `limits.json_depth`."""

    def __init__(self) -> None:
        super().__init__(f"it is nested more than {limits.json_depth} levels deep")


def loads(text: str | bytes, *, strict: bool = True, lossless: bool = False) -> Any:
    """Parse untrusted JSON. Raise `ValueError` if it is invalid or too deep.

    `strict=False` accepts what servers emit although JSON forbids it: NaN, Infinity and raw control characters.
    `lossless=True` rejects a number that a float would round.
    """
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), "surrogatepass")
    decoder = _LOSSLESS_DECODER if lossless else _STRICT_DECODER if strict else _LENIENT_DECODER
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise DepthError from None
    if text.count("{") + text.count("[") > limits.json_depth:
        check_depth(value)
    return value


def load_trusted(text: str) -> Any:
    """Parse JSON that Toolchat serialized itself. Stored values must open whatever the limits are now."""
    return _LENIENT_DECODER.decode(text)


def check_depth(value: Any) -> None:
    """Raise `DepthError` if `value` is too deep. Recursive code and indented output rely on this bound."""
    if is_deeper_than(value, limits.json_depth):
        raise DepthError


def parse_object(text: str) -> dict[str, Any] | None:
    """Parse `text` as an object at most `MAX_ARGUMENT_DEPTH` levels deep, or return None."""
    try:
        value = loads(text)
    except ValueError:
        return None
    may_be_deep = text.count("{") + text.count("[") > MAX_ARGUMENT_DEPTH
    return (
        value if isinstance(value, dict) and not (may_be_deep and is_deeper_than(value, MAX_ARGUMENT_DEPTH)) else None
    )


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return number


def _parse_lossless_float(text: str) -> float:
    if (number := _parse_finite_float(text)) and Decimal(repr(number)) != Decimal(text):
        raise ValueError(f"{text[:40]} would be rounded, since it has more than 15 significant digits")
    return number


_LOSSLESS_DECODER = json.JSONDecoder(parse_float=_parse_lossless_float, parse_constant=_parse_finite_float)
_STRICT_DECODER = json.JSONDecoder(parse_float=_parse_finite_float, parse_constant=_parse_finite_float)
_LENIENT_DECODER = json.JSONDecoder(strict=False)


def get_size_bytes(value: Any) -> int | None:
    """Return the size of `value` as compact JSON, or None if it contains NaN, a date or a lone surrogate."""
    try:
        return len(_dump_compact(value, allow_nan=False).encode())
    except TypeError, ValueError, RecursionError:
        return None


def is_deeper_than(value: Any, max_depth: int) -> bool:
    level = [value] if isinstance(value, CONTAINER_TYPES) else []
    for _ in range(max_depth):
        level = [
            member
            for node in level
            if node
            for member in (node.values() if isinstance(node, dict) else node)
            if isinstance(member, CONTAINER_TYPES)
        ]
        if not level:
            return False
    return True


def unescape_non_ascii(text: str) -> str:
    """Replace non-ASCII \\u escapes in JSON `text` with characters, which cost a model far fewer tokens."""
    return NON_ASCII_ESCAPES.sub(lambda match: match[0] if match[0] == "\\\\" else loads(f'"{match[0]}"'), text)
