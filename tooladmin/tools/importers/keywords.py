"""Normalizes the keywords of a schema that contain no subschema, and omits those that providers do not use."""

from typing import Any

from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.llm.parts import Json
from chat.llm.schemas import SERVER_DEFAULT
from chat.tools.schema import patterns
from tooladmin.tools.importers.document_parser import to_list, to_string
from tooladmin.tools.importers.preview import MAX_DESCRIPTION_LENGTH

TYPE_ALIASES = {
    "string": ("str", "text", "file", "date"),
    "integer": ("int", "long"),
    "number": ("float", "double", "decimal"),
    "boolean": ("bool",),
    "array": ("list", "tuple"),
    "object": ("dict", "map"),
    "null": ("none",),
}
TYPES_BY_ALIAS = {alias: name for name, aliases in TYPE_ALIASES.items() for alias in (name, *aliases)}
VALUE_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
KEYWORDS_BY_TYPE = {
    "object": ("properties", "additionalProperties", "patternProperties"),
    "array": ("items", "prefixItems"),
    "string": ("pattern", "minLength", "maxLength"),
    "number": ("minimum", "maximum"),
}
COUNT_KEYWORDS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
EXCLUSIVE_KEYWORDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}


def normalize_keywords(node: Json, notes: list[str]) -> Json:
    types = _infer_types(node)
    nullable = node.get("nullable") is True or node.get("x-nullable") is True
    schema: Json = {}
    if types:
        type_names = list(dict.fromkeys(types + ["null"] * nullable))
        schema["type"] = type_names if len(type_names) > 1 else type_names[0]
    if description := to_string(node.get("description")) or to_string(node.get("title")):
        schema["description"] = description[:MAX_DESCRIPTION_LENGTH]
    if choices := [node["const"]] if "const" in node else to_list(node.get("enum")):
        schema["enum"] = [coerce_value(choice, types) for choice in choices] + [None] * (
            nullable and None not in choices
        )
    if node.get("default") is not None:
        schema["default"] = coerce_value(node["default"], types)
        schema[SERVER_DEFAULT] = True
    if isinstance(example := node.get("example"), str | int | float):
        schema["examples"] = [coerce_value(example, types)]
    if format_name := "binary" if node.get("type") == "file" else to_string(node.get("format")):
        schema["format"] = format_name
    if node.get("uniqueItems") is True:
        schema["uniqueItems"] = True
    if isinstance(pattern := node.get("pattern"), str) and validate_pattern(pattern, notes):
        schema["pattern"] = pattern
    return schema | _normalize_numeric_keywords(node, notes)


def validate_pattern(pattern: str, notes: list[str]) -> bool:
    try:
        patterns.compile_pattern(pattern)
    except ValueError:
        notes.append(_("Left out the pattern %(pattern)s, which cannot be used here.") % {"pattern": pattern[:100]})
        return False
    return True


def _infer_types(node: Json) -> list[str]:
    declared_type = node.get("type")
    names = [
        "null" if name is None else to_string(name).lower() for name in to_list(declared_type) or [declared_type or ""]
    ]
    if known_types := [TYPES_BY_ALIAS[name] for name in names if name in TYPES_BY_ALIAS]:
        return known_types
    value_types = {VALUE_TYPES.get(type(value), "null") for value in to_list(node.get("enum"))}
    return sorted(value_types) or [name for name, keywords in KEYWORDS_BY_TYPE.items() if node.keys() & keywords][:1]


def coerce_value(value: Any, types: list[str]) -> Any:
    """Hand-written YAML often has 1 for "1", and "1" for 1."""
    if types == ["string"] and isinstance(value, int | float):
        return strict_json.dumps(value)
    if types in (["integer"], ["number"], ["boolean"]) and isinstance(value, str):
        try:
            return strict_json.loads(value)
        except ValueError:
            return value
    return value


def _normalize_numeric_keywords(node: Json, notes: list[str]) -> Json:
    coerced_values = {
        key: coerce_value(node[key], ["number"])
        for key in node.keys() & {*COUNT_KEYWORDS, *EXCLUSIVE_KEYWORDS, *EXCLUSIVE_KEYWORDS.values()}
    }
    numbers = {key: value for key, value in sorted(coerced_values.items()) if type(value) in (int, float)}
    if invalid_keywords := sorted(key for key, value in coerced_values.items() if not isinstance(value, int | float)):
        notes.append(_("Left out limits that are not numbers: %s.") % ", ".join(invalid_keywords))
    for bound, exclusive in EXCLUSIVE_KEYWORDS.items():
        if node.get(exclusive) is True and bound in numbers:  # as OpenAPI 3.0 writes it
            numbers[exclusive] = numbers.pop(bound)
    if type(multiple_of := node.get("multipleOf", 0)) in (int, float) and multiple_of > 0:
        numbers["multipleOf"] = multiple_of
    return {
        key: value for key, value in numbers.items() if key not in COUNT_KEYWORDS or (value >= 0 and value % 1 == 0)
    }
