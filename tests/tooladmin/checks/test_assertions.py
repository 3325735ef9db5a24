import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooladmin.checks.assertions import Expectation, evaluate_replies, is_json_superset

TOOL = Expectation("tool", "weather", {"city": "Omsk"}, "")
NO_CALL = Expectation("no_call", "", {}, "")
TEXT = Expectation("text", "", {}, "heavy  SNOW")

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


def build_call(arguments='{"city": "Omsk", "days": 2}', name="weather", status="ready"):
    return {"name": name, "arguments": arguments, "status": status}


@pytest.mark.parametrize(
    ("expected", "text", "calls", "outcome"),
    [
        (TOOL, "", [build_call()], ("passed", "", "")),
        (TOOL, "", [build_call('{"city": "Tomsk"}'), build_call()], ("passed", "", "")),
        (TOOL, "", [build_call('{"city": "omsk"}')], ("failed", "other_arguments", "city")),
        (TOOL, "", [build_call(status="schema_mismatch")], ("failed", "invalid_call", "")),
        (TOOL, "", [build_call(name="search")], None),
        (TOOL, "Snow.", [], ("failed", "not_called", "")),
        (NO_CALL, "Snow.", [], ("passed", "", "")),
        (NO_CALL, " ", [], ("failed", "no_answer", "")),
        (NO_CALL, "", [build_call(name="made_up", status="unknown_tool")], ("failed", "called", "made_up")),
        (TEXT, "Heavy\nsnow today.", [], ("passed", "", "")),
        (TEXT, "Light snow.", [], ("failed", "text_missing", "")),
        (TEXT, "", [build_call()], None),
    ],
)
def test_evaluate_replies_returns_the_expected_verdict(expected, text, calls, outcome):
    result = evaluate_replies(expected, [{"text": text, "calls": calls}], is_last=not calls)
    assert (result and (result.verdict, result.reason, result.detail)) == outcome


def test_values_are_compared_as_json():
    assert is_json_superset({"a": {"b": 1.0, "c": 2}}, {"a": {"b": 1}})
    assert not any(
        is_json_superset(*pair) for pair in [(1, True), ("1", 1), ([1, 2], [1]), ({}, {"a": None}), ([], {})]
    )


@given(json_values, json_values)
def test_a_superset_differs_only_by_extra_members(value, other):
    assert is_json_superset({"a": value, "b": other}, {"a": value})
    assert not is_json_superset({"a": value}, {"a": value, "b": other})
    assert value == other or not (is_json_superset(value, other) and is_json_superset(other, value))
