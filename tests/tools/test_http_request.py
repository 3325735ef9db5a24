"""The HTTP request that each argument placement produces."""

import json
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.tools import pipeline
from chat.tools.authentication import AuthParameters
from chat.tools.definition import Status
from chat.tools.kinds.http import request
from chat.tools.schema.defaults import mark_server_defaults
from tests.tools.support import build_object_schema, build_tool, call_tool, validate_call


async def send_request(http_server, method, path, values, **config):
    tool = build_tool(
        parameters=build_object_schema(*values), config={"method": method, "url": http_server.url + path} | config
    )
    outcome = await call_tool(tool, values)
    assert outcome.status == Status.OK, outcome.result
    return http_server.last_request


async def test_by_default_a_get_uses_the_query(http_server):
    recorded_request = await send_request(
        http_server, "GET", "/a?v=1", {"city": "São Paulo&x=1", "hot": True, "days": 2.0, "skip": None}
    )
    assert (
        recorded_request.target == "/a?v=1&city=S%C3%A3o%20Paulo%26x%3D1&hot=true&days=2"
        and recorded_request.body == b""
    )
    assert "Idempotency-Key" not in recorded_request.headers


async def test_by_default_a_write_uses_a_json_body_that_keeps_types(http_server):
    fields = {"name": "A", "size": 1.5, "open": False, "tags": [1], "note": None}
    recorded_request = await send_request(http_server, "PUT", "/rooms/{id}", {"id": 7} | fields)
    assert recorded_request.target == "/rooms/7" and json.loads(recorded_request.body) == fields
    assert (
        recorded_request.headers["Content-Type"] == "application/json"
        and recorded_request.headers["Idempotency-Key"] == "call-1"
    )


@pytest.mark.parametrize(
    ("value", "placement", "query"),
    [
        (["a", "b"], {}, "tag=a&tag=b"),
        (["a", "b,c"], {"explode": False}, "tag=a,b%2Cc"),
        (["a", "b"], {"explode": False, "delimiter": " "}, "tag=a%20b"),
        ({"x": 1, "y": 2}, {}, "x=1&y=2"),
        ({"x": 1, "y": 2}, {"explode": False}, "tag=x,1,y,2"),
        ({"x": [1]}, {"brackets": True}, "tag%5Bx%5D%5B0%5D=1"),
    ],
)
async def test_query_argument_is_serialized_in_its_style(http_server, value, placement, query):
    arguments = {"tags": {"place": "query", "name": "tag"} | placement}
    assert (await send_request(http_server, "POST", "/", {"tags": value}, arguments=arguments)).target == f"/?{query}"


@pytest.mark.parametrize(
    ("value", "config", "body", "content_type"),
    [
        ([1, "я"], {}, '[1, "я"]', "application/json"),
        ("a", {"content_type": "application/x+json"}, '"a"', "application/x+json"),
        ("line\nстрока", {"body": "text"}, "line\nстрока", "text/plain; charset=utf-8"),
        ({"a": [1, 2], "b": {"c": "&"}}, {"body": "form"}, "a=1&a=2&b%5Bc%5D=%26", "application/x-www-form-urlencoded"),
    ],
)
async def test_whole_body_argument_is_sent_with_its_content_type(http_server, value, config, body, content_type):
    recorded_request = await send_request(
        http_server, "POST", "/", {"body": value, "v": 1}, arguments={"body": {"place": "whole_body"}}, **config
    )
    assert (recorded_request.target, recorded_request.body.decode(), recorded_request.headers["Content-Type"]) == (
        "/?v=1",
        body,
        content_type,
    )


async def test_multipart_body_has_a_part_for_each_argument(http_server):
    recorded_request = await send_request(http_server, "POST", "/", {"to": "Omsk"}, body="multipart")
    assert (
        recorded_request.headers["Content-Type"].startswith("multipart/form-data")
        and b'name="to"\r\n\r\nOmsk\r\n' in recorded_request.body
    )


async def test_server_values_override_arguments(http_server):
    server_values = [
        {"place": "path", "name": "me", "caller": "id"},
        {"place": "query", "name": "owner", "caller": "email"},
        {"place": "header", "name": "X-User", "caller": "name"},
        {"place": "body", "name": "user", "caller": "id"},
        {"place": "body", "name": "live", "value": False},
    ]
    arguments = {"filter": {"place": "query"}, "who": {"place": "header", "name": "x-user"}}
    values = {"me": 1, "filter": {"owner": "bob", "owner[]": "bob", "v": 9, "q": "a"}, "who": "bob", "user": 1}
    recorded_request = await send_request(
        http_server, "POST", "/{me}?v=1", values, filled=server_values, arguments=arguments
    )
    assert recorded_request.target == "/7?v=1&q=a&owner=alice%40example.org" and recorded_request.headers.getall(
        "X-User"
    ) == ["Алиса"]
    assert json.loads(recorded_request.body) == {"user": 7, "live": False}


def test_placeholder_uses_its_default_or_is_omitted_from_the_query():
    schema = build_object_schema("q", unit={"default": "metric"}, page={"default": 1})
    schema = mark_server_defaults(schema)
    tool = build_tool(parameters=schema, config={"method": "GET", "url": "http://api.test/{unit}?q=title:{q}"})
    assert pipeline.get_destination(validate_call(tool, {})) == "GET http://api.test/metric"
    assert pipeline.get_destination(validate_call(tool, {"q": "a&b"})) == "GET http://api.test/metric?q=title:a%26b"


@pytest.mark.parametrize(
    "arguments",
    [{"id": ""}, {"id": "."}, {"id": ".."}, {"id": []}, {}, {"id": 1, "tag": "a\r\nB: c"}, {"id": "я" * 20_000}],
)
def test_unencodable_value_is_rejected_before_approval(arguments):
    config = {"method": "DELETE", "url": "http://api.test/rooms/{id}", "arguments": {"tag": {"place": "header"}}}
    assert (
        validate_call(build_tool(parameters=build_object_schema("id", "tag"), config=config), arguments).status
        == Status.SCHEMA_MISMATCH
    )


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("/?#%.{}&=@\\2eq"), min_size=1))
def test_any_text_round_trips_as_one_path_segment_and_query_value(text):
    text = text if text.strip(".") else text + "a"
    tool = build_tool(
        parameters=build_object_schema("p", "q"), config={"method": "GET", "url": "http://api.test/a/{p}/b"}
    )
    url = request.build_request(tool, {"p": text, "q": text}, {}, AuthParameters()).url
    path, _, query = url.raw_path.decode().partition("?")
    assert url.host == "api.test" and [unquote(part) for part in path.split("/")] == ["", "a", text, "b"]
    assert parse_qsl(query) == [("q", text)]
