"""Human-readable diffs between two versions."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from django.utils.translation import gettext as _

from chat.models import AssistantVersion, Provider, Tool
from tooladmin.common.labels import LABELS
from tooladmin.common.versions import AnyVersion, get_version_content

CONTEXT_LINES = 3
# SequenceMatcher is quadratic at worst, so a block with more lines or words is shown as entirely changed.
MAX_MATCHED_ITEMS = 1500


@dataclass(frozen=True)
class DiffLine:
    kind: str  # "same", "removed", "added", or "gap" for unchanged lines that are left out
    segments: list[tuple[str, bool]]  # text, and whether it is what changed within the line


@dataclass(frozen=True)
class FieldChange:
    field: str
    before: Any
    after: Any
    lines: list[DiffLine]

    @property
    def label(self) -> str:
        return str(LABELS[self.field])


def diff_versions(old: AnyVersion | None, new: AnyVersion) -> list[FieldChange]:
    """Return the fields that differ. If `old` is None, return every non-empty field of `new`."""
    before, after = (
        get_version_content(version) | {"groups": version.group_names} if version else {} for version in (old, new)
    )
    formatter = _ValueFormatter(old, new)
    changes = []
    for field, value in after.items():
        if json.dumps(before.get(field), sort_keys=True) != json.dumps(value, sort_keys=True) and (old or value):
            old_lines = formatter.format_field(field, _match_key_order(before[field], value)) if old else []
            lines = diff_lines(old_lines, formatter.format_field(field, value))
            changes.append(FieldChange(field, before.get(field), value, list(lines)))
    return changes


def _match_key_order(value: Any, reference: Any) -> Any:
    """Return `value` with its keys in the order of `reference`, so that a moved key is not shown as a change."""
    if isinstance(value, dict) and isinstance(reference, dict):
        return {key: _match_key_order(value[key], reference.get(key)) for key in reference | value if key in value}
    if isinstance(value, list) and isinstance(reference, list):
        return [*map(_match_key_order, value, reference, strict=False), *value[len(reference) :]]
    return value


class _ValueFormatter:
    """Formats field values as lines of text, with names instead of ids."""

    def __init__(self, *versions: AnyVersion | None) -> None:
        assistants = [version for version in versions if isinstance(version, AssistantVersion)]
        provider_ids = {provider_id for version in assistants for provider_id, _model in version.model_keys}
        tool_ids = {tool_id for version in assistants for tool_id in version.tools}
        self.provider_names = dict(Provider.objects.filter(pk__in=provider_ids).values_list("pk", "name"))
        self.tool_names = dict(Tool.objects.filter(pk__in=tool_ids).values_list("pk", "name"))

    def format_field(self, field: str, value: Any) -> list[str]:
        match field, value:
            case "provider", _:
                return [self.provider_names[value]]
            case "fallbacks", _:
                return [f"{self.provider_names[fallback['provider']]} · {fallback['model']}" for fallback in value]
            case "tools", _:
                return [self.tool_names[tool_id] for tool_id in value]
            case "groups", []:
                return [_("Everyone")]
        return format_lines(value)


def format_lines(value: Any) -> list[str]:
    match value:
        case bool():
            return [_("Yes") if value else _("No")]
        case list() if all(isinstance(item, str) for item in value):
            return value
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, indent=2).split("\n")
    return [] if value in (None, "") else str(value).split("\n")


def diff_lines(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    for is_equal, removed, added in _split_into_blocks(old, new):
        if is_equal:
            lines = [DiffLine("same", [(text, False)]) for text in removed]
            if len(lines) > 2 * CONTEXT_LINES + 1:
                lines[CONTEXT_LINES:-CONTEXT_LINES] = [DiffLine("gap", [])]
            yield from lines
        elif len(removed) == len(added) == 1:
            blocks = list(_split_into_blocks(*(re.findall(r"\w+|\W", line) for line in (*removed, *added))))
            yield DiffLine(
                "removed",
                [("".join(old_words), not is_unchanged) for is_unchanged, old_words, _new_words in blocks if old_words],
            )
            yield DiffLine(
                "added",
                [("".join(new_words), not is_unchanged) for is_unchanged, _old_words, new_words in blocks if new_words],
            )
        else:
            yield from (DiffLine("removed", [(text, False)]) for text in removed)
            yield from (DiffLine("added", [(text, False)]) for text in added)


def _split_into_blocks(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Yield (is_equal, old items, new items) for consecutive blocks of the two sequences."""
    prefix_length = _get_common_prefix_length(old, new)
    suffix_length = _get_common_prefix_length(old[prefix_length:][::-1], new[prefix_length:][::-1])
    old_middle, new_middle = (
        old[prefix_length : len(old) - suffix_length],
        new[prefix_length : len(new) - suffix_length],
    )
    yield True, old[:prefix_length], new[:prefix_length]
    if max(len(old_middle), len(new_middle)) > MAX_MATCHED_ITEMS:
        yield False, old_middle, new_middle
    else:
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old_middle, new_middle).get_opcodes():
            yield tag == "equal", old_middle[start:end], new_middle[new_start:new_end]
    yield True, old[len(old) - suffix_length :], new[len(new) - suffix_length :]


def _get_common_prefix_length(old: list[str], new: list[str]) -> int:
    mismatch_indexes = (
        index for index, (old_item, new_item) in enumerate(zip(old, new, strict=False)) if old_item != new_item
    )
    return next(mismatch_indexes, min(len(old), len(new)))
