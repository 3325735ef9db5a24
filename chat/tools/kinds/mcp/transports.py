"""The HTTP and stdio transports of an MCP session, which bound and record what the server sends."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

import anyio
import httpx
import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from chat.core import http_client, strict_json
from chat.core.limits import limits
from chat.llm.response_stream import EventSplitter
from chat.tools import authentication, capacity, http_transport
from chat.tools.call import Call, ToolError, ToolInterruptedError
from chat.tools.kinds.mcp.config import McpConfig

# How long a server gets to end its session or to exit. A call's result and Stop both wait for this.
SHUTDOWN_SECONDS = 0.5


class MessageLog:
    """The server's messages as it wrote them. The SDK rounds their numbers, and mixes its errors with the server's."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.messages: list[str] = []
        self.error: ToolError | None = None  # the SDK reports a transport's error as a closed connection
        self._byte_count = 0

    def clear(self) -> None:
        self.messages, self._byte_count = [], 0

    async def count_bytes(self, chunk: bytes) -> None:
        self._byte_count += len(chunk)
        if self._byte_count > limits.response_bytes:
            self.error = ToolInterruptedError(
                f"The MCP server's response is too large: over {limits.response_bytes:,} bytes."
            )
            raise self.error
        await self.call.reserve_memory(self._byte_count)


@asynccontextmanager
async def open_stdio_transport(server: StdioServerParameters, log: MessageLog) -> AsyncIterator[tuple[Any, Any]]:
    """Replaces the SDK's transport, which buffers a line of any length."""
    incoming_sender, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, outgoing_receiver = anyio.create_memory_object_stream[SessionMessage]()

    async def read_messages(stdout: Any) -> None:
        buffer = bytearray()
        with incoming_sender, suppress(ToolError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for chunk in stdout:
                await log.count_bytes(chunk)
                buffer += chunk
                if b"\n" in chunk:
                    *lines, buffer = buffer.split(b"\n")
                    for line in (line for line in lines if b"jsonrpc" in line):  # servers also print logs here
                        log.messages.append(text := line.decode(server.encoding, "replace"))
                        with suppress(ValueError):
                            await incoming_sender.send(SessionMessage(jsonrpc_message_adapter.validate_json(text)))

    async def write_messages(stdin: Any) -> None:
        with outgoing_receiver, suppress(OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in outgoing_receiver:
                text = message.message.model_dump_json(by_alias=True, exclude_unset=True)
                await stdin.send(f"{text}\n".encode(server.encoding))

    with incoming_sender, incoming, outgoing, outgoing_receiver:
        async with _run_process(server, log.call) as process, anyio.create_task_group() as tasks:
            tasks.start_soon(read_messages, process.stdout)
            tasks.start_soon(write_messages, process.stdin)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def _run_process(server: StdioServerParameters, call: Call) -> AsyncIterator[Any]:
    async with capacity.reserve_slot(capacity.subprocess_pool, call.context.caller.id):
        try:
            process: Any = await anyio.open_process(
                [server.command, *server.args],
                env=get_default_environment() | (server.env or {}),
                cwd=server.cwd,
                stderr=None,
                start_new_session=True,
            )
        except OSError as error:
            program_name = Path(server.command).name  # members read this, so it has no directory
            raise ToolError(f"The MCP server {program_name!r} could not be started: {error.strerror}.") from error
        async with process:
            try:
                yield process
            finally:
                with anyio.move_on_after(SHUTDOWN_SECONDS, shield=True):
                    await process.stdin.aclose()
                    await process.wait()
                if process.returncode is None:
                    await terminate_posix_process_tree(process, SHUTDOWN_SECONDS)


class SharedHttpTransport(httpx2.AsyncBaseTransport):
    """Sends the SDK's requests through `http_client`, so that its address, proxy and cookie rules apply."""

    def __init__(self, log: MessageLog) -> None:
        self._log = log

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        message = strict_json.load_trusted(body.decode()) if body else {}
        response = await self._send_request(request, is_tool_call=message.get("method") == "tools/call")
        if response.status_code in (401, 403, 413, 429) and request.method == "POST":
            await response.aclose()
            raise ToolError(f"The MCP server answered {response.status_code} {response.reason_phrase}.")
        stream = _RecordedStream(response, self._log)
        sdk_response = httpx2.Response(response.status_code, headers=response.headers.raw, stream=stream)
        if response.status_code == 200 and "id" in message and not stream.is_event_stream:
            _require_rpc_response(await sdk_response.aread())
        return sdk_response

    async def _send_request(self, request: httpx2.Request, *, is_tool_call: bool) -> httpx.Response:
        call = self._log.call
        config = cast(McpConfig, call.tool.config)
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"cookie"]
        http_request = httpx.Request(request.method, str(request.url), headers=headers, content=request.content)
        http_request.headers["Accept-Encoding"] = "identity"
        http_request.extensions["timeout"] = http_transport.get_timeouts(call.timeout_seconds) | (
            {"read": SHUTDOWN_SECONDS} if request.method == "DELETE" else {}
        )
        for force_refresh in (False, True) if authentication.uses_oauth(config) else (False,):
            http_request.headers.update(
                (await authentication.build_auth_parameters(call, config, force_refresh=force_refresh)).headers
            )
            call.sent |= is_tool_call
            try:
                response = await http_client.get_client().send(http_request, stream=True)
            except httpx.HTTPError as error:
                if is_tool_call and isinstance(error, http_client.NOT_SENT_ERRORS):
                    call.sent = False
                raise ToolInterruptedError(http_transport.describe_error(error)) from error
            if is_tool_call and response.is_client_error:
                call.sent = False
            if response.status_code != 401:
                break
            await response.aclose()
        return response


def _require_rpc_response(body: bytes) -> None:
    """The SDK treats an echoed request as one from the server, and would wait for a response until the timeout."""
    if b'"jsonrpc"' not in body or not (b'"result"' in body or b'"error"' in body):
        raise ToolInterruptedError("This address does not answer as an MCP server does.")


class _RecordedStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx.Response, log: MessageLog) -> None:
        self._response = response
        self._log = log
        self.is_event_stream = response.headers.get("Content-Type", "").lower().startswith("text/event-stream")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        splitter, body = EventSplitter(), bytearray()
        try:
            async for chunk in self._response.aiter_bytes():
                await self._log.count_bytes(chunk)
                if self.is_event_stream:
                    self._log.messages += [data for data in splitter.feed(chunk) if isinstance(data, str)]
                else:
                    body += chunk
                yield chunk
        except httpx.HTTPError as error:
            raise httpx2.ReadError(http_transport.describe_error(error)) from error
        self._log.messages.append(body.decode(errors="replace"))

    async def aclose(self) -> None:
        await self._response.aclose()
