"""Parses JSON or YAML into JSON values, with limits on size, depth and value count."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml
from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.core.limits import MEGABYTE, limits
from chat.llm.parts import Json
from tooladmin.tools.importers.preview import DocumentError

MAX_COLLECTIONS = 1_000_000  # each takes tens of times the memory of its two brackets
MAX_YAML_EVENTS = 2_000_000
NODE_WEIGHT = 4  # what a value adds to a document's size, beside its text
CODE_FENCE = re.compile(r"\A\s*(?:```|~~~)[^\n`]*(?=\n)|(?:```|~~~)\s*\Z")
COMMENT_OR_TRAILING_COMMA = re.compile(r"/|,\s*[]}]")
# YAML 1.2, which OpenAPI asks for: dates, NO and 007 are text.
SCALAR_LITERALS = {"": None, "~": None, "null": None, "true": True, "false": False}
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?")


def decode_document(document: str | bytes) -> str:
    size = len(document.encode(errors="replace") if isinstance(document, str) else document)
    if size > limits.import_bytes:
        raise DocumentError(_("The document is larger than %(limit)g MB.") % {"limit": limits.import_bytes / MEGABYTE})
    try:
        text = document if isinstance(document, str) else document.decode(json.detect_encoding(document))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(_("Line %(line)d is not UTF-8 text. Save the file as UTF-8.") % {"line": line}) from error
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    if not text.strip():
        raise DocumentError(_("The document is empty."))
    return CODE_FENCE.sub("", text) if text.lstrip().startswith(("```", "~~~")) else text


def parse_document(text: str) -> Any:
    if text.lstrip().startswith(("{", "[", "//", "/*")):
        return parse_json(text)
    try:
        data = _parse_yaml(text)
        strict_json.check_depth(data)  # aliases add levels that the parser does not count
    except strict_json.DepthError:
        raise _build_depth_error() from None
    except yaml.MarkedYAMLError as error:
        invalid_whitespace = re.search("^\t|:\xa0", text, re.M)
        hint = _(" (tabs and no-break spaces do not count as spaces)") if invalid_whitespace else ""
        raise _build_yaml_error(error.problem_mark, f"{error.problem}{hint}") from error
    except (UnicodeError, yaml.YAMLError) as error:
        raise DocumentError(_("The document holds control characters or other bytes that are not text.")) from error
    return data


def parse_json(text: str) -> Any:
    if text.count("{") + text.count("[") > MAX_COLLECTIONS:
        raise _build_value_count_error()
    try:
        return strict_json.loads(text)
    except strict_json.DepthError:
        raise _build_depth_error() from None
    except json.JSONDecodeError as error:
        extension_match = COMMENT_OR_TRAILING_COMMA.match(text, error.pos)
        reason = _("comments and trailing commas are not allowed") if extension_match else error.msg.removesuffix(" at")
        raise _build_syntax_error("JSON", error.lineno, error.colno, reason) from error
    except ValueError as error:
        raise DocumentError(_("Not valid JSON: %(reason)s.") % {"reason": error}) from error


def to_dict(value: Any) -> Json:
    """Return `value` if it is a dict, or else an empty one: any node of a document may have the wrong type."""
    return value if isinstance(value, dict) else {}


def to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def to_string(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _build_syntax_error(language: str, line: int, column: int, reason: str) -> DocumentError:
    message = _("Not valid %(language)s at line %(line)d, column %(column)d: %(problem)s.")
    return DocumentError(message % {"language": language, "line": line, "column": column, "problem": reason})


def _build_yaml_error(mark: Any, reason: str) -> DocumentError:
    return _build_syntax_error("YAML", mark.line + 1, mark.column + 1, reason)


def _build_value_count_error() -> DocumentError:
    return DocumentError(_("The document holds too many values. Import it in parts."))


def _build_depth_error() -> DocumentError:
    return DocumentError(_("The document is nested more than %(limit)d levels deep.") % {"limit": limits.json_depth})


@dataclass(slots=True)
class CollectionBuilder:
    is_mapping: bool = False
    anchor: str | None = None
    size_before: int = 0
    members: list[Any] = field(default_factory=list)  # of a mapping: key, value, key, value…

    @property
    def expects_key(self) -> bool:
        return self.is_mapping and len(self.members) % 2 == 0

    def build_value(self) -> Any:
        if not self.is_mapping:
            return self.members
        entries = dict(zip(map(to_string, self.members[::2]), self.members[1::2], strict=True))
        merge_sources = entries.pop("<<", [])
        for merge_source in merge_sources if isinstance(merge_sources, list) else [merge_sources]:
            entries = to_dict(merge_source) | entries
        return entries


def _parse_yaml(text: str) -> Any:
    """Build values from parser events: PyYAML's loaders do not limit alias expansion or nesting depth."""
    stack, size = [CollectionBuilder()], 0
    anchors: dict[str | None, tuple[Any, int]] = {}
    event: Any
    for event_index, event in enumerate(yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))):
        if event_index > MAX_YAML_EVENTS:
            raise _build_value_count_error()
        if isinstance(event, yaml.ScalarEvent):
            is_plain = event.implicit[0] and not stack[-1].expects_key
            value, value_size = _parse_scalar(event.value) if is_plain else event.value, len(event.value) + NODE_WEIGHT
            anchors[event.anchor] = value, value_size
            size += value_size
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(CollectionBuilder(isinstance(event, yaml.MappingStartEvent), event.anchor, size))
            if len(stack) - 1 > limits.json_depth:
                raise strict_json.DepthError
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            collection, size = stack.pop(), size + NODE_WEIGHT
            value = collection.build_value()
            anchors[collection.anchor] = value, size - collection.size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _build_yaml_error(event.start_mark, _("this alias does not refer to an earlier, finished value"))
            value, value_size = anchors[event.anchor]
            if (size := size + value_size) > limits.import_bytes:
                raise DocumentError(_("The document's YAML aliases expand to more than the size limit."))
        else:
            continue
        stack[-1].members.append(value)
    documents = [document for document in stack[0].members if document is not None]
    return documents[0] if len(documents) == 1 else documents


def _parse_scalar(text: str) -> Any:
    return strict_json.loads(text) if NUMBER.fullmatch(text) else SCALAR_LITERALS.get(text.lower(), text)
