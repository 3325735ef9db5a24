from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.tools.definition import DefinitionError, Outcome, ValidatedCall
from chat.tools.kinds import KINDS
from chat.tools.schema import traversal
from chat.tools.validation import get_definition_warnings, get_secret_origin
from tests.tools.support import build_object_schema, build_tool, get_definition_errors, validate_call

GET = {"method": "GET", "url": "http://api.test/"}


def build_nested_schema(depth):
    return build_object_schema(a=build_nested_schema(depth - 1)) if depth > 1 else build_object_schema()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("name", name) for name in ("get weather", "w" * 65, "", "погода", "a\n", 5)],
        *[("timeout_seconds", seconds) for seconds in (0, True, "5", float("nan"), 1e9)],
        ("description", None),
        ("kind", ["http"]),
        ("config", "GET /"),
        ("read_only", "yes"),
    ],
)
def test_error_names_the_invalid_field(field, value):
    assert list(get_definition_errors(**{field: value})) == [field]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "array"}, '"type": "object"'),
        (build_object_schema(city={"type": "text"}), 'properties.city.type: "text" is not a type'),
        (build_object_schema(city="string"), "properties.city: "),
        (build_object_schema(a={"anyOf": [{}, {"minimum": "1"}]}), "properties.a.anyOf[1].minimum: "),
        (build_object_schema(a={"description": 5}), "properties.a.description: "),
        (build_object_schema(a={"pattern": "("}), "properties.a.pattern: Not a usable"),
        (build_object_schema(a={"pattern": "((a{1000}){1000}){1000}"}), "repeat counts"),
        (build_object_schema() | {"patternProperties": {"[": {}}}, "patternProperties: Not a usable"),
        (
            build_object_schema() | {"patternProperties": {"a": {}}, "unevaluatedProperties": False},
            "unevaluatedProperties: ",
        ),
        (build_object_schema() | {"required": ["city"]}, "required: “city”"),
        (build_object_schema(a=build_object_schema("b") | {"required": ["c"]}), "properties.a.required: “c”"),
        (build_object_schema(a={"$ref": "http://api.test/a.json"}), "properties.a.$ref: Remote"),
        (build_object_schema(a={"$ref": "#/$defs/Missing"}), "no schema at #/$defs/Missing"),
        (
            build_object_schema(a={"allOf": [{"$ref": "#/properties/a"}]}),
            "properties.a.allOf[0].$ref: This reference leads back",
        ),
        (build_object_schema() | {"$schema": "http://api.test/mine"}, "$schema: "),
        (build_object_schema(a={"default": float("inf")}), "JSON cannot express"),
        (build_object_schema(a={"description": "x" * 300_000}), "256 KB"),
        (build_nested_schema(33), "32 levels"),
        (build_nested_schema(400), "32 levels"),
    ],
)
def test_invalid_schema_is_rejected_with_the_error_path(schema, message):
    assert message in get_definition_errors(parameters=schema)["parameters"]


@pytest.mark.parametrize(
    "schema",
    [
        build_nested_schema(32),
        build_object_schema(children={"type": "array", "items": {"$ref": "#"}}),
        build_object_schema("a", "b") | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        build_object_schema("$ref", "pattern", "required", a={"const": {"$ref": "http://api.test"}}),
        build_object_schema(a={"$ref": "#x"}, b={"$ref": "#/$defs/a~1b"}) | {"$defs": {"a/b": {"$anchor": "x"}}},
        build_object_schema(a={"type": ["array", "null"], "nullable": True, "pattern": r"^(?<word>\p{L}{1,5000})$"}),
    ],
)
def test_valid_schema_is_unchanged(schema):
    assert build_tool(parameters=schema).parameters == schema


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"url": "http://{city}/"}, "url: A placeholder cannot stand in the host"),
        ({"url": "http://api.test{city}"}, "in the host"),
        ({"url": "http://api.test/{other}"}, "placeholder {other}"),
        ({"url": "http://api.test/{city"}, "brace"),
        ({"url": "file:///weather.json"}, "http://"),
        ({"url": "http://api.test:port/"}, "not a valid address"),
        ({"url": "http://api test/"}, "not a valid address"),
        ({"url": "http://169.254.1.1/"}, "Link-local"),
        ({"url": "http://me:pass@api.test/"}, "Use a secret"),
        ({"method": "FETCH"}, "method: Must be one of"),
        ({"header": {}}, "header: Unknown field"),
        ({"arguments": {"city": {"place": "cookie"}}}, "arguments.city.place: "),
        ({"arguments": {"town": {"place": "query"}}}, "arguments.town: There is no such"),
        ({"arguments": {"city": {"place": "path"}}}, "lacks the placeholder {city}"),
        ({"arguments": {"city": {"place": "header", "name": "Host"}}}, "cannot set a header"),
        ({"filled": [{"place": "query", "name": "a"}]}, "filled[0]: Give either"),
        ({"filled": [{"place": "header", "name": "A", "value": "a\nB: c"}]}, "line break"),
        ({"body": "text"}, "body: "),
        ({"auth": {"type": "bearer"}}, "secret: "),
        ({"auth": {"type": "oauth", "client_id": "a"}, "secret": "key"}, "auth.token_url: "),
        ({"select": "a[["}, "select: "),
    ],
)
def test_invalid_http_config_is_rejected_with_the_error_path(config, message):
    assert message in get_definition_errors(parameters=build_object_schema("city"), config=GET | config)["config"]


@pytest.mark.parametrize(
    ("method", "flags", "expected"),
    [
        ("get", {}, (True, False)),
        ("POST", {}, (False, True)),
        ("POST", {"read_only": True}, (True, False)),
        ("POST", {"needs_approval": False}, (False, False)),
        ("GET", {"read_only": False}, (False, True)),
    ],
)
def test_write_tool_needs_approval_by_default(method, flags, expected):
    tool = build_tool(config=GET | {"method": method}, **flags)
    assert (tool.read_only, tool.needs_approval) == expected


def test_oauth_secret_is_bound_to_both_servers():
    oauth = {"type": "oauth", "token_url": "https://id.test/token", "client_id": "a"}
    assert get_secret_origin(build_tool()) == "http://api.test:80"
    assert (
        get_secret_origin(build_tool(config=GET | {"auth": oauth, "secret": "key"}))
        == "https://id.test:443 http://api.test:80"
    )


def test_warnings_name_missing_descriptions():
    warnings = get_definition_warnings(
        build_tool(description=" ", parameters=build_object_schema("city", days={"description": "How many."}))
    )
    assert len(warnings) == 2 and "city" in warnings[1] and "days" not in warnings[1]
    assert get_definition_warnings(build_tool()) == []


def build_json_strategy(*words):
    text = st.sampled_from(words) | st.text(max_size=4)
    return st.recursive(
        st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | text,
        lambda child_strategy: st.lists(child_strategy, max_size=3) | st.dictionaries(text, child_strategy, max_size=3),
        max_leaves=8,
    )


KEYWORDS = (
    *sorted(traversal.SUBSCHEMA_KEYWORDS),
    *traversal.REFERENCE_KEYWORDS,
    "required",
    "pattern",
    "type",
    "enum",
    "#",
    "#/properties/a",
    "a",
)


@settings(max_examples=300)
@given(build_json_strategy(*KEYWORDS), build_json_strategy("a"), st.sampled_from(sorted(traversal.DRAFTS)))
def test_any_schema_is_rejected_or_usable(fragment, value, draft):
    with suppress(DefinitionError):
        tool = build_tool(parameters=build_object_schema(a=fragment) | {"$schema": f"https://{draft}"})
        assert isinstance(validate_call(tool, {"a": value}), ValidatedCall | Outcome)


@settings(max_examples=300)
@given(st.data(), st.sampled_from(list(KINDS)))
def test_any_config_is_rejected_or_usable(data, kind):
    values = build_json_strategy(
        "place", "name", "type", "value", "a", "path", "header", "oauth", "http://[", "sqlite:///"
    )
    valid_config = {"http": GET, "sql": {"database": "sqlite:////a.db", "query": "SELECT 1"}}.get(kind, {})
    fields = st.sampled_from(list(KINDS[kind].config_type.__annotations__))
    config = valid_config | data.draw(st.dictionaries(fields, values, max_size=2))
    with suppress(DefinitionError):
        tool = build_tool(kind, build_object_schema("a", "url"), config=config)
        assert isinstance(validate_call(tool, {"a": "b"}), ValidatedCall | Outcome)


def test_pattern_with_large_repeat_count_is_rejected():
    assert (
        "repeat counts"
        in get_definition_errors(parameters=build_object_schema(a={"pattern": "a{40000}"}))["parameters"]
    )
    assert build_tool(
        parameters=build_object_schema(a={"pattern": "|".join(map(str, range(2000)))}, b={"pattern": "^.{0,65535}$"})
    )


def test_body_auth_is_rejected_for_a_text_body():
    config = {"method": "POST", "url": "http://api.test/", "body": "text", "arguments": {"a": {"place": "whole_body"}}}
    auth_config = {"auth": {"type": "body", "name": "key"}, "secret": "key"}
    assert (
        "auth.type" in get_definition_errors(parameters=build_object_schema("a"), config=config | auth_config)["config"]
    )


def test_absolute_path_is_normalized_to_an_sqlite_url():
    assert (
        build_tool("sql", config={"database": "/srv/a.db", "query": "SELECT 1"}).config["database"]
        == "sqlite:////srv/a.db"
    )
