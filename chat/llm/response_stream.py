"""Reads an HTTP response and passes its server-sent events to a reader. This is the hot path of every delta."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager

import httpx

from chat.core import strict_json
from chat.core.limits import limits
from chat.llm.error_parser import MAX_BODY_LENGTH, MAX_DETAIL_LENGTH, parse_provider_error, redact_key
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.reply import Reply
from chat.llm.reply_builder import ErrorEvent, Reader
from chat.llm.request import Model

MAX_ERROR_BODY_BYTES = 2**16
CONNECT_TIMEOUT_SECONDS = 20
USAGE_TIMEOUT_SECONDS = 5  # after the stop reason, for usage or an error to follow
DRAIN_TIMEOUT_SECONDS = 0.25  # after the last event, for the response to end so that its connection can be used again
STALE_CONNECTION_SECONDS = 1

# A read timeout would set a timer for every packet, and heartbeats would reset it.
_TIMEOUT = httpx.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
_MALFORMED_EVENT_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


@asynccontextmanager
async def open_response(
    client: httpx.AsyncClient,
    method: str,
    url: str,
    headers: dict[str, str],
    body: bytes | AsyncIterable[bytes] = b"",
    *,
    key: str,
) -> AsyncIterator[httpx.Response]:
    """Yield a successful response with its body unread. Convert any send or read error to ProviderError."""
    if not (key.isascii() and key.strip().isprintable()):
        raise ProviderError(
            ProviderErrorKind.CREDENTIALS, "The API key holds a character that cannot be sent in a header."
        )
    error_kind = ProviderErrorKind.UNREACHABLE
    try:
        request = client.build_request(method, url, headers=headers, content=body, timeout=_TIMEOUT)
        async with aclosing(await _send_request(client, request)) as response:
            error_kind = ProviderErrorKind.BROKEN_STREAM
            if not response.is_success:
                text = (await read_limited_body(response, MAX_ERROR_BODY_BYTES)).decode(errors="replace")
                raise parse_provider_error(text, key, response.status_code, response.headers)
            yield response
    except ProviderError:
        raise
    except Exception as error:  # transports also raise exceptions that are not httpx's
        detail = redact_key(str(error), key)[:MAX_DETAIL_LENGTH] or type(error).__name__
        is_permanent = isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol)
        raise ProviderError(error_kind, detail, retryable=not is_permanent) from error


async def _send_request(client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
    """Resend once if the connection fails immediately: llama.cpp closes keep-alive connections after a stream."""
    started_at = time.monotonic()
    try:
        return await client.send(request, stream=True, follow_redirects=False)
    except httpx.NetworkError, httpx.RemoteProtocolError:
        if time.monotonic() - started_at > STALE_CONNECTION_SECONDS:
            raise
    return await client.send(request, stream=True, follow_redirects=False)


async def read_limited_body(response: httpx.Response, max_bytes: int) -> bytes:
    """Return the body, stopping after the first chunk that exceeds `max_bytes`."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            break
    return bytes(body)


class StreamReceiver:
    def __init__(self, reader: Reader, model: Model, idle_timeout_seconds: float) -> None:
        self._reader = reader
        self._model = model
        self._idle_timeout_seconds = idle_timeout_seconds
        self._splitter = EventSplitter()
        self._loop = asyncio.get_running_loop()
        self._deadline = asyncio.timeout(None)
        self._progress_at = self._loop.time()
        self._watchdog = self._loop.call_later(idle_timeout_seconds, self._check_progress)

    async def receive(self, request: AbstractAsyncContextManager[httpx.Response]) -> Reply:
        try:
            async with self._deadline, request as response:
                await self._read_stream(response)
        except TimeoutError:
            if not self._reader.is_complete:
                detail = f"Nothing new arrived for {self._idle_timeout_seconds:g} seconds."
                raise ProviderError(ProviderErrorKind.SILENT, detail) from None
        except ProviderError as error:
            # A disconnect after the reply is complete loses only the usage counts, so it is ignored.
            if not (self._reader.is_complete and isinstance(error.__cause__, httpx.TransportError)):
                raise
        finally:
            self._watchdog.cancel()
        try:
            return self._reader.build_reply(self._model.origin)
        except _MALFORMED_EVENT_ERRORS as error:
            raise ProviderError(ProviderErrorKind.BROKEN_STREAM, "The reply was not in the expected format.") from error

    def _check_progress(self) -> None:
        """Enforce the idle timeout with one timer, rescheduled when it fires instead of on every delta."""
        remaining_seconds = self._progress_at + self._idle_timeout_seconds - self._loop.time()
        if remaining_seconds > 0:
            self._watchdog = self._loop.call_later(remaining_seconds, self._check_progress)
        else:
            self._schedule_timeout(0)

    def _schedule_timeout(self, delay_seconds: float) -> None:
        if self._deadline.when() is None:
            self._deadline.reschedule(self._loop.time() + delay_seconds)

    async def _read_stream(self, response: httpx.Response) -> None:
        reader, split, clock = self._reader, self._splitter.feed, self._loop.time
        builder, progress, byte_count = reader.builder, 0, 0
        async for chunk in response.aiter_bytes():
            for data in split(chunk):
                self._dispatch_event(data)
            byte_count += len(chunk)
            if builder.progress != progress:
                progress, self._progress_at = builder.progress, clock()
            if progress > limits.reply_characters or byte_count > limits.stream_bytes:
                raise ProviderError(ProviderErrorKind.BROKEN_STREAM, "The reply is too large.", retryable=False)
            if reader.is_ended:
                self._schedule_timeout(DRAIN_TIMEOUT_SECONDS)
            elif reader.stop_reason and self._idle_timeout_seconds > USAGE_TIMEOUT_SECONDS:
                self._watchdog.cancel()
                self._idle_timeout_seconds, self._progress_at = USAGE_TIMEOUT_SECONDS, clock()
                self._check_progress()
        for data in self._splitter.flush():
            self._dispatch_event(data)
        if not reader.is_complete:
            self._read_non_streaming_body()

    def _dispatch_event(self, data: str | dict[str, str]) -> None:
        try:
            if not isinstance(data, str):
                raise ErrorEvent(data["error"])
            if data.startswith("{") or (data := data.strip()).startswith("{"):
                self._reader.feed(strict_json.loads(data, strict=False))
            elif data == "[DONE]":
                self._reader.is_ended = True
            elif data.startswith("[{"):
                raise ErrorEvent(data)
        except ErrorEvent as event:
            raise parse_provider_error(event.payload, self._model.api_key) from None
        except _MALFORMED_EVENT_ERRORS as error:
            if not self._reader.is_complete:
                raise self._build_stream_error("Part of the reply could not be read.", str(data)) from error

    def _read_non_streaming_body(self) -> None:
        """Parse the body as plain JSON, since a server that does not stream sends a complete reply or an error."""
        text = b"\n".join(self._splitter.unparsed_lines).decode(errors="replace")
        try:
            payload = strict_json.loads(text, strict=False)
        except ValueError:
            if self._reader.builder.progress:
                raise self._build_stream_error("The reply broke off.", text) from None
            detail = "The answer was not a model's reply." if text else "The reply was empty."
            raise self._build_stream_error(detail, text) from None
        try:
            if not isinstance(payload, dict):
                raise ErrorEvent(payload)
            self._reader.feed_response(payload)
        except ErrorEvent as event:
            raise parse_provider_error(event.payload, self._model.api_key) from None

    def _build_stream_error(self, detail: str, body: str) -> ProviderError:
        return ProviderError(
            ProviderErrorKind.BROKEN_STREAM, detail, body=redact_key(body, self._model.api_key)[:MAX_BODY_LENGTH]
        )


class EventSplitter:
    """Splits a byte stream into the data of its events. The data of an `error` event is `{"error": data}`."""

    def __init__(self) -> None:
        self.unparsed_lines: list[bytes] = []  # lines that are not part of any event
        self._partial_line: list[bytes] = []
        self._data_lines: list[bytes] = []
        self._is_after_cr = False
        self._is_error = False

    def feed(self, chunk: bytes) -> list[str | dict[str, str]]:
        if self._is_after_cr:
            chunk = chunk.removeprefix(b"\n")
        last_byte = chunk[-1:]
        self._is_after_cr = last_byte == b"\r"
        lines = chunk.splitlines()  # unlike str's, this splits at CR, LF and CRLF only
        remainder = lines.pop() if last_byte not in b"\r\n" else b""
        if lines and self._partial_line:
            lines[0] = b"".join((*self._partial_line, lines[0]))
            self._partial_line.clear()
        if remainder:
            self._partial_line.append(remainder)

        events: list[str | dict[str, str]] = []
        for line in lines:
            if line.startswith(b"data: "):
                self._data_lines.append(line[6:])
            elif line:
                self._read_field(line)
            else:
                if self._data_lines:
                    data = b"\n".join(self._data_lines).decode(errors="replace")
                    events.append({"error": data} if self._is_error else data)
                    self._data_lines.clear()
                self._is_error = False
        return events

    def flush(self) -> list[str | dict[str, str]]:
        """Some servers close without the blank line that ends their last event."""
        self._is_after_cr = False
        return self.feed(b"\n\n")

    def _read_field(self, line: bytes) -> None:
        line = line.removeprefix(BOM_UTF8)
        name, _, value = line.partition(b":")
        if name == b"event":
            self._is_error = value.strip() == b"error"
        elif name in (b"data", b"error"):  # older llama.cpp builds have a field of their own for errors
            self._is_error |= name == b"error"
            self._data_lines.append(value.removeprefix(b" "))
        elif name not in (b"", b"id", b"retry"):
            self.unparsed_lines.append(line)
