"""Deterministic tool and argument names that every provider accepts."""

import re
import unicodedata
from collections import Counter
from hashlib import sha256
from urllib.parse import unquote

MAX_LENGTH = 64
ILLEGAL_CHARACTERS = re.compile(r"[^A-Za-z0-9_-]+")

# Parameters such as created< and created> differ only in these.
OPERATORS = {"<=": "lte", ">=": "gte", "!=": "ne", "<": "lt", ">": "gt", "!": "not", "~": "like"}
OPERATOR = re.compile("|".join(OPERATORS))


class NameAllocator:
    def __init__(self) -> None:
        self._use_counts: Counter[str] = Counter()

    def allocate_name(self, requested_name: str, fallback: str) -> str:
        """Return a valid name, derived from `requested_name`, that has not been allocated before."""
        name = base_name = _sanitize_name(requested_name, fallback)
        while name in self._use_counts:
            self._use_counts[base_name] += 1
            name = _append_suffix(base_name, str(self._use_counts[base_name]))
        self._use_counts[name] = 1
        return name


def build_tool_name(method: str, path: str) -> str:
    """GET /rooms/{id} is get_rooms_id."""
    return "_".join([method.lower(), *re.findall(r"[^\W_]+", unquote(path))])


def spell_operators(name: str) -> str:
    return OPERATOR.sub(lambda match: f" {OPERATORS[match[0]]} ", name)


def _sanitize_name(requested_name: str, fallback: str) -> str:
    unaccented = "".join(
        character for character in unicodedata.normalize("NFKD", requested_name) if not unicodedata.combining(character)
    )
    name = "_".join(filter(None, ILLEGAL_CHARACTERS.split(unaccented))) or fallback
    has_non_ascii_letters = any(character.isalpha() and not character.isascii() for character in unaccented)
    if has_non_ascii_letters or len(name) > MAX_LENGTH:
        return _append_suffix(
            name.strip("_") or fallback, sha256(requested_name.encode(errors="replace")).hexdigest()[:6]
        )
    return name


def _append_suffix(name: str, suffix: str) -> str:
    return f"{name[: MAX_LENGTH - len(suffix) - 1]}_{suffix}"
