"""A strict, scripted model provider on loopback, with a small API for tools to call.

    with Provider() as provider:
        script = provider.create_script(MockReply(calls=[MockCall("weather", {"city": "Omsk"})]))
        ...  # a provider at script.base_url, in any wire format; a tool at script.api_url + "/weather"
        assert script.last.kinds == ["user", "call", "result"] and not script.validation_errors

A reply is a MockReply, MockError, BlockedReply, TruncatedReply, ThrottledReply, raw bytes, a list of raw packets,
or a function (sync or async) that takes the ModelRequest and returns one of those.
"""

import asyncio
import inspect
import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from tests.support.request_validator import HistoryEntry, ModelRequest
from tests.support.streams import MockCall, MockReply, build_chunk, encode_sse

__all__ = [
    "BlockedReply",
    "HistoryEntry",
    "MockCall",
    "MockError",
    "MockProvider",
    "MockReply",
    "ModelRequest",
    "Script",
    "ThrottledReply",
    "ToolRequest",
    "ToolResponse",
    "TruncatedReply",
    "build_chunk",
    "encode_sse",
]

PROTOCOLS_BY_PATH = {"chat/completions": "chat_completions", "responses": "responses", "messages": "messages"}


@dataclass
class MockError:
    """An HTTP error. A string `body` is wrapped in an error object, bytes are sent unchanged, and the rest as JSON."""

    status: int
    body: Any = "Refused"
    headers: dict = field(default_factory=dict)


@dataclass
class BlockedReply:
    """Streams `reply` up to the event that completes `after` in its text, then waits for `release()`.

    With no `after` it waits before the first event. Raw bytes are sent whole, and `tail` follows the release.
    """

    reply: Any
    after: str = ""
    tail: bytes = b""
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)
    disconnected: threading.Event = field(default_factory=threading.Event)  # the client disconnected

    def release(self):
        self.released.set()


@dataclass
class TruncatedReply:
    """Streams `reply` up to `after`, or half of it without `after`, then sends `tail` and closes the connection."""

    reply: MockReply
    after: str = ""
    tail: bytes = b""


@dataclass
class ThrottledReply:
    """Streams `reply` with a pause after each event or packet."""

    reply: Any
    seconds: float = 0.02


@dataclass
class ToolResponse:
    """A response of the tool API. `body` is text, bytes or JSON; by default it echoes the call's arguments."""

    body: Any = None
    status: int = 200
    delay: float = 0
    headers: dict = field(default_factory=dict)
    until: threading.Event | None = None  # the response is delayed until this is set


@dataclass
class ToolRequest:
    """One request to the tools' API. `arguments` is its query merged with its JSON body."""

    method: str
    path: str
    arguments: dict
    headers: dict
    raw: bytes
    started: float
    ended: float | None = None


@dataclass
class Script:
    """The replies and recorded requests of one provider and one tool API. Fields may be changed during a test."""

    url: str
    replies: list
    default: Any = None  # the reply once `replies` has run out
    models: Any = field(default_factory=lambda: [{"id": "scripted"}])  # entries, a MockError or a function
    tool_responses: dict = field(default_factory=dict)  # by path: a ToolResponse or a function that returns one
    requests: list = field(default_factory=list)
    validation_errors: list = field(default_factory=list)
    tool_requests: list = field(default_factory=list)

    @property
    def base_url(self):
        return f"{self.url}/v1"

    @property
    def api_url(self):
        return f"{self.url}/api"

    @property
    def last(self):
        return self.requests[-1]

    def add(self, *replies):
        self.replies.extend(replies)


class MockProvider:
    """Serves any number of scripts from a background thread until it is closed."""

    def __init__(self, port=0):
        self.scripts = {}
        self._id_counter = itertools.count(1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="scripted-provider", daemon=True)
        self._thread.start()
        self._runner = self._run_on_loop(self._start_server(port))
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def create_script(self, *replies, **fields):
        key = f"s{next(self._id_counter)}"
        self.scripts[key] = Script(f"{self.url}/{key}", list(replies), **fields)
        return self.scripts[key]

    def close(self):
        self._run_on_loop(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _run_on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start_server(self, port):
        app = web.Application(client_max_size=2**28)
        app.router.add_get("/{script}/v1/models", self._list_models)
        app.router.add_post(f"/{{script}}/v1/{{path:{'|'.join(PROTOCOLS_BY_PATH)}}}", self._serve_completion)
        app.router.add_route("*", "/{script}/api{path:.*}", self._serve_tool)
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=2048).start()
        return runner

    def _get_script(self, request):
        if script := self.scripts.get(request.match_info["script"]):
            return script
        raise web.HTTPNotFound

    async def _list_models(self, request):
        models = await _resolve_value(self._get_script(request).models, dict(request.query))
        if isinstance(models, MockError):
            return _build_error_response(models)
        return _build_response({"data": models} if isinstance(models, list) else models)

    async def _serve_completion(self, request):
        script, protocol = self._get_script(request), PROTOCOLS_BY_PATH[request.match_info["path"]]
        model_request = ModelRequest(protocol, await request.read(), _get_headers(request), time.monotonic())
        script.requests.append(model_request)
        is_exhausted = not script.replies and script.default is None
        if validation_error := model_request.validation_error or (is_exhausted and "the script has no reply left"):
            script.validation_errors.append(validation_error)
            return _build_error_response(MockError(400, validation_error))
        reply = await _resolve_value(script.replies.pop(0) if script.replies else script.default, model_request)
        if isinstance(reply, MockError):
            return _build_error_response(reply)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await _stream_reply(response, reply, protocol, next(self._id_counter))
        return response

    async def _serve_tool(self, request):
        script, raw = self._get_script(request), await request.read()
        body = json.loads(raw) if raw and request.content_type == "application/json" else {}
        arguments = dict(request.query) | (body if isinstance(body, dict) else {})
        tool_request = ToolRequest(
            request.method, request.match_info["path"], arguments, _get_headers(request), raw, time.monotonic()
        )
        script.tool_requests.append(tool_request)
        tool_response = await _resolve_value(script.tool_responses.get(tool_request.path, ToolResponse()), tool_request)
        await asyncio.sleep(tool_response.delay)
        if tool_response.until:
            await _wait_for_event(tool_response.until)
        tool_request.ended = time.monotonic()
        return _build_response(
            arguments if tool_response.body is None else tool_response.body, tool_response.status, tool_response.headers
        )


async def _stream_reply(response, reply, protocol, serial):
    def to_packets(content):
        if isinstance(content, MockReply):
            return content.encode_frames(protocol, serial)
        return [content] if isinstance(content, bytes) else content

    match reply:
        case BlockedReply():
            frames = to_packets(reply.reply)
            frame_count = (
                _count_leading_frames(frames, reply, protocol) if isinstance(reply.reply, MockReply) else len(frames)
            )
            await response.write(b"".join(frames[:frame_count]))
            reply.reached.set()
            try:
                await _wait_for_event(reply.released)
            except asyncio.CancelledError:
                reply.disconnected.set()
                raise
            await response.write(b"".join(frames[frame_count:]) + reply.tail)
        case TruncatedReply():
            frames = to_packets(reply.reply)
            frame_count = _count_leading_frames(frames, reply, protocol) if reply.after else len(frames) // 2
            await response.write(b"".join(frames[:frame_count]) + reply.tail)
        case ThrottledReply() | list():
            throttled_reply = reply if isinstance(reply, ThrottledReply) else ThrottledReply(reply, 0.001)
            for packet in to_packets(throttled_reply.reply):
                await response.write(packet)
                await asyncio.sleep(throttled_reply.seconds)
        case _:
            await response.write(b"".join(to_packets(reply)))


def _count_leading_frames(frames, wrapper, protocol):
    if not wrapper.after:
        return 0
    reply = wrapper.reply
    delta_count = len(reply.split_text(reply.text[: reply.text.index(wrapper.after) + len(wrapper.after)]))
    delta_markers = {
        "chat_completions": b'{"content": "',
        "responses": b"output_text.delta",
        "messages": b'"text_delta"',
    }
    return [frame_count for frame_count, frame in enumerate(frames, 1) if delta_markers[protocol] in frame][
        delta_count - 1
    ]


async def _resolve_value(value, argument):
    value = value(argument) if callable(value) else value
    return await value if inspect.isawaitable(value) else value


async def _wait_for_event(event):
    while not event.is_set():
        await asyncio.sleep(0.01)


def _get_headers(request):
    return {name.lower(): value for name, value in request.headers.items()}


def _build_error_response(error):
    body = {"error": {"message": error.body}} if isinstance(error.body, str) else error.body
    return _build_response(body, error.status, error.headers)


def _build_response(body, status=200, headers=None):
    media_type = "text/plain" if isinstance(body, str | bytes) else "application/json"
    text = body if isinstance(body, str | bytes) else json.dumps(body, ensure_ascii=False)
    data = text.encode() if isinstance(text, str) else text
    return web.Response(
        body=data, status=status, headers={"Content-Type": f"{media_type}; charset=utf-8", **(headers or {})}
    )
