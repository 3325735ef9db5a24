import json

import pytest
from django.template.loader import render_to_string
from hypothesis import given
from hypothesis import strategies as st

from chat.models import ToolCall
from chat.tools.kinds.mcp.result import format_result
from chat.web.pages.calls import CallCard, Table, extract_table, format_preview, render_details

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["<script>", "\ud83d", ""])
KEYS = st.sampled_from(["columns", "rows", "truncated", "<script>"])
VALUES = st.recursive(SCALARS, lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"city": "Lisbon", "days": 3, "note": null}', "Lisbon, 3"),
        ('{"filter": {"ids": [0, 2], "open": false}}', "0, 2, false"),
        ('{"city": "Lis', '{"city": "Lis'),
        ('{"product_id": 4}', "product_id: 4"),
        ("{}", ""),
    ],
)
def test_preview_joins_argument_values(arguments, expected):
    assert format_preview(arguments) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"columns": ["a"], "rows": [[1], [None]], "truncated": True}, Table(["a"], [["1"], ["null"]], True)),
        ({"total": 2, "items": [{"a": "x"}, {"b": 2}]}, Table(["a", "b"], [["x", ""], ["", "2"]])),
        ([{"a": {"nested": 1}}, {"a": 2}], None),
        ({"columns": ["a"], "rows": [[1, 2]]}, None),
    ],
)
def test_tabular_result_is_extracted(value, expected):
    assert extract_table(value) == expected


def test_invisible_characters_in_arguments_are_escaped():
    html = render_details(ToolCall(arguments='{"to": "a\u202eb\\u200b"}'))
    assert "a\\u202eb\\u200b" in html


@given(VALUES)
def test_any_json_is_html_escaped(value):
    text = json.dumps(value)
    assert b"<script" not in render_details(ToolCall(arguments=text, result=text)).encode()


@pytest.mark.parametrize(("block", "has_notice"), [({"type": "image"}, True), ({"type": "text", "text": "a"}, False)])
def test_card_reports_content_that_the_model_did_not_receive(block, has_notice):
    call = ToolCall(status="ok", result=format_result({"content": [block]}))
    html = render_to_string("chat/_call.html", {"call": call, "card": CallCard(call, "")})
    assert ("the model did not receive it" in html) is has_notice
