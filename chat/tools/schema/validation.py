"""Validates a tool's parameter schema."""

import json
from collections.abc import Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from django.utils.translation import gettext as _
from jsonschema.exceptions import best_match

from chat.core import strict_json
from chat.core.field_errors import FieldError
from chat.core.limits import limits
from chat.llm.parts import Json
from chat.tools.schema import patterns, traversal
from chat.tools.schema.references import localize_references
from chat.tools.schema.traversal import Path

TYPE_NAMES = "string, number, integer, boolean, array, object, null"

type Nodes = list[tuple[Path, str | int, Json]]


def validate_schema(schema: Any) -> list[FieldError]:
    if root_error := _get_root_error(schema):
        return [FieldError((), root_error)]
    if traversal.get_validator_class(schema) is None:
        return [FieldError(("$schema",), _("Use draft 4, 6, 7, 2019-09 or 2020-12, or leave it out."))]
    schema = localize_references(schema)
    nodes = list(traversal.iter_subschemas(schema))
    # Each validator assumes that the previous ones found no error.
    for validate in (
        _validate_depth,
        _validate_keywords,
        _validate_patterns,
        _validate_references,
        _validate_acyclic,
        _validate_required,
    ):
        if errors := [FieldError(path, message) for path, message in validate(schema, nodes)]:
            return list(dict.fromkeys(errors))
    return []


def _get_root_error(schema: Any) -> str | None:
    if not isinstance(schema, dict) or schema.get("type") != "object":
        return _('The schema must be a JSON object with "type": "object".')
    if strict_json.is_deeper_than(schema, 3 * limits.schema_depth):
        return _format_depth_error()
    if (size := strict_json.get_size_bytes(schema)) is None:
        return _("The schema holds a value that JSON cannot express.")
    if size > limits.schema_bytes:
        return _("The schema is larger than %(limit)d KB.") % {"limit": limits.schema_bytes // 1024}
    return None


def _format_depth_error() -> str:
    return _("The schema is nested more than %(limit)d levels deep.") % {"limit": limits.schema_depth}


def _validate_depth(root: Json, nodes: Nodes) -> Iterator[tuple[Path, str]]:
    level: list[tuple[Path, Json]] = [((), root)]
    for _level in range(limits.schema_depth):
        level = [(path + steps, child) for path, node in level for steps, child in traversal.iter_children(node)]
    if level:
        yield level[0][0], _format_depth_error()


def _validate_keywords(root: Json, nodes: Nodes) -> Iterator[tuple[Path, str]]:
    validator_class = traversal.get_validator_class(root)
    for path, _parent_keyword, node in nodes:
        if metaschema_error := _get_metaschema_error(validator_class, json.dumps(_strip_subschemas(node))):
            steps, message = metaschema_error
            if steps[:1] == ("type",):
                message = _("%(type)s is not a type. Use one of: %(types)s.") % {
                    "type": strict_json.dumps(node["type"]),
                    "types": TYPE_NAMES,
                }
            yield path + steps, message
        for keyword in traversal.REFERENCE_KEYWORDS:
            if not isinstance(node.get(keyword, ""), str):
                yield (*path, keyword), _("Must be text.")


def _strip_subschemas(node: Json) -> Json:
    """Return `node` without annotations and subschemas. The results repeat, so most hit the metaschema cache."""
    stripped = {}
    for keyword, value in node.items():
        if keyword in ("description", "title") and isinstance(value, str):
            continue
        if keyword in traversal.SUBSCHEMA_KEYWORDS and isinstance(value, dict):
            members = value.items() if keyword in traversal.MAP_KEYWORDS else ()
            value = {name: member for name, member in members if not isinstance(member, dict)}
        elif keyword in traversal.SUBSCHEMA_KEYWORDS and isinstance(value, list):
            value = [{} if isinstance(member, dict) else member for member in value]
        stripped[keyword] = value
    return stripped


@lru_cache(maxsize=4096)
def _get_metaschema_error(validator_class: Any, stripped: str) -> tuple[Path, str] | None:
    error = best_match(validator_class(validator_class.META_SCHEMA).iter_errors(strict_json.load_trusted(stripped)))
    return (tuple(error.absolute_path), error.message[:300]) if error else None


def _validate_patterns(root: Json, nodes: Nodes) -> Iterator[tuple[Path, str]]:
    has_name_patterns = any("patternProperties" in node for _path, _parent_keyword, node in nodes)
    for path, _parent_keyword, node in nodes:
        name_patterns = [("patternProperties", pattern) for pattern in node.get("patternProperties", ())]
        for keyword, pattern in [*name_patterns, ("pattern", node.get("pattern", ""))]:
            try:
                patterns.compile_pattern(pattern)
            except ValueError as error:
                yield (*path, keyword), _("Not a usable regular expression: %(reason)s.") % {"reason": error}
        # jsonschema matches names for this keyword itself, with no time limit.
        if has_name_patterns and "unevaluatedProperties" in node:
            message = _("Cannot be combined with patternProperties. Use additionalProperties.")
            yield (*path, "unevaluatedProperties"), message


def _validate_references(root: Json, nodes: Nodes) -> Iterator[tuple[Path, str]]:
    node_ids = {id(node) for _path, _parent_keyword, node in nodes}
    for path, _parent_keyword, node in nodes:
        for keyword in traversal.REFERENCE_KEYWORDS:
            if keyword not in node:
                continue
            if keyword != "$ref" and any("$id" in subschema for _path, _parent_keyword, subschema in nodes[1:]):
                yield (*path, keyword), _("The target of this reference is ambiguous. Use $ref.")
            elif not node[keyword].startswith("#"):
                yield (*path, keyword), _("Remote references are not allowed. Copy the schema into $defs.")
            elif id(target := traversal.resolve_reference(node[keyword], root)) not in node_ids and not isinstance(
                target, bool
            ):
                yield (*path, keyword), _("There is no schema at %(reference)s.") % {"reference": node[keyword]}


def _validate_acyclic(root: Json, nodes: Nodes) -> Iterator[tuple[Path, str]]:
    if not any(keyword in node for _path, _parent_keyword, node in nodes for keyword in traversal.REFERENCE_KEYWORDS):
        return
    graph = {
        id(node): [id(subschema) for subschema in traversal.get_in_place_schemas(node, root)]
        for _path, _parent_keyword, node in nodes
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        for path, _parent_keyword, node in nodes:
            if id(node) in error.args[1]:
                message = _("This reference leads back to itself without end.")
                yield from (((*path, keyword), message) for keyword in traversal.REFERENCE_KEYWORDS if keyword in node)


def _validate_required(root: Json, nodes: Nodes) -> Iterator[tuple[Path, str]]:
    paths = {id(node): path for path, _parent_keyword, node in nodes}
    for path, parent_keyword, node in nodes:
        if parent_keyword in traversal.IN_PLACE_APPLICATORS or parent_keyword in traversal.DEFINITION_KEYWORDS:
            continue
        members = traversal.expand_schema(node, root)
        names = {name for member in members for name in member.get("properties", ())}
        if path and not names:  # a free-form object may require keys that it does not declare
            continue
        for member in members:
            for name in member.get("required", ()):
                if name not in names:
                    message = _("“%(name)s” is required but not declared in properties.") % {"name": name}
                    yield (*paths[id(member)], "required"), message
