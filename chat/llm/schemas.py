"""Simplifies a tool's JSON Schema for a provider. Arguments are still validated against the original.

One rejected schema fails the whole request, even if its tool is unused. A removed constraint is appended to the
description, so that the model still sees it.
"""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any, Literal
from urllib.parse import unquote

from chat.core.strict_json import load_trusted
from chat.llm.dialect import Dialect
from chat.llm.parts import Json

type Path = tuple[str | int, ...]
type Action = Literal["removed", "rewritten", "added"]

MAX_INLINED_REFERENCES = 200  # references that refer to each other can double a schema at every level
MAX_NOTE_CHARACTERS = 500
SERVER_DEFAULT = "x-server-default"  # true beside a `default` that the tool's server applies itself

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMA_KEYWORDS = ("items", "prefixItems", "additionalProperties", *_COMBINATORS)
_BASIC_KEYWORDS = frozenset(
    "type title description nullable default enum format pattern properties required items anyOf "  # noqa: SIM905
    "minimum maximum minLength maxLength minItems maxItems minProperties maxProperties".split()
)
_UNDESCRIBED_KEYWORDS = frozenset(("additionalProperties", "definitions", "unevaluatedProperties"))
_PORTABLE_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_UNSUPPORTED_GRAMMAR_SYNTAX = re.compile(r"\\[bBdDpPsSwW1-9]|\(\?[^:]")
_MAX_GRAMMAR_REPETITIONS = 1999


@dataclass(frozen=True, slots=True)
class Change:
    """One keyword that the simplified schema removes, rewrites or adds."""

    path: Path  # of the schema that holds the keyword
    keyword: str
    action: Action


def simplify_schema(schema: Json, protocol: str, dialect: Dialect) -> Json:
    """Return the schema to send. The result is cached and shared between requests, so do not mutate it."""
    return _simplify_schema_json(json.dumps(schema), protocol, dialect)


@lru_cache(maxsize=2048)
def _simplify_schema_json(schema: str, protocol: str, dialect: Dialect) -> Json:
    return _Simplifier(load_trusted(schema), protocol, dialect).result


def list_schema_changes(schema: Json, protocol: str, dialect: Dialect) -> list[Change]:
    """Return the changes that `simplify_schema` makes to a valid `schema`."""
    return list(dict.fromkeys(_Simplifier(schema, protocol, dialect).changes))


def get_property_aliases(schema: Json) -> dict[str, str]:
    """Return the alias of each top-level property whose name `/messages` rejects."""
    return _build_aliases(simplify_schema(schema, "chat_completions", Dialect())["properties"])


def _build_aliases(properties: Json) -> dict[str, str]:
    aliases, used_names = {}, set(properties)
    for name in properties:
        if _PORTABLE_PROPERTY.fullmatch(name):
            continue
        alias = stem = "_".join(_PORTABLE_PROPERTY.findall(name))[:55]
        while not alias or alias in used_names:
            alias = f"{stem or 'field'}_{sha256(f'{name}{alias}'.encode()).hexdigest()[:6]}"
        aliases[name] = alias
        used_names.add(alias)
    return aliases


class _Simplifier:
    def __init__(self, schema: Json, protocol: str, dialect: Dialect) -> None:
        self.changes: list[Change] = []
        self._original = schema = _drop_server_default_markers(schema)
        self._rules = dialect.schema_rules
        self._inlined_count = 0
        root = self._build_root_object(schema)
        if protocol == "messages":
            self._alias_illegal_properties(root)
        self.result: Json = self._copy_schema(root, (), ("#",))

    def _build_root_object(self, schema: Json) -> Json:
        """Every provider requires the root to be an object with `properties` and no combinators."""
        self.changes += [Change((), keyword, "rewritten") for keyword in ("$ref", *_COMBINATORS) if keyword in schema]
        root = self._merge_branches(schema, _COMBINATORS, ("#",))
        for keyword in ("enum", "const", "not"):
            if keyword in root:
                self._remove_keyword(root, (), keyword)
        return root | {"type": "object", "properties": dict(root.get("properties", {}))}

    def _alias_illegal_properties(self, root: Json) -> None:
        aliases = _build_aliases(root["properties"])
        for name in aliases:
            self.changes.append(Change(("properties",), name, "rewritten"))
            schema = root["properties"][name]
            root["properties"][name] = dict(schema) if isinstance(schema, dict) else {}
            _append_note(root["properties"][name], "sent as", name)
        root["properties"] = {aliases.get(name, name): schema for name, schema in root["properties"].items()}
        if "required" in root:
            root["required"] = [aliases.get(name, name) for name in root["required"]]

    def _merge_branches(self, schema: Any, combinators: tuple[str, ...], reference_stack: tuple[str, ...]) -> Json:
        """Return a shallow copy of `schema` with its `$ref` and the branches of `combinators` merged in."""
        node = dict(schema) if isinstance(schema, dict) else {}
        if isinstance(reference := node.pop("$ref", None), str):
            target = self._resolve_reference(reference, reference_stack)
            _merge_schema(node, self._merge_branches(target, combinators, (*reference_stack, reference)))
        for keyword in combinators:
            branches = [self._merge_branches(branch, combinators, reference_stack) for branch in node.pop(keyword, ())]
            if keyword == "allOf":
                for branch in branches:
                    _merge_schema(node, branch)
            elif branches:
                _merge_alternatives(node, branches)
        return node

    def _resolve_reference(self, reference: str, reference_stack: tuple[str, ...]) -> Any:
        """Return the target of `reference`, or only its type if the reference is recursive."""
        target: Any = self._original
        try:
            for segment in unquote(reference).split("/")[1:]:
                target = target[
                    int(segment) if isinstance(target, list) else segment.replace("~1", "/").replace("~0", "~")
                ]
        except LookupError, TypeError, ValueError:
            return {}
        if not isinstance(target, dict) or not (reference == "#" or reference.startswith("#/")):
            return {}
        self._inlined_count += 1
        return (
            {"type": target.get("type", "object")}
            if reference in reference_stack or self._inlined_count > MAX_INLINED_REFERENCES
            else target
        )

    def _copy_schema(self, schema: Any, path: Path, reference_stack: tuple[str, ...]) -> Any:
        if self._rules == "basic":
            node = self._apply_basic_rules(schema, path, reference_stack)
            reference_stack += _list_references(schema)
        elif isinstance(schema, dict):
            node = dict(schema)
            self._upgrade_keywords(node, path)
            if self._rules == "grammar":
                self._apply_grammar_rules(node, path)
        else:
            return schema
        schema_type = node.get("type")
        if "items" not in node and (
            schema_type == "array" or (isinstance(schema_type, list) and "array" in schema_type)
        ):
            self.changes.append(Change(path, "items", "added"))
            node["items"] = {}
        for keyword, value in node.items():
            if keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
                node[keyword] = {
                    key: self._copy_schema(subschema, (*path, keyword, key), reference_stack)
                    for key, subschema in value.items()
                }
            elif keyword in _SUBSCHEMA_KEYWORDS and isinstance(value, list):
                node[keyword] = [
                    self._copy_schema(subschema, (*path, keyword, index), reference_stack)
                    for index, subschema in enumerate(value)
                ]
            elif keyword in _SUBSCHEMA_KEYWORDS:
                node[keyword] = self._copy_schema(value, (*path, keyword), reference_stack)
        return node

    def _upgrade_keywords(self, node: Json, path: Path) -> None:
        """Providers read every schema as the current draft, whatever it was written in."""
        if "nullable" in node:
            self.changes.append(Change(path, "nullable", "rewritten"))
            if node.pop("nullable") and isinstance(node.get("type"), str) and node["type"] != "null":
                node["type"] = [node["type"], "null"]
        if isinstance(node.get("items"), list):
            self.changes.append(Change(path, "items", "rewritten"))
            node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", {})
        for keyword in ("exclusiveMinimum", "exclusiveMaximum"):
            if isinstance(node.get(keyword), bool):
                self._remove_keyword(node, path, keyword)

    def _apply_grammar_rules(self, node: Json, path: Path) -> None:
        """For servers that compile the schema into a sampling grammar."""
        pattern = node.get("pattern")
        if isinstance(pattern, str) and (
            pattern[:1] + pattern[-1:] != "^$" or _UNSUPPORTED_GRAMMAR_SYNTAX.search(pattern)
        ):
            self._remove_keyword(node, path, "pattern")
        for keyword in ("minLength", "maxLength", "minItems", "maxItems"):
            if node.get(keyword, 0) > _MAX_GRAMMAR_REPETITIONS:
                self._remove_keyword(node, path, keyword)

    def _apply_basic_rules(self, schema: Any, path: Path, reference_stack: tuple[str, ...]) -> Json:
        """For providers that know only a subset of OpenAPI's schemas: no references, and one type for each value."""
        node = self._merge_branches(schema, ("allOf",), reference_stack)
        if isinstance(schema, dict):
            rewritten_keywords = ("$ref", "allOf", "oneOf")
            self.changes += [Change(path, keyword, "rewritten") for keyword in rewritten_keywords if keyword in schema]
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        if isinstance(node.get("const"), str):
            self.changes.append(Change(path, "const", "rewritten"))
            node["enum"] = [node.pop("const")]
        self._reduce_to_single_type(node, path)
        for keyword in [keyword for keyword, value in node.items() if not _is_basic_keyword(keyword, value)]:
            self._remove_keyword(node, path, keyword)
        if undeclared := set(node.get("required", ())) - set(node.get("properties", ())):
            self.changes.append(Change(path, "required", "rewritten"))
            node["required"] = [name for name in node["required"] if name not in undeclared]
        return node

    def _reduce_to_single_type(self, node: Json, path: Path) -> None:
        schema_types = node.get("type")
        if isinstance(schema_types, list):
            self.changes.append(Change(path, "type", "rewritten"))
            non_null_types = [schema_type for schema_type in schema_types if schema_type != "null"] or ["string"]
            node["type"] = non_null_types[0]
            if "null" in schema_types:
                node["nullable"] = True
            if len(non_null_types) > 1:
                _append_note(node, "type", non_null_types)
        elif schema_types is None and "anyOf" not in node:
            self.changes.append(Change(path, "type", "added"))
            node["type"] = _infer_type(node)

    def _remove_keyword(self, node: Json, path: Path, keyword: str) -> None:
        self.changes.append(Change(path, keyword, "removed"))
        value = node.pop(keyword)
        if keyword not in _UNDESCRIBED_KEYWORDS and not keyword.startswith(("$", "x-")):
            _append_note(node, keyword, value)


def _drop_server_default_markers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _drop_server_default_markers(member) for key, member in value.items() if key != SERVER_DEFAULT}
    return [_drop_server_default_markers(item) for item in value] if isinstance(value, list) else value


def _list_references(schema: Any) -> tuple[str, ...]:
    """Return the references that `_merge_branches` inlines into `schema`."""
    if not isinstance(schema, dict):
        return ()
    own_references = (schema["$ref"],) if "$ref" in schema else ()
    return own_references + tuple(
        reference for branch in schema.get("allOf", ()) for reference in _list_references(branch)
    )


def _merge_schema(target: Json, source: Json) -> None:
    """Merge the constraints of `source` into `target`. On a conflict, `target` takes precedence."""
    for keyword, value in source.items():
        if keyword == "properties":
            own_properties = target.get(keyword, {})
            target[keyword] = own_properties | {
                name: schema for name, schema in value.items() if name not in own_properties
            }
        elif keyword == "required":
            target[keyword] = list(dict.fromkeys([*target.get(keyword, ()), *value]))
        else:
            target.setdefault(keyword, value)


def _merge_alternatives(node: Json, branches: list[Json]) -> None:
    """Merge the properties of all `branches` into `node`, and require only those that every branch requires."""
    variants: dict[str, dict[str, Any]] = {}
    for branch in branches:
        for name, schema in branch.get("properties", {}).items():
            variants.setdefault(name, {})[_to_json(schema)] = schema
    choices = {name: list(schemas.values()) for name, schemas in variants.items()}
    _merge_schema(
        node,
        {
            "properties": {
                name: variant_schemas[0] if len(variant_schemas) == 1 else {"anyOf": variant_schemas}
                for name, variant_schemas in choices.items()
            }
        },
    )
    required = [branch.get("required", []) for branch in branches]
    if common_required := [name for name in required[0] if all(name in names for names in required)]:
        _merge_schema(node, {"required": common_required})
    if any(len(names) > len(common_required) for names in required):
        _append_note(node, "give one of these sets of properties", required)


def _is_basic_keyword(keyword: str, value: Any) -> bool:
    if keyword == "enum":
        return all(isinstance(option, str) and option for option in value)
    if keyword == "format":
        return value == "date-time"
    return keyword in _BASIC_KEYWORDS and not (keyword == "items" and isinstance(value, list))


def _infer_type(node: Json) -> str:
    if "properties" in node or "items" in node:
        return "object" if "properties" in node else "array"
    example = next(iter(node.get("enum", ())), node.get("const", node.get("default")))
    return {bool: "boolean", int: "integer", float: "number"}.get(type(example), "string")


def _append_note(node: Json, label: str, value: Any) -> None:
    if len(text := _to_json(value)) <= MAX_NOTE_CHARACTERS:
        node["description"] = f"{node.get('description', '')} ({label}: {text})".lstrip()


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
