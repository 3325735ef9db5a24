"""JSON whose numbers keep every digit: a fraction is a `Decimal`, never a `float`."""

import sys
from decimal import Decimal
from typing import Any

lazy import simplejson

from chat.core import strict_json


def parse_exact_json(text: str) -> Any:
    """Parse `text`, or raise `ValueError`. NaN and Infinity, which some servers emit, become strings."""
    try:
        value = simplejson.loads(text, parse_float=_parse_decimal, parse_constant=str, strict=False)
    except RecursionError:
        raise strict_json.DepthError from None
    strict_json.check_depth(value)
    return value


def format_exact_json(value: Any) -> str:
    return simplejson.dumps(value, ensure_ascii=False, default=str, ignore_nan=True)


def _parse_decimal(text: str) -> Decimal:
    """Apply Python's limit on the digits of an integer to the exponent, which rounding expands to digits."""
    _, _, exponent = text.lower().partition("e")
    if exponent and abs(int(exponent)) > sys.int_info.default_max_str_digits:
        raise ValueError(f"the exponent of {text[:30]} is out of range")
    return Decimal(text)
