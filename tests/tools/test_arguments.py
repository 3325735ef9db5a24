"""Validation and normalization of a model's arguments."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.llm.dialect import Dialect
from chat.llm.schemas import simplify_schema
from chat.tools import pipeline
from chat.tools.definition import Status, ValidatedCall
from chat.tools.schema import patterns
from chat.tools.schema.defaults import mark_server_defaults
from tests.tools.support import build_object_schema, build_tool, get_definition_errors, validate_call

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ADDRESS = build_object_schema(city=STRING, floor=INTEGER)
POST = {"method": "POST", "url": "http://api.test/"}


def validate_arguments(schema, arguments, /, **config):
    return validate_call(build_tool(parameters=schema, config=POST | config), arguments)


def get_sent_json(schema, arguments, /, **config):
    """Return JSON text, in which 30 and 30.0 differ."""
    validated_call = validate_arguments(schema, arguments, **config)
    assert isinstance(validated_call, ValidatedCall), validated_call.result
    assert json.dumps(validate_arguments(schema, validated_call.arguments, **config).arguments) == json.dumps(
        validated_call.arguments
    )
    return json.dumps(validated_call.arguments)


@pytest.mark.parametrize(
    ("schema", "arguments", "expected"),
    [
        (
            build_object_schema("table"),
            {"table": "orders", "dry_run": True},
            "dry_run: no such parameter (declared: table)",
        ),
        (build_object_schema(), {"a": 1}, "a: no such parameter (declared: none)"),
        (
            build_object_schema(to=ADDRESS),
            {"to": {"town": "Omsk"}},
            "to.town: no such parameter (declared: city, floor)",
        ),
        (build_object_schema(to={"items": ADDRESS}), {"to": [{}, {"town": 1}]}, "to[1].town: no such"),
        (build_object_schema(to={"prefixItems": [STRING, ADDRESS]}), {"to": ["a", {"town": 1}]}, "to[1].town: no such"),
        (build_object_schema(to={"anyOf": [ADDRESS, {"type": "null"}]}), {"to": {"town": 1}}, "to.town: no such"),
        (
            build_object_schema(to={"additionalProperties": ADDRESS}),
            {"to": {"home": {"town": 1}}},
            "to.home.town: no such",
        ),
        (
            build_object_schema(to={"$ref": "#/$defs/A"}) | {"$defs": {"A": ADDRESS}},
            {"to": {"town": 1}},
            "to.town: no such",
        ),
        (
            build_object_schema("a") | {"not": build_object_schema(b={"const": 1}) | {"required": ["b"]}},
            {"b": 2},
            "b: no such",
        ),
    ],
)
def test_undeclared_argument_is_rejected_by_name(schema, arguments, expected):
    outcome = validate_arguments(schema, arguments)
    assert outcome.status == Status.SCHEMA_MISMATCH and expected in outcome.result


@pytest.mark.parametrize(
    "schema",
    [
        build_object_schema("to"),
        build_object_schema(to={"type": "object"}),
        build_object_schema(to=ADDRESS | {"additionalProperties": True}),
        build_object_schema(to={"anyOf": [ADDRESS, {"type": "object"}]}),
        build_object_schema(to={"allOf": [ADDRESS, build_object_schema("town")]}),
        build_object_schema() | {"patternProperties": {"^t": {}}},
        build_object_schema() | {"additionalProperties": True},
    ],
)
def test_open_object_passes_any_property(schema):
    assert get_sent_json(schema, {"to": {"town": None}}) == '{"to": {"town": null}}'


def test_kind_that_cannot_forward_undeclared_arguments_rejects_them_in_an_open_schema():
    tool = build_tool(
        "python", build_object_schema() | {"additionalProperties": True}, config={"handler": "current_time"}
    )
    assert validate_call(tool, {"dry_run": True}).bad_arguments == ("dry_run",)


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (STRING, None, "{}"),
        ({"enum": ["a"]}, None, "{}"),
        ({"allOf": [STRING, {"description": "A"}]}, None, "{}"),
        (ADDRESS, {"city": None, "other": None}, '{"a": {}}'),
        ({"type": ["string", "null"]}, None, '{"a": null}'),
        (STRING | {"nullable": True}, None, '{"a": null}'),
        ({"anyOf": [STRING, {"type": "null"}]}, None, '{"a": null}'),
        (STRING | {"default": "x"}, None, '{"a": "x"}'),
        (INTEGER, 30.0, '{"a": 30}'),
        ({"enum": [1, 2]}, 2.0, '{"a": 2}'),
        ({"items": {"anyOf": [ADDRESS, STRING]}}, [{"floor": 3.0}], '{"a": [{"floor": 3}]}'),
        ({"type": "number"}, 30.0, '{"a": 30.0}'),
        ({"multipleOf": 0.01}, 19.99, '{"a": 19.99}'),
    ],
)
def test_value_is_normalized(schema, value, expected):
    assert get_sent_json(build_object_schema(a=schema), {"a": value}) == expected


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (build_object_schema(a=STRING) | {"required": ["a"]}, {"a": None}),
        (build_object_schema(a={"items": STRING}), {"a": [None]}),
        (build_object_schema(a={"multipleOf": 0.01}), {"a": 19.995}),
        (build_object_schema("card", "cvc") | {"dependencies": {"card": ["cvc"]}}, {"card": 1}),
    ],
)
def test_invalid_value_is_rejected(schema, arguments):
    assert validate_arguments(schema, arguments).status == Status.SCHEMA_MISMATCH


def test_default_is_sent_unless_the_server_applies_it():
    schema = build_object_schema(dry_run={"default": True}, to=build_object_schema(floor={"default": 1}))
    assert get_sent_json(schema, {}) == '{"dry_run": true}'
    assert get_sent_json(schema, {"dry_run": False, "to": {}}) == '{"dry_run": false, "to": {"floor": 1}}'
    assert get_sent_json(mark_server_defaults(schema), {"to": {}}) == '{"to": {}}'
    assert simplify_schema(mark_server_defaults(schema), "responses", Dialect()) == schema


def test_default_that_would_cause_a_mismatch_is_omitted():
    schema = build_object_schema(
        "name", id={"default": 1}, size=INTEGER | {"default": "big"}, dry_run={"default": True}
    )
    schema["oneOf"] = [{"required": ["id"]}, {"required": ["name"]}]
    assert get_sent_json(schema, {"name": "a"}) == '{"name": "a", "dry_run": true}'


def test_argument_that_a_server_value_replaces_is_not_shown():
    filled = [{"place": "query", "name": "owner", "caller": "email"}, {"place": "body", "name": "user", "value": 1}]
    arguments = {"user": 2, "filter": {"owner": "bob", "owner[]": "bob", "q": "a"}}
    sent = get_sent_json(
        build_object_schema("user", "filter"), arguments, filled=filled, arguments={"filter": {"place": "query"}}
    )
    assert sent == '{"filter": {"q": "a"}}'


@given(st.lists(st.text("ab_[]я ", max_size=4), unique=True, max_size=6))
def test_every_parameter_is_declared_to_messages_and_mapped_back(names):
    schema = build_object_schema(*names) | {"required": names}
    declared = simplify_schema(schema, "messages", Dialect())
    assert declared["required"] == list(declared["properties"])
    assert all(re.fullmatch("[A-Za-z0-9_.-]{1,64}", alias) for alias in declared["properties"])
    arguments = {alias: index for index, alias in enumerate(declared["properties"])}
    assert validate_arguments(schema, arguments).arguments == {name: index for index, name in enumerate(names)}


@pytest.mark.parametrize(
    ("pattern", "matching", "non_matching"),
    [
        ("^[a-z]+$", "abc", "abc\n"),
        (r"^\d+$", "42", "٤٢"),
        (r"^[\w-.]+$", "a-b.c", "é"),
        (r"^[^\S]\W$", "\ufeffé", "\x1c!"),
        ("^.$", "😀", "\r"),
        (r"\bкот\b|\bcat\b", "яcatя", "кот"),
        (r"^\u{1F600}\ud83d\ude00\cJ[^]$", "😀😀\n\n", "😀"),
        (r"^(?<quote>')?a\k<quote>$", "a", "'a"),
        (r"^[$.[]\$\p{Lu}{2}a{,2}$", "[$ЯЯa{,2}", "$$ЯЯa"),
    ],
)
def test_pattern_has_its_ecmascript_meaning(pattern, matching, non_matching):
    assert patterns.matches_pattern(pattern, matching) and not patterns.matches_pattern(pattern, non_matching)


@pytest.mark.parametrize(
    ("reference", "definition"),
    [
        ("Count", {"$id": "Count"} | INTEGER),
        ("urn:example:count", {"$id": "urn:example:count", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}),
        ("https://api.test/a/b#n", {"$id": "https://api.test/a/b", "$defs": {"x/y": {"$anchor": "n"} | INTEGER}}),
    ],
)
def test_reference_to_an_identifier_is_resolved(reference, definition):
    schema = build_object_schema(a={"$ref": reference}) | {"$defs": {"count": definition}}
    assert get_sent_json(schema, {"a": 1.0}) == '{"a": 1}'
    assert validate_arguments(schema, {"a": "one"}).status == Status.SCHEMA_MISMATCH
    declared = simplify_schema(build_tool(parameters=schema).parameters, "responses", Dialect(schema_rules="basic"))
    assert declared["properties"] == {"a": INTEGER}


def test_reference_to_an_unknown_identifier_is_rejected():
    schema = build_object_schema(a={"$ref": "Total"}) | {"$defs": {"count": {"$id": "Count"}}}
    assert "properties.a.$ref: Remote" in get_definition_errors(parameters=schema)["parameters"]


@pytest.mark.parametrize(("method", "is_warned"), [("POST", True), ("GET", False)])
def test_model_is_told_not_to_repeat_a_write_without_an_undeclared_argument(method, is_warned):
    assert (
        "do not call it again"
        in validate_arguments(build_object_schema("table"), {"dry_run": True}, method=method).result
    ) == is_warned


def test_required_argument_that_a_server_value_replaces_is_not_shown_and_can_be_restored():
    schema = build_object_schema("user", "text", dry_run={"default": True}) | {"required": ["user", "text"]}
    tool = build_tool(parameters=schema, config=POST | {"filled": [{"place": "body", "name": "user", "caller": "id"}]})
    validated_call = validate_call(tool, raw_arguments := '{"user": 2, "text": "a"}')
    stored_arguments = pipeline.format_arguments(validated_call, raw_arguments)
    assert stored_arguments == '{"text": "a", "dry_run": true}'
    assert pipeline.restore_call(tool, stored_arguments) == validated_call


@pytest.mark.parametrize("number", ["12345678901234567.89", "9007199254740993.0", "1.000000000000000001"])
def test_number_that_would_be_rounded_is_rejected(number):
    outcome = validate_call(build_tool(parameters=build_object_schema("amount")), f'{{"amount": {number}}}')
    assert outcome.status == Status.INVALID_JSON and number in outcome.result


@pytest.mark.parametrize("number", ["0.30000000000000004", "19.99", "123456789012345678901234567890"])
def test_exact_number_is_sent_unchanged(number):
    assert get_sent_json(build_object_schema("amount"), f'{{"amount": {number}}}') == f'{{"amount": {number}}}'
