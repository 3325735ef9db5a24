"""Requests over real sockets: replies, disconnects, idle timeouts and broken streams."""

import asyncio
import socket
from dataclasses import replace
from decimal import Decimal

import pytest

from chat.core.limits import limits
from chat.llm import response_stream
from chat.llm.client import Attempt
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call, Reasoning, Text
from chat.llm.reply import Stop, Usage
from chat.llm.request import Request
from tests.llm.helpers import (
    API_KEY,
    CHAT,
    HELLO,
    MESSAGES,
    STREAM_END,
    build_model,
    get_part_texts,
    join_deltas,
    read_reply,
)
from tests.support.provider import (
    BlockedReply,
    MockCall,
    MockError,
    MockReply,
    ThrottledReply,
    TruncatedReply,
    build_chunk,
    encode_sse,
)


@pytest.fixture
def request_reply(provider, http):
    async def request_reply(reply, protocol=CHAT, on_delta=lambda delta: None, idle_timeout_seconds=30, **fields):
        model = replace(build_model(protocol, provider.create_script(reply).base_url), **fields)
        return await Attempt(model, Request([HELLO]), {}).send(http, on_delta, idle_timeout_seconds)

    return request_reply


async def catch_error(attempt):
    with pytest.raises(ProviderError) as error_info:
        await attempt
    return error_info.value


async def test_reply_with_reasoning_text_and_call_is_parsed(request_reply, protocol):
    deltas = []
    reply = await request_reply(
        MockReply("Смотрю.", [MockCall("f", '{"n": 1}', "a")], "Think it over.", cost=0.25), protocol, deltas.append
    )
    assert reply.parts == (Reasoning("Think it over."), Text("Смотрю."), Call("a", "f", '{"n": 1}'))
    assert (reply.stop, reply.usage) == (Stop.END, Usage(100, 20, cost=Decimal("0.25")))
    assert reply.native.origin == build_model(protocol).origin and reply.native.output.isascii()
    assert join_deltas(deltas) == get_part_texts(reply)


async def test_reply_at_token_limit_may_be_empty(request_reply, protocol):
    reply = await request_reply(MockReply(stop="length"), protocol)
    assert (reply.stop, reply.parts) == (Stop.LENGTH, ())


async def test_refusal_retains_text_and_drops_truncated_call(request_reply, protocol):
    reply = await request_reply(
        MockReply("No.", [MockCall("f", id="a"), MockCall("f", '{"n":')], stop="refusal"), protocol
    )
    assert (reply.stop, reply.parts) == (Stop.REFUSAL, (Text("No."), Call("a", "f", "{}")))


BROKEN_STREAMS = {
    "no bytes": b"",
    "only comments": b": processing\n\n",
    "a web page": b"<html>Welcome</html>",
    "no text and no tokens": MockReply(output_tokens=0),
    "cut off": TruncatedReply(MockReply("A rather long answer " * 9, [MockCall("f")])),
    "cut inside an event": TruncatedReply(MockReply("A rather long answer " * 9), tail=b'data: {"cho'),
    "a wrong shape": encode_sse({"type": "content_block_start", "choices": 7}, {"type": "response.output_item.done"}),
}


@pytest.mark.parametrize("case", BROKEN_STREAMS)
async def test_broken_stream_can_be_retried(request_reply, protocol, case):
    error = await catch_error(request_reply(BROKEN_STREAMS[case], protocol))
    assert error.kind is ProviderErrorKind.BROKEN_STREAM and error.retryable


@pytest.mark.parametrize(
    "tail",
    [
        encode_sse({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
        encode_sse({"error": {"code": 503, "message": "Busy"}}),
        encode_sse('[{"error": {"code": 503, "message": "Busy"}}]'),
        b"event: error\ndata: Busy\n\n",
        b'error: {"code": 500, "message": "Busy"}\n\n',
        b'{\n"error": {"message": "Busy"}\n}',
    ],
)
async def test_mid_stream_overload_is_retryable(request_reply, protocol, tail):
    error = await catch_error(
        request_reply(TruncatedReply(MockReply("A rather long answer " * 9), tail=tail), protocol)
    )
    assert (error.kind, error.detail, error.retryable) == (ProviderErrorKind.OVERLOADED, "Busy", True)


async def test_json_error_with_status_200_is_classified_by_its_code(request_reply, protocol):
    error = await catch_error(request_reply(MockError(200, {"error": {"code": 402, "message": "Top up"}}), protocol))
    assert (error.kind, error.status, error.retryable) == (ProviderErrorKind.NO_CREDIT, 402, False)


async def test_http_error_is_parsed_with_key_redacted(request_reply, protocol):
    error = await catch_error(request_reply(MockError(429, f"Slow down, {API_KEY}", {"Retry-After": "2"}), protocol))
    assert (error.kind, error.detail, error.retry_after) == (ProviderErrorKind.RATE_LIMITED, "Slow down, ***", 2)
    assert API_KEY not in error.body


async def test_redirect_is_reported_and_not_followed(request_reply):
    error = await catch_error(request_reply(MockError(308, b"", {"Location": "/v2"})))
    assert "/v2" in error.detail and not error.retryable


async def test_refused_connection_is_retryable(request_reply):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        error = await catch_error(request_reply(b"", base_url=f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1"))
    assert error.kind is ProviderErrorKind.UNREACHABLE and error.retryable


async def test_request_is_resent_after_immediate_disconnect(request_reply, monkeypatch):
    monkeypatch.setattr(response_stream, "STALE_CONNECTION_SECONDS", 60)
    stream = encode_sse(build_chunk(content="Hi")) + STREAM_END
    responses = [b"", b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(stream), stream)]

    async def handle_connection(reader, writer):
        await reader.readuntil(b"}}")
        writer.write(responses.pop(0))
        writer.close()

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as server:
        reply = await request_reply(b"", base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
    assert reply.parts == (Text("Hi"),)


@pytest.mark.parametrize("key", ["ключ-доступа", "two\nlines"])
async def test_key_with_invalid_header_characters_is_rejected(request_reply, key):
    assert (await catch_error(request_reply(MockReply("Hi"), api_key=key))).kind is ProviderErrorKind.CREDENTIALS


async def test_cancellation_closes_connection(request_reply, protocol):
    blocked_reply, delta_received = BlockedReply(MockReply("ALPHA OMEGA", chunk_size=6), after="ALPHA"), asyncio.Event()
    task = asyncio.create_task(request_reply(blocked_reply, protocol, lambda delta: delta_received.set()))
    await delta_received.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(blocked_reply.disconnected.wait, 10)


async def test_heartbeats_do_not_reset_idle_timeout(request_reply, protocol):
    heartbeat = b": busy\n\n" + encode_sse({"type": "ping"}, {"type": "response.in_progress"}, build_chunk(content=""))
    error = await catch_error(
        request_reply(ThrottledReply([heartbeat] * 3000, 0.01), protocol, idle_timeout_seconds=0.1)
    )
    assert error.kind is ProviderErrorKind.SILENT and error.retryable


async def test_deltas_reset_idle_timeout(request_reply):
    reply = await request_reply(
        ThrottledReply(MockReply("x" * 60, chunk_size=1), 0.025), MESSAGES, idle_timeout_seconds=1
    )
    assert reply.parts == (Text("x" * 60),)


async def test_reply_completes_if_connection_stays_open_after_end_marker(request_reply):
    assert (
        await request_reply(BlockedReply(encode_sse(build_chunk(content="Hi")) + STREAM_END), idle_timeout_seconds=3600)
    ).parts == (Text("Hi"),)


async def test_reply_completes_if_connection_stays_open_after_stop_reason(request_reply, monkeypatch):
    monkeypatch.setattr(response_stream, "USAGE_TIMEOUT_SECONDS", 0.05)
    assert (
        await request_reply(BlockedReply(encode_sse(build_chunk("stop", content="Hi"))), idle_timeout_seconds=3600)
    ).parts == (Text("Hi"),)


@pytest.mark.parametrize("limit_name", ["reply_characters", "stream_bytes"])
async def test_oversized_reply_raises_non_retryable_error(monkeypatch, limit_name):
    monkeypatch.setattr(limits, limit_name, 1000)
    error = await catch_error(read_reply(iter(lambda: encode_sse(build_chunk(content="more")), None)))
    assert "too large" in error.detail and not error.retryable
