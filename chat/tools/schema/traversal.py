"""Traversal of a JSON Schema, which may be invalid unless a function states otherwise."""

from collections.abc import Container, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft4Validator, Draft6Validator, Draft7Validator, Draft201909Validator, Draft202012Validator

from chat.llm.parts import Json

type Path = tuple[str | int, ...]

DRAFTS = {
    "json-schema.org/draft-04/schema": Draft4Validator,
    "json-schema.org/draft-06/schema": Draft6Validator,
    "json-schema.org/draft-07/schema": Draft7Validator,
    "json-schema.org/draft/2019-09/schema": Draft201909Validator,
    "json-schema.org/draft/2020-12/schema": Draft202012Validator,
    "json-schema.org/schema": Draft202012Validator,
}
REFERENCE_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")
DEFINITION_KEYWORDS = {"$defs", "definitions"}
# The subschemas of these keywords apply to the same instance as their parent schema.
IN_PLACE_APPLICATORS = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
MAP_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITION_KEYWORDS}
SUBSCHEMA_KEYWORDS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *IN_PLACE_APPLICATORS,
    *MAP_KEYWORDS,
}


def get_validator_class(schema: Json) -> Any:
    """Return the validator class for `$schema`, or None if the draft is unknown."""
    if "$schema" not in schema:
        return Draft202012Validator
    return DRAFTS.get(str(schema["$schema"]).partition("://")[2].rstrip("#"))


def iter_children(node: Json, keywords: Container[str] = SUBSCHEMA_KEYWORDS) -> Iterator[tuple[Path, Json]]:
    for keyword, value in node.items():
        if keyword not in keywords:
            continue
        members: Iterable[tuple[Path, Any]] = [((keyword,), value)]
        if isinstance(value, list):
            members = (((keyword, index), member) for index, member in enumerate(value))
        elif keyword in MAP_KEYWORDS and isinstance(value, dict):
            members = (((keyword, name), member) for name, member in value.items())
        yield from ((steps, member) for steps, member in members if isinstance(member, dict))


def iter_subschemas(node: Json, path: Path = (), keyword: str | int = "") -> Iterator[tuple[Path, str | int, Json]]:
    """Yield `node` and each nested schema, with its path and its parent keyword."""
    yield path, keyword, node
    for steps, child in iter_children(node):
        yield from iter_subschemas(child, path + steps, steps[0])


def resolve_reference(reference: str, root: Json) -> Any:
    """Return the target of a local `reference`, or None."""
    fragment = unquote(reference.removeprefix("#"))
    if fragment and not fragment.startswith("/"):
        nodes = (node for _, _, node in iter_subschemas(root))
        return next((node for node in nodes if fragment in (node.get("$anchor"), node.get("$dynamicAnchor"))), None)
    target: Any = root
    for step in fragment.split("/")[1:]:
        try:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except LookupError, TypeError, ValueError:
            return None
    return target


def get_in_place_schemas(node: Json, root: Json) -> list[Json]:
    """Return the schemas that `node` directly applies to the same instance."""
    targets = [resolve_reference(node[keyword], root) for keyword in REFERENCE_KEYWORDS if keyword in node]
    branches = [child for steps, child in iter_children(node) if steps[0] in IN_PLACE_APPLICATORS]
    return [schema for schema in targets + branches if isinstance(schema, dict)]


def expand_schema(node: Json, root: Json) -> list[Json]:
    """Return `node` and every schema that applies to the same instance through references and applicators."""
    members, visited = [node], {id(node)}
    for member in members:
        for subschema in get_in_place_schemas(member, root):
            if id(subschema) not in visited:
                visited.add(id(subschema))
                members.append(subschema)
    return members


def get_declared_parameters(root: Json) -> Json:
    """Return each parameter's schema by name. `root` must be valid."""
    arguments: Json = {}
    for member in expand_schema(root, root):
        for name, schema in member.get("properties", {}).items():
            arguments.setdefault(name, schema)
    return arguments


def get_parameter_defaults(root: Json) -> Json:
    schemas = get_declared_parameters(root).items()
    return {name: schema["default"] for name, schema in schemas if isinstance(schema, dict) and "default" in schema}
