"""The outcome of an HTTP tool call, and the handling of its secret."""

import asyncio
import gzip
import json
from base64 import b64encode

import pytest
from aiohttp import web

from chat.core.limits import limits
from chat.tools.definition import Status
from tests.support.subprocesses import find_free_port
from tests.tools.support import abort_connection, build_redirect, build_tool, call_tool, never_respond

SECRET = "s3cr/et+key=="


def create_http_tool(url, method="GET", timeout_seconds=None, **config):
    return build_tool(config={"method": method, "url": url} | config, timeout_seconds=timeout_seconds)


async def disconnect_mid_body(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b'{"half":')
    request.transport.close()
    return response


async def test_result_is_the_body_and_request_and_response_are_recorded(http_server):
    http_server.responses = [web.json_response({"sky": "снег 🌨", "path": "C:\\u0441", "quote": '"'})]
    outcome = await call_tool(create_http_tool(http_server.url + "/now"))
    assert outcome.result == '{"sky": "снег 🌨", "path": "C:\\\\u0441", "quote": "\\""}'
    assert outcome.request.startswith(f"GET {http_server.url}/now\n") and outcome.response.startswith("HTTP 200 OK\n")


@pytest.mark.parametrize(
    ("response_options", "expected"),
    [
        ({"status": 204}, '{"status": "204 No Content"}'),
        ({"body": "снег".encode("cp1251"), "content_type": "text/plain", "charset": "cp1251"}, "снег"),
        ({"body": b"\x89PNG\0", "content_type": "image/png"}, "binary (image/png)"),
    ],
)
async def test_empty_encoded_and_binary_bodies_are_represented(http_server, response_options, expected):
    http_server.responses = [web.Response(**response_options)]
    assert expected in (await call_tool(create_http_tool(http_server.url))).result


async def test_error_result_includes_the_response_body(http_server):
    http_server.responses = [
        web.json_response({"code": "city_not_found"}, status=404),
        web.Response(text="x" * 10**6, status=500),
    ]
    missing, server_error = (
        await call_tool(create_http_tool(http_server.url)),
        await call_tool(create_http_tool(http_server.url)),
    )
    assert json.loads(missing.result) == {
        "error": "The API answered 404 Not Found.",
        "details": {"code": "city_not_found"},
    }
    assert (
        missing.status == server_error.status == Status.FAILED
        and len(json.loads(server_error.result)["details"]) < 5000
    )


async def test_select_filters_the_result_and_never_falls_back_to_the_full_body(http_server):
    http_server.responses = [web.json_response([{"name": "A", "salary": 1}]), web.Response(text="salary: 1")]
    selected_outcome, failed_outcome = [
        await call_tool(create_http_tool(http_server.url, select="[].name")) for _ in range(2)
    ]
    assert selected_outcome.result == '["A"]' and "salary" in selected_outcome.response
    assert failed_outcome.status == Status.FAILED and "salary" not in failed_outcome.result


async def test_unbounded_compressed_response_is_truncated(http_server):
    async def stream_forever(request):
        response = web.StreamResponse(headers={"Content-Encoding": "gzip"})
        await response.prepare(request)
        await response.write(gzip.compress(b"x" * 3 * limits.response_bytes))
        await never_respond(request)

    http_server.responses = [stream_forever]
    outcome = await call_tool(create_http_tool(http_server.url))
    assert outcome.status == Status.OK and "[Cut" in outcome.result
    assert len(outcome.result) < limits.result_characters + 100 and len(outcome.response) < limits.response_bytes + 100


@pytest.mark.parametrize(
    ("method", "response", "expected"),
    [
        ("GET", never_respond, Status.TIMEOUT),
        ("POST", never_respond, Status.OUTCOME_UNKNOWN),
        ("PUT", abort_connection, Status.OUTCOME_UNKNOWN),
        ("POST", disconnect_mid_body, Status.OK),
        ("GET", disconnect_mid_body, Status.FAILED),
        ("POST", web.Response(status=504), Status.OUTCOME_UNKNOWN),
    ],
)
async def test_status_of_an_interrupted_request(http_server, method, response, expected):
    http_server.responses = [response]
    outcome = await call_tool(create_http_tool(http_server.url, method, timeout_seconds=1))
    assert outcome.status == expected and len(http_server.requests) == 1 and outcome.request


async def test_write_that_never_connected_has_failed(http_server):
    outcome = await call_tool(create_http_tool(f"http://127.0.0.1:{find_free_port()}", "POST"))
    assert outcome.status == Status.FAILED and "Connection refused" in outcome.result


async def test_cancellation_closes_the_connection(http_server):
    request_received, handler_cancelled = asyncio.Event(), asyncio.Event()

    async def wait_for_cancellation(request):
        request_received.set()
        try:
            await never_respond(request)
        finally:
            handler_cancelled.set()

    http_server.responses = [wait_for_cancellation]
    task = asyncio.create_task(call_tool(create_http_tool(http_server.url)))
    await request_received.wait()
    task.cancel()
    await asyncio.wait_for(handler_cancelled.wait(), 10)
    assert task.cancelled()


async def test_redirects_stay_within_the_origin(http_server, other_server):
    http_server.responses = [build_redirect("/moved", 307), build_redirect(other_server.url)]
    outcome = await call_tool(create_http_tool(http_server.url, secret="key"), secret=SECRET)
    assert (
        http_server.last_request.target == "/moved"
        and http_server.last_request.headers["Authorization"] == f"Bearer {SECRET}"
    )
    assert outcome.status == Status.FAILED and "another origin" in outcome.result and other_server.requests == []


async def test_redirected_write_keeps_its_body_and_redirects_are_limited(http_server):
    http_server.responses = [build_redirect("/again", 308) for _ in range(9)]
    outcome = await call_tool(
        create_http_tool(http_server.url, "POST", filled=[{"place": "body", "name": "a", "value": 1}])
    )
    assert [request.body for request in http_server.requests] == [b'{"a": 1}'] * 6 and "more than 5" in outcome.result


@pytest.mark.parametrize(
    ("auth", "credential"),
    [
        ({"type": "bearer"}, f"Bearer {SECRET}"),
        ({"type": "basic", "username": "me"}, b64encode(f"me:{SECRET}".encode()).decode()),
        ({"type": "header", "name": "X-Key", "prefix": "Token "}, f"Token {SECRET}"),
        ({"type": "query", "name": "key"}, "key=s3cr%2Fet%2Bkey%3D%3D"),
    ],
)
@pytest.mark.parametrize("status", [200, 403])
async def test_secret_is_sent_and_redacted_when_echoed(http_server, auth, credential, status):
    async def echo_request(request):
        return web.json_response([request.raw_path, dict(request.headers)], status=status)

    http_server.responses = [echo_request]
    outcome = await call_tool(create_http_tool(http_server.url, auth=auth, secret="key"), secret=SECRET + "\n")
    assert credential in http_server.last_request.target + str(http_server.last_request.headers)
    for text in (outcome.result, outcome.request, outcome.response):
        assert "[secret]" in text and "s3cr" not in text and credential not in text


async def test_secret_is_sent_only_to_its_origin(http_server, other_server):
    wrong_origin = await call_tool(
        create_http_tool(http_server.url, "POST", secret="key"), secret=SECRET, origin=other_server.url
    )
    missing = await call_tool(create_http_tool(http_server.url, secret="key"))
    assert "another address" in wrong_origin.result and "not set" in missing.result
    assert wrong_origin.status == Status.FAILED and http_server.requests == []


def create_oauth_tool(http_server, token_server):
    auth = {"type": "oauth", "token_url": token_server.url, "client_id": "app", "scope": "read"}
    return create_http_tool(http_server.url, "POST", auth=auth, secret="key")


async def test_oauth_token_is_cached_until_it_is_rejected(http_server, other_server):
    other_server.responses = [
        web.json_response({"access_token": f"token-{number}", "expires_in": "600"}) for number in (1, 2)
    ]
    http_server.responses = [web.Response(text="token-1"), web.Response(status=401)]
    outcomes = [await call_tool(create_oauth_tool(http_server, other_server), secret=SECRET) for _ in range(3)]
    assert [request.headers["Authorization"][-1] for request in http_server.requests] == list("1122")
    assert [request.body for request in other_server.requests] == [b"grant_type=client_credentials&scope=read"] * 2
    assert {outcome.status for outcome in outcomes} == {Status.OK} and "token-" not in str(outcomes)


async def test_oauth_credentials_are_retried_in_the_form_and_rejection_is_reported(http_server, other_server):
    other_server.responses = [web.json_response({"error": "invalid_client"}, status=401) for _ in range(2)]
    outcome = await call_tool(create_oauth_tool(http_server, other_server), secret=SECRET)
    assert (
        "Authorization" in other_server.requests[0].headers and b"client_secret=s3cr" in other_server.last_request.body
    )
    assert outcome.status == Status.FAILED and "invalid_client" in outcome.result and http_server.requests == []
