"""Python parses tens of thousands of levels, so every reader of untrusted JSON relies on one limit."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.core import strict_json
from chat.core.limits import limits
from tooladmin.templatetags.review import MAX_PANE_CHARACTERS, indent_json
from tooladmin.tools.importers import document_parser
from tooladmin.tools.importers.preview import DocumentError


def build_nested_array(depth, content=""):
    return "[" * depth + content + "]" * depth


@given(st.lists(st.sampled_from(["array", "object"]), min_size=140, max_size=160), st.booleans())
def test_the_limit_counts_levels_and_ignores_brackets_in_strings(containers, strict):
    value = "[{" * 100
    for container in containers:
        value = [value] if container == "array" else {"]}": value}
    if len(containers) <= limits.json_depth:
        assert strict_json.loads(json.dumps(value), strict=strict) == value
    else:
        with pytest.raises(strict_json.DepthError, match="more than 150 levels"):
            strict_json.loads(json.dumps(value), strict=strict)


@pytest.mark.parametrize("depth", [151, 10_000, 500_000])
def test_api_rejects_too_deep_body(create_api_client, owner, depth):
    response = create_api_client(owner).post(
        "/api/conversations/", build_nested_array(depth), content_type="application/json"
    )
    assert (response.status_code, response.json()["detail"]) == (400, "The JSON is nested too deeply.")


def test_yaml_aliases_count_towards_the_depth():
    document = f"a: &a {build_nested_array(100)}\nb: {build_nested_array(100, '*a')}"
    with pytest.raises(DocumentError, match="more than 150 levels"):
        document_parser.parse_document(document)


def test_the_log_shows_deep_json_as_text():
    text = build_nested_array(10_000)
    assert indent_json(text) == text


def test_the_log_stops_indenting_where_the_pane_ends():
    text = build_nested_array(limits.json_depth, ",".join("0" * 100_000))
    assert MAX_PANE_CHARACTERS < len(indent_json(text)) < MAX_PANE_CHARACTERS + 1000
