"""The status and the result that each kind of HTTP response gives."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web

from chat.tools import pipeline
from chat.tools.definition import Status
from chat.tools.redaction import redact_version
from tests.tools.support import build_object_schema, build_redirect, build_tool, call_tool, never_respond, validate_call

KEY = "k-9f8e7d6c5b4a39281706"


def create_http_tool(url, method="GET", parameters=None, timeout_seconds=None, **config):
    return build_tool(
        "http", parameters, config={"method": method, "url": url} | config, timeout_seconds=timeout_seconds
    )


async def stall_after_headers(request):
    await web.StreamResponse(status=201).prepare(request)
    await never_respond(request)


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        *[([web.Response(status=code)], Status.OUTCOME_UNKNOWN) for code in (500, 502, 503, 524)],
        *[([web.Response(status=code)], Status.FAILED) for code in (400, 409, 429, 501)],
        ([build_redirect("/orders/1", 303), web.Response(status=404)], Status.OK),
        ([build_redirect("/orders/1", 303), never_respond], Status.OK),
        ([build_redirect("http://127.0.0.1:1/", 303)], Status.OK),
        ([build_redirect("/orders/1", 302), web.Response(status=404)], Status.OUTCOME_UNKNOWN),
        ([build_redirect("/orders/", 301)], Status.OUTCOME_UNKNOWN),
        ([build_redirect("/orders/", 307), web.Response(status=400)], Status.FAILED),
        ([web.Response(status=201, text="salary: 1")], Status.OK),
        ([web.Response(status=201, body=b"\x1fsalary", headers={"Content-Encoding": "gzip"})], Status.OK),
        ([stall_after_headers], Status.OK),
    ],
)
async def test_status_of_a_write(http_server, responses, expected):
    http_server.responses = list(responses)
    outcome = await call_tool(create_http_tool(http_server.url, "POST", timeout_seconds=1, select="id"))
    assert outcome.status == expected and len(http_server.requests) == len(responses) and "salary" not in outcome.result


async def test_write_is_not_resent_when_its_redirect_target_rejects_the_token(http_server, other_server):
    other_server.responses = [web.json_response({"access_token": "token-1"})]
    http_server.responses = [build_redirect("/orders/1", 303), web.Response(status=401)]
    auth = {"type": "oauth", "token_url": other_server.url, "client_id": "app"}
    outcome = await call_tool(create_http_tool(http_server.url, "POST", auth=auth, secret="key"), secret=KEY)
    assert [request.method for request in http_server.requests] == ["POST", "GET"]
    assert outcome.status == Status.OK and json.loads(outcome.result)["location"] == "/orders/1"


async def test_empty_response_keeps_its_location(http_server):
    http_server.responses = [web.Response(status=202, headers={"Location": "/jobs/7"})]
    assert (
        await call_tool(create_http_tool(http_server.url, "POST"))
    ).result == '{"status": "202 Accepted", "location": "/jobs/7"}'


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        ('<?xml version="1.0" encoding="windows-1251"?><rate name="Евро"/>', "cp1251", "text/xml"),
        ('<meta charset="koi8-r"><p>Евро', "koi8-r", "text/html"),
        ("город;остаток\nОмск;7\n", "utf-16", "text/csv"),
        ('{"city": "Омск"}', "utf-8-sig", "application/json"),
        ("Омск", "utf-8", "application/octet-stream"),
        ("[paths]\nroot=C:\\u0417", "ascii", "text/plain"),
    ],
)
async def test_text_is_unchanged(http_server, text, encoding, content_type):
    http_server.responses = [web.Response(body=text.encode(encoding), content_type=content_type)]
    assert (await call_tool(create_http_tool(http_server.url))).result == text


@pytest.mark.parametrize("template", ['{"a": "%s"}', '[1, null, ["%s"]]', '"%s"', '{"a": 1}\n{"a": "%s"}'])
async def test_json_is_unescaped_under_any_content_type(http_server, template):
    http_server.responses = [web.Response(text=template % "\\u0417", content_type="text/html")]
    assert (await call_tool(create_http_tool(http_server.url))).result == template % "З"


@pytest.mark.parametrize("body", [b"%PDF-1.7\nplain start", b"\xff\xd8\xff\xe0JFIF", gzip.compress(b"a", mtime=0)])
async def test_binary_body_is_not_returned_as_text(http_server, body):
    http_server.responses = [web.Response(body=body, content_type="text/plain", charset="utf-8")]
    assert "binary" in json.loads((await call_tool(create_http_tool(http_server.url))).result)["note"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("total", "12345678901234567.89"),
        ("prices", "[0.10, 0.2, 3]"),
        ("sum(prices)", "3.30"),
        ("avg(prices)", "1.10"),
        ("prices[?@ == `0.1` || @ > `2.5`]", "[0.10, 3]"),
        ("[max(prices), ceil(total), type(total)]", '[3, 12345678901234568, "number"]'),
        ("[to_string(prices), to_number('0.30'), to_number('NaN')]", '["[0.10,0.2,3]", 0.30, null]'),
    ],
)
async def test_select_keeps_numbers_exact(http_server, expression, expected):
    http_server.responses = [
        web.Response(text='{"total": 12345678901234567.89, "prices": [0.10, 0.2, 3], "ratio": NaN}')
    ]
    assert (await call_tool(create_http_tool(http_server.url, select=expression))).result == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('{"id": 1, "salary": 9, "title": "CEO", "message": "Exists."}', {"message": "Exists."}),
        ('{"errors": [{"code": 7, "current": {"salary": 9}}]}', {"errors": [{"code": 7}]}),
        ('{"title": ["Too long."], "tags": ["secret"]}', {"title": ["Too long."]}),
        ('[{"salary": 9}]', None),
        ("salary: 9", None),
    ],
)
async def test_error_body_does_not_bypass_select(http_server, body, expected):
    http_server.responses = [web.Response(status=409, text=body)]
    outcome = await call_tool(
        create_http_tool(http_server.url, "POST", build_object_schema("title"), select="{id: id}")
    )
    assert json.loads(outcome.result).get("details") == expected and body in outcome.response


@pytest.mark.parametrize(
    ("query", "filled"),
    [
        ("", [{"place": "header", "name": "X-Api-Key", "value": KEY}]),
        ("", [{"place": "header", "name": "X-Upstream", "value": f"Bearer {KEY}"}]),
        ("", [{"place": "query", "name": "appid", "value": KEY}]),
        ("", [{"place": "body", "name": "password", "value": KEY}]),
        (f"&access_token={KEY}", []),
    ],
)
async def test_fixed_credential_is_sent_and_redacted(http_server, query, filled):
    http_server.responses = [web.Response(text=f"color {KEY}")]
    tool = create_http_tool(f"{http_server.url}/?key=color{query}", "POST", filled=filled)
    outcome = await call_tool(tool)
    assert KEY in str(http_server.last_request) and outcome.result == "color [secret]"
    assert (
        KEY not in str(outcome) + pipeline.get_destination(validate_call(tool, {})) and "key=color" in outcome.request
    )


async def test_parallel_large_responses_all_arrive(http_server):
    http_server.responses = [web.json_response({"id": 1, "padding": "x" * 500_000}) for _ in range(10)]
    outcomes = await asyncio.gather(*(call_tool(create_http_tool(http_server.url, select="id")) for _ in range(10)))
    assert [outcome.result for outcome in outcomes] == ["1"] * 10


async def test_redacted_credential_from_an_export_is_not_sent(http_server):
    outcome = await call_tool(
        create_http_tool(http_server.url, filled=[{"place": "header", "name": "X-Api-Key", "value": "[secret]"}])
    )
    assert outcome.status == Status.FAILED and "must enter it" in outcome.result and http_server.requests == []


async def test_tls_failure_is_described_without_library_text(http_server):
    url = http_server.url.replace("http:", "https:")
    outcome = await call_tool(build_tool(config={"method": "GET", "url": url}))
    assert outcome.result.endswith(': The TLS handshake failed."}')


@pytest.mark.parametrize("is_stored_secret", [True, False])
async def test_key_in_path_is_sent_and_redacted(http_server, is_stored_secret):
    token = "110201543:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw"
    config = {"method": "GET", "url": f"{http_server.url}/bot{token}/getMe"}
    if is_stored_secret:
        config |= {
            "url": http_server.url + "/bot{token}/getMe",
            "auth": {"type": "path", "name": "token"},
            "secret": "key",
        }
    tool = build_tool(config=config)
    http_server.responses = [web.Response(status=404, text=f"No route for /bot{token}/getMe")]
    outcome = await call_tool(tool, secret=token if is_stored_secret else None)
    assert http_server.last_request.target == f"/bot{token}/getMe"
    assert pipeline.get_destination(validate_call(tool, {})) == f"GET {http_server.url}/bot[secret]/getMe"
    assert token[-20:] not in f"{outcome}{redact_version({'config': tool.config})}"
