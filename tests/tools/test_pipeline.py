import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.tools import pipeline
from chat.tools.definition import Status, ValidatedCall
from tests.tools.support import build_object_schema, build_tool, validate_call

WEATHER = build_object_schema(city={"type": "string"}, days={"type": "integer", "maximum": 7}) | {"required": ["city"]}
# Backtracks exponentially on a run of "a" that ends in anything else.
BACKTRACKING_PATTERN = "^(a|a)+$"
BACKTRACKING_INPUT = "a" * 60 + "!"


def get_error_message(outcome):
    return json.loads(outcome.result)["error"]


def test_unknown_tool_error_lists_the_closest_names_first():
    available_tools = {name: build_tool(name=name) for name in ("search", "get_weather")}
    outcome = pipeline.validate_call("get_wether\ud800", "{}", available_tools)
    assert outcome.status == Status.UNKNOWN_TOOL
    assert "get_wether" in get_error_message(outcome) and "get_weather, search" in get_error_message(outcome)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"city": "Om', "cut off"),
        ('["Omsk"]', "not an object"),
        ('"{}"', "not an object"),
        ('{"days": NaN}', "finite"),
        ('{"days": 1e999}', "finite"),
        ('{"city": "\\ud83d"}', "surrogate"),
        pytest.param('{"days": ' + "9" * 5000 + "}", "digits", id="long number"),
        pytest.param('{"a":' * 100 + "1" + "}" * 100, "nested", id="deep"),
        pytest.param("[" * 100_000, "nested", id="endless"),
    ],
)
def test_invalid_json_error_states_the_cause(arguments, expected):
    outcome = validate_call(build_tool(parameters=WEATHER), arguments)
    assert outcome.status == Status.INVALID_JSON and expected in get_error_message(outcome)


def test_blank_arguments_are_empty_unless_the_reply_was_truncated():
    available_tools = {"tool": build_tool()}
    assert pipeline.validate_call("tool", " ", available_tools).arguments == {}
    assert pipeline.validate_call("tool", "{}", available_tools, is_truncated=True).arguments == {}
    for arguments in ("", '{"text": "Dear Ma'):
        assert "token limit" in get_error_message(
            pipeline.validate_call("tool", arguments, available_tools, is_truncated=True)
        )


def test_every_mismatch_is_named_without_repeating_long_values():
    outcome = validate_call(build_tool(parameters=WEATHER), {"days": "x" * 9000})
    assert outcome.status == Status.SCHEMA_MISMATCH and set(outcome.bad_arguments) == {"city", "days"}
    assert (
        "days: 'xxx" in get_error_message(outcome)
        and "'city' is a required" in get_error_message(outcome)
        and len(outcome.result) < 400
    )


def test_closed_schema_rejects_undeclared_arguments():
    assert validate_call(
        build_tool(parameters=build_object_schema("a") | {"additionalProperties": False}), {"b": 1}
    ).bad_arguments == ("b",)


def test_declared_draft_is_used():
    limit = {"type": "number", "maximum": 5, "exclusiveMaximum": True}
    tool = build_tool(parameters=build_object_schema(n=limit) | {"$schema": "http://json-schema.org/draft-04/schema#"})
    assert (
        isinstance(validate_call(tool, {"n": 4}), ValidatedCall)
        and validate_call(tool, {"n": 5}).status == Status.SCHEMA_MISMATCH
    )


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (build_object_schema(a={"pattern": BACKTRACKING_PATTERN}), {"a": BACKTRACKING_INPUT}),
        (build_object_schema() | {"patternProperties": {BACKTRACKING_PATTERN: {}}}, {BACKTRACKING_INPUT: 1}),
        (
            build_object_schema() | {"additionalProperties": False, "patternProperties": {BACKTRACKING_PATTERN: {}}},
            {BACKTRACKING_INPUT: 1},
        ),
        (
            build_object_schema() | {"propertyNames": {"pattern": BACKTRACKING_PATTERN}, "additionalProperties": True},
            {BACKTRACKING_INPUT: 1},
        ),
        (
            build_object_schema(
                a={"$schema": "http://json-schema.org/draft-07/schema#", "pattern": BACKTRACKING_PATTERN}
            ),
            {"a": BACKTRACKING_INPUT},
        ),
        (build_object_schema(a={"allOf": [{"$ref": "#"}, {"$ref": "#"}]}), '{"a":' * 50 + "{}" + "}" * 50),
    ],
)
def test_expensive_validation_times_out(schema, arguments):
    assert "too much work" in get_error_message(validate_call(build_tool(parameters=schema), arguments))


def test_unique_items_handles_large_arrays_and_distinguishes_true_from_1():
    tool = build_tool(
        parameters=build_object_schema(a={"uniqueItems": True}), config={"method": "POST", "url": "http://api.test"}
    )
    assert isinstance(validate_call(tool, {"a": [1, True, *({"n": n} for n in range(20_000))]}), ValidatedCall)
    assert "repeated" in get_error_message(validate_call(tool, {"a": [{"n": 1}, {"n": 1.0}]}))


@given(st.text(st.characters() | st.sampled_from('{}[]":,\\\ud800\0')))
def test_any_text_gets_a_result_that_can_be_stored(text):
    tool = build_tool(parameters=WEATHER | {"additionalProperties": False})
    for arguments in (text, json.dumps({text: text})):
        outcome = validate_call(tool, arguments)
        assert get_error_message(outcome) and b"\0" not in outcome.result.encode()
