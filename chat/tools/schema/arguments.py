"""Validates a model's arguments against a valid schema, in bounded time."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from jsonschema import Draft7Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from chat.core import strict_json
from chat.core.field_errors import format_path
from chat.llm.parts import Json
from chat.llm.schemas import SERVER_DEFAULT, get_property_aliases
from chat.tools.schema import patterns, traversal

VALIDATION_TIMEOUT_SECONDS = 0.5
MAX_MISMATCHES = 10
MAX_QUOTED_CHARACTERS = 80
NO_SUCH_PARAMETER = "no such parameter"
MAX_MESSAGE_CHARACTERS = 1000

type KeywordValidator = Callable[[Any, Any, Any, Json], Any]

_deadline: ContextVar[float] = ContextVar("deadline")


@dataclass(frozen=True, slots=True)
class Mismatch:
    arguments: tuple[str, ...]
    message: str


class ArgumentValidator:
    def __init__(self, schema: Json) -> None:
        schema_copy = strict_json.load_trusted(strict_json.dumps(schema))
        for _, _, node in traversal.iter_subschemas(schema_copy):
            # `$schema` would restore jsonschema's unbounded keywords, and an id would change the target of "#".
            for keyword in ("$schema", "$id", "id"):
                node.pop(keyword, None)
            if node.get("nullable") is True and isinstance(node.get("type"), str):  # as it is declared to models
                node["type"] = [node["type"], "null"]
        self._schema = schema_copy
        self._validator = _build_bounded_validator(traversal.get_validator_class(schema))(
            schema_copy, registry=Registry()
        )
        self._names_by_alias = {alias: name for name, alias in get_property_aliases(schema).items()}

    def prepare_arguments(self, arguments: Json, *, declared_only: bool) -> tuple[Json, list[Mismatch]]:
        """Return the arguments to send, and the mismatches that forbid sending them.

        With `declared_only`, undeclared top-level arguments are rejected even under `additionalProperties`.
        Raise `TimeoutError` if validation takes more than `VALIDATION_TIMEOUT_SECONDS` of CPU time.
        """
        _deadline.set(time.thread_time() + VALIDATION_TIMEOUT_SECONDS)
        normalizer = Normalizer(self._schema, self._accepts_null, _matches_pattern, _check_deadline)
        prepared_arguments = normalizer.normalize_value(self._resolve_aliases(arguments), [AppliedSchema(self._schema)])
        if declared_only:
            names = list(traversal.get_declared_parameters(self._schema))
            normalizer.undeclared += [
                UndeclaredProperty((name,), names) for name in prepared_arguments if name not in names
            ]
        undeclared = [_describe_undeclared(entry) for entry in normalizer.undeclared[:MAX_MISMATCHES]]
        return prepared_arguments, undeclared + self._apply_defaults(prepared_arguments, normalizer.defaults)

    def _resolve_aliases(self, arguments: Json) -> Json:
        """An alias given beside its own name stays, and is reported as undeclared."""
        names = {alias: name for alias, name in self._names_by_alias.items() if name not in arguments}
        return {names.get(name, name): value for name, value in arguments.items()}

    def _apply_defaults(self, arguments: Json, defaults: list[MissingDefault]) -> list[Mismatch]:
        """Add `defaults` in place, except one that would itself cause a mismatch, and return the mismatches."""
        for parent, name, value in defaults:
            parent[name] = deepcopy(value)
        mismatches = self.find_mismatches(arguments)
        for parent, name, _ in defaults:
            if not mismatches:
                break
            value = parent.pop(name)
            if set(remaining := self.find_mismatches(arguments)) < set(mismatches):
                mismatches = remaining
            else:
                parent[name] = value
        return mismatches

    def find_mismatches(self, arguments: Json) -> list[Mismatch]:
        """Validate within the timeout that `prepare_arguments` started."""
        return [_build_mismatch(error) for error in islice(self._validator.iter_errors(arguments), MAX_MISMATCHES)]

    def _accepts_null(self, schema: Any) -> bool:
        return next(self._validator.descend(None, schema), None) is None


def _describe_undeclared(undeclared: UndeclaredProperty) -> Mismatch:
    message = f"{format_path(undeclared.path)[:200]}: {_format_undeclared(undeclared.declared_names)}"
    return Mismatch((str(undeclared.path[0]),), message)


def _format_undeclared(declared_names: Iterable[str]) -> str:
    return f"{NO_SUCH_PARAMETER} (declared: {', '.join(declared_names)[:MAX_MESSAGE_CHARACTERS] or 'none'})"


def _build_mismatch(error: ValidationError) -> Mismatch:
    error = best_match([error])
    message, instance_repr = error.message, repr(error.instance)
    if len(instance_repr) > MAX_QUOTED_CHARACTERS:
        message = message.replace(instance_repr, instance_repr[:MAX_QUOTED_CHARACTERS] + "…")
    if error.context:
        message += " (" + "; ".join(_build_mismatch(branch).message for branch in error.context[:4]) + ")"
    path = list(error.absolute_path)
    if path:
        return Mismatch((str(path[0]),), f"{format_path(path)}: {message[:MAX_MESSAGE_CHARACTERS]}")
    required: Any = error.validator_value if error.validator == "required" else ()
    instance: Any = error.instance
    return Mismatch(tuple(name for name in required if name not in instance), message[:MAX_MESSAGE_CHARACTERS])


@cache
def _build_bounded_validator(validator_class: Any) -> Any:
    keywords = validator_class.VALIDATORS | {
        "pattern": _validate_pattern,
        "patternProperties": _validate_pattern_properties,
        "additionalProperties": _validate_additional_properties,
        "uniqueItems": _validate_unique_items,
        "multipleOf": _validate_multiple_of,
        # Later drafts split this keyword in two, but a schema without $schema may be written for an earlier one.
        "dependencies": Draft7Validator.VALIDATORS["dependencies"],
    }
    return validators.extend(
        validator_class, {name: _add_deadline_check(keyword) for name, keyword in keywords.items()}
    )


def _add_deadline_check(keyword: KeywordValidator) -> KeywordValidator:
    """Nested alternatives can take exponential time without any pattern."""

    def validate_before_deadline(validator: Any, value: Any, instance: Any, schema: Json) -> Any:
        _check_deadline()
        return keyword(validator, value, instance, schema)

    return validate_before_deadline


def _check_deadline() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError


def _matches_pattern(pattern: str, text: str) -> bool:
    _check_deadline()
    return patterns.matches_pattern(pattern, text)


def _validate_pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matches_pattern(pattern, instance):
        yield ValidationError(f"{instance!r} does not match the pattern {pattern}")


def _validate_pattern_properties(
    validator: Any, schemas: Json, instance: Any, schema: Json
) -> Iterator[ValidationError]:
    for name in instance if isinstance(instance, dict) else ():
        for pattern, subschema in schemas.items():
            if _matches_pattern(pattern, name):
                yield from validator.descend(instance[name], subschema, path=name, schema_path=pattern)


def _validate_additional_properties(
    validator: Any, additional_schema: Any, instance: Any, schema: Json
) -> Iterator[ValidationError]:
    properties = schema.get("properties", {})
    for name in instance if isinstance(instance, dict) else ():
        if name in properties or any(
            _matches_pattern(pattern, name) for pattern in schema.get("patternProperties", ())
        ):
            continue
        if additional_schema is False:
            yield ValidationError(_format_undeclared(properties), path=[name])
        else:
            yield from validator.descend(instance[name], additional_schema, path=name)


def _validate_multiple_of(validator: Any, step: float, instance: Any, schema: Json) -> Iterator[ValidationError]:
    """Compare decimal values: in binary floating point, 19.99 is not a multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(repr(instance)) % Fraction(repr(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")


def _validate_unique_items(validator: Any, unique: bool, instance: Any, schema: Json) -> Iterator[ValidationError]:
    """Compare hashes, because jsonschema's implementation takes quadratic time for objects."""
    if unique and isinstance(instance, list) and len({_to_hashable(item) for item in instance}) < len(instance):
        yield ValidationError(f"{instance!r} has repeated items")


def _to_hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _to_hashable(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(_to_hashable(item) for item in value)
    return (bool, value) if isinstance(value, bool) else value  # in JSON, true is not 1


MAX_EXACT_INTEGER = 2**53
EXTRA_PROPERTY_KEYWORDS = ("additionalProperties", "unevaluatedProperties")


class AppliedSchema(NamedTuple):
    schema: Any
    is_conditional: bool = False  # reached through anyOf, oneOf, then, else or a dependency


class UndeclaredProperty(NamedTuple):
    path: traversal.Path
    declared_names: list[str]


class MissingDefault(NamedTuple):
    parent: Json
    name: str
    value: Any


@dataclass
class Normalizer:
    """Normalizes one call's arguments, and collects what is undeclared or has a default to send."""

    root: Json
    accepts_null: Callable[[Any], bool]
    matches_pattern: Callable[[str, str], bool]
    check_timeout: Callable[[], None]
    undeclared: list[UndeclaredProperty] = field(default_factory=list)
    defaults: list[MissingDefault] = field(default_factory=list)

    def normalize_value(self, value: Any, schemas: list[AppliedSchema], path: traversal.Path = ()) -> Any:
        is_whole_float = isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_INTEGER
        if not schemas or not (is_whole_float or isinstance(value, dict | list)):
            return value
        self.check_timeout()
        members = self._expand_schemas(schemas)
        if isinstance(value, dict):
            return self._normalize_object(value, members, path)
        if isinstance(value, list):
            return [
                self.normalize_value(item, _get_item_schemas(members, index), (*path, index))
                for index, item in enumerate(value)
            ]
        return int(value) if any(_expects_integer(member.schema) for member in members) else value

    def _expand_schemas(self, schemas: list[AppliedSchema]) -> list[AppliedSchema]:
        """Return `schemas` and every schema that describes the same value, except under `not` and `if`."""
        members = [
            AppliedSchema({} if schema is True else schema, is_branch)
            for schema, is_branch in schemas
            if schema is not False
        ]
        visited = {(id(schema), is_conditional) for schema, is_conditional in members}
        for schema, is_conditional in members:
            related_schemas = [
                (traversal.resolve_reference(schema[key], self.root), is_conditional)
                for key in traversal.REFERENCE_KEYWORDS
                if key in schema
            ]
            related_schemas += [
                (child, is_conditional or steps[0] != "allOf")
                for steps, child in traversal.iter_children(schema, traversal.IN_PLACE_APPLICATORS - {"not", "if"})
            ]
            for child, is_branch in related_schemas:
                if isinstance(child, dict) and (id(child), is_branch) not in visited:
                    visited.add((id(child), is_branch))
                    members.append(AppliedSchema(child, is_branch))
        return members

    def _normalize_object(self, value: Json, members: list[AppliedSchema], path: traversal.Path) -> Json:
        is_free_form = bool(path) and self._allows_any_property(members)
        normalized = {}
        for name, member_value in value.items():
            schemas = self._get_property_schemas(members, name)
            if not schemas and not is_free_form:
                if member_value is not None:
                    names = (declared for schema, _ in members for declared in schema.get("properties", ()))
                    self.undeclared.append(UndeclaredProperty((*path, name), list(dict.fromkeys(names))))
                    self.check_timeout()
            elif member_value is not None or self._allows_null(schemas):
                normalized[name] = self.normalize_value(member_value, schemas, (*path, name))
        self._collect_defaults(normalized, members)
        return normalized

    def _allows_any_property(self, members: list[AppliedSchema]) -> bool:
        """Whether an object, or one of its alternatives, is described without naming any property."""
        members_with_properties = [member for member in members if _declares_properties(member.schema)]
        if not members_with_properties or not all(member.is_conditional for member in members_with_properties):
            return not members_with_properties
        branches = (child for schema, _ in members for _, child in traversal.iter_children(schema, {"anyOf", "oneOf"}))
        return any(
            all(_is_free_form_object(schema) for schema in traversal.expand_schema(branch, self.root))
            for branch in branches
        )

    def _get_property_schemas(self, members: list[AppliedSchema], name: str) -> list[AppliedSchema]:
        declared, additional = [], []
        for schema, is_conditional in members:
            patterns = schema.get("patternProperties", {}).items()
            matching = [subschema for pattern, subschema in patterns if self.matches_pattern(pattern, name)]
            if name in schema.get("properties", ()):
                matching.append(schema["properties"][name])
            declared += [AppliedSchema(subschema, is_conditional) for subschema in matching]
            if not matching:
                extra_schemas = (schema.get(keyword, False) for keyword in EXTRA_PROPERTY_KEYWORDS)
                additional += [
                    AppliedSchema(subschema, is_conditional) for subschema in extra_schemas if subschema is not False
                ]
        return declared or additional

    def _allows_null(self, schemas: list[AppliedSchema]) -> bool:
        alternatives = [self.accepts_null(schema) for schema, is_conditional in schemas if is_conditional]
        mandatory_results = (self.accepts_null(schema) for schema, is_conditional in schemas if not is_conditional)
        return all(mandatory_results) and any(alternatives or [True])

    def _collect_defaults(self, parent: Json, members: list[AppliedSchema]) -> None:
        visited = set(parent)
        for schema, is_conditional in members:
            for name, subschema in () if is_conditional else schema.get("properties", {}).items():
                if name in visited:
                    continue
                applied_schemas = self._expand_schemas([AppliedSchema(subschema)])
                default_schema = next(
                    (node for node, is_branch in applied_schemas if "default" in node and not is_branch), None
                )
                if default_schema and default_schema["default"] is not None and not default_schema.get(SERVER_DEFAULT):
                    visited.add(name)
                    self.defaults.append(MissingDefault(parent, name, default_schema["default"]))


def _get_item_schemas(members: list[AppliedSchema], index: int) -> list[AppliedSchema]:
    schemas = []
    for schema, is_conditional in members:
        prefix, rest_schema = schema.get("prefixItems", ()), schema.get("items", schema.get("unevaluatedItems"))
        if isinstance(rest_schema, list):  # a tuple before draft 2020-12
            prefix, rest_schema = rest_schema, schema.get("additionalItems")
        if (item_schema := prefix[index] if index < len(prefix) else rest_schema) is not None:
            schemas.append(AppliedSchema(item_schema, is_conditional))
    return schemas


def _expects_integer(schema: Json) -> bool:
    choices = schema.get("enum", [schema.get("const")])
    return "integer" in schema.get("type", ()) or any(type(choice) is int for choice in choices)


def _declares_properties(schema: Json) -> bool:
    return bool(schema.get("properties") or schema.get("patternProperties"))


def _is_free_form_object(schema: Json) -> bool:
    is_scalar_choice = schema.keys() & {"enum", "const"}
    return "object" in schema.get("type", "object") and not is_scalar_choice and not _declares_properties(schema)
