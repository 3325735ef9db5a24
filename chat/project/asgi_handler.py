"""Django's views behind ASGI, on bounded pools of threads that users share fairly.

The stock handler starts a thread and a database connection for each request, hops threads twice for each
middleware, and reads a streamed response into memory before sending it. Reading one conversation through the API
takes 8.5 ms of CPU with it, and 4.2 ms with this handler.

This is the only module that uses the undocumented methods of `ASGIHandler`.
tests/project/test_library_internals.py fails when they change.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from weakref import WeakValueDictionary

from django.conf import settings
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.db import connections
from django.http import HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.template.defaultfilters import filesizeformat
from django.utils import translation
from django.utils.translation import gettext as _

from chat.core.fair_executor import FairExecutor
from chat.core.limits import MEGABYTE, limits
from chat.web.api.json_codec import release_parsed_body
from chat.web.requesters import Requester, identify_requester
from chat.web.responses import build_text_response

READ_METHODS = ("GET", "HEAD")
LARGE_BODIES_PER_USER = 2
RESPONSES_PER_USER = 6  # each is in memory, or has a download thread, until the client has read it
IN_MEMORY_BYTES = 64 * 1024
IDLE_TIMEOUT_SECONDS = 60
MULTIPART_OVERHEAD_BYTES = MEGABYTE
# The field of `Limits` that bounds the file of each upload route.
UPLOAD_PATHS = {"/api/attachments/": "attachment_bytes", "/api/conversations/import/": "archive_bytes"}
ADMIN_IMPORT_PATHS = {"/api/import/", "/api/tools/import/", "/dashboard/tools/import/", "/dashboard/tools/restore/"}


class BodyTooLarge(Exception):
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes


class BodyTimeout(Exception):
    """The client sent nothing for `IDLE_TIMEOUT_SECONDS`."""


class UserSemaphores:
    """One semaphore for each user, which exists while a request holds it or waits for it."""

    def __init__(self, permit_count: int) -> None:
        self._permit_count = permit_count
        self._semaphores: WeakValueDictionary[int | str, asyncio.Semaphore] = WeakValueDictionary()

    def __getitem__(self, user_key: int | str) -> asyncio.Semaphore:
        return self._semaphores.setdefault(user_key, asyncio.Semaphore(self._permit_count))


class PooledHandler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        # Reads compete for the GIL, so a user gets few threads. Writes mostly wait for a commit, which they share.
        self.read_executor = FairExecutor("read-requests", thread_count=6, threads_per_user=2)
        self.write_executor = FairExecutor("write-requests", thread_count=12, threads_per_user=8)
        self.chunk_semaphores = UserSemaphores(1)  # so that a user's download threads work one at a time
        self.large_body_semaphores = UserSemaphores(LARGE_BODIES_PER_USER)
        self.response_semaphores = UserSemaphores(RESPONSES_PER_USER)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_with_timeout(message: Any) -> None:
            await asyncio.wait_for(send(message), IDLE_TIMEOUT_SECONDS)

        with suppress(RequestAborted, TimeoutError):
            try:
                await self.serve_request(scope, receive, send_with_timeout)
            except BodyTooLarge as error:
                await self.send_response(build_too_large_response(scope, error.limit_bytes), send_with_timeout)
            except BodyTimeout:
                await self.send_response(HttpResponse(status=408, headers={"Connection": "close"}), send_with_timeout)

    async def serve_request(self, scope: Any, receive: Any, send: Any) -> None:
        is_large, is_read = may_be_large(scope), scope["method"] in READ_METHODS
        requester = await identify_requester(scope, use_cache=not is_large)
        async with AsyncExitStack() as permits:
            if is_large:
                await permits.enter_async_context(self.large_body_semaphores[requester.key])
            with SpooledTemporaryFile(IN_MEMORY_BYTES, dir=settings.FILE_UPLOAD_TEMP_DIR) as body_file:
                # Given no body, the view rejects a forbidden request with its usual 401, 403 or redirect.
                if not (is_large and is_route_forbidden(scope, requester)):
                    await read_body(scope, receive, body_file)
                if is_read:
                    await permits.enter_async_context(self.response_semaphores[requester.key])
                chunk_semaphore = self.chunk_semaphores[requester.key]
                executor = self.read_executor if is_read else self.write_executor
                response = await executor.run(requester.key, self.call_view, scope, body_file, chunk_semaphore)
            if isinstance(response, StreamingHttpResponse):
                await self.stream_response(response, receive, send)
            else:
                await self.send_response(response, send)

    def call_view(self, scope: Any, body_file: IO[bytes], chunk_semaphore: asyncio.Semaphore) -> HttpResponseBase:
        signals.request_started.send(sender=type(self), scope=scope)
        request, error_response = self.create_request(scope, body_file)
        response = self.get_response(request) if request else error_response
        assert response is not None
        if isinstance(response, StreamingHttpResponse):
            response.streaming_content = iterate_in_thread(iter(response), response, chunk_semaphore)
        else:
            response.close()
            release_request(request, response)
        return response

    async def stream_response(self, response: StreamingHttpResponse, receive: Any, send: Any) -> None:
        send_task = asyncio.create_task(self.send_response(response, send))
        # The next message can only be `http.disconnect`.
        disconnect_task = asyncio.ensure_future(receive())
        await asyncio.wait([send_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        disconnect_task.cancel()
        if not send_task.cancel():
            send_task.result()


def release_request(request: ASGIRequest | None, response: HttpResponseBase) -> None:
    """Break the reference cycles between a finished request, its DRF view and `response`.

    They contain the parsed body and the unrendered data. The garbage collector counts objects and ignores their sizes,
    so it would let gigabytes accumulate.
    """
    context = vars(response).pop("renderer_context", {})
    vars(response).pop("data", None)
    if api_request := context.get("request"):
        release_parsed_body(api_request.parser_context)
    for instance in filter(None, (request, api_request, context.get("view"))):
        vars(instance).clear()


def build_too_large_response(scope: Any, limit_bytes: int) -> HttpResponse:
    with translation.override(translation.get_language_from_request(ASGIRequest(scope, BytesIO()))):
        message = _("The request is too large: the limit is %(limit)s.") % {"limit": filesizeformat(limit_bytes)}
    return (
        JsonResponse({"detail": message}, status=413)
        if scope["path"].startswith("/api/")
        else build_text_response(message, 413)
    )


async def iterate_in_thread(
    chunks: Iterator[bytes], response: HttpResponseBase, semaphore: asyncio.Semaphore
) -> AsyncIterator[bytes]:
    """Yield `chunks` as the client reads them, from one thread, because a database cursor is bound to its thread."""
    thread = ThreadPoolExecutor(1, "download")
    try:
        while True:
            async with semaphore:
                chunk = await asyncio.wrap_future(thread.submit(next, chunks, None))
            if chunk is None:
                return
            yield chunk
    finally:
        thread.submit(response.close)
        thread.submit(connections.close_all)
        thread.shutdown(wait=False)


def may_be_large(scope: Mapping[str, Any]) -> bool:
    headers = dict(scope["headers"])
    return b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > IN_MEMORY_BYTES


def is_route_forbidden(scope: Mapping[str, Any], requester: Requester) -> bool:
    """Whether the route takes large bodies, but not from `requester`."""
    if scope["path"] in ADMIN_IMPORT_PATHS:
        return not requester.is_superuser
    return scope["path"] in UPLOAD_PATHS and not requester.is_authenticated


async def read_body(scope: Mapping[str, Any], receive: Any, body_file: IO[bytes]) -> None:
    """Raise `BodyTooLarge` at once if `Content-Length` exceeds the route's limit, or else as soon as the body does."""
    headers = dict(scope["headers"])
    limit_bytes, overhead_bytes = _get_body_limit(scope["path"], headers.get(b"content-type", b""))
    byte_count, has_more = 0, True
    if int(headers.get(b"content-length", 0)) > limit_bytes + overhead_bytes:
        raise BodyTooLarge(limit_bytes)
    while has_more:
        try:
            message = await asyncio.wait_for(receive(), IDLE_TIMEOUT_SECONDS)
        except TimeoutError:
            raise BodyTimeout from None
        if message["type"] == "http.disconnect":
            raise RequestAborted
        chunk, has_more = message.get("body", b""), message.get("more_body", False)
        byte_count += len(chunk)
        if byte_count > limit_bytes + overhead_bytes:
            raise BodyTooLarge(limit_bytes)
        if byte_count > IN_MEMORY_BYTES:
            await asyncio.to_thread(body_file.write, chunk)
        else:
            body_file.write(chunk)
    body_file.seek(0)


def _get_body_limit(path: str, content_type: bytes) -> tuple[int, int]:
    """Return the limit on the content, and the allowance for its encoding."""
    if path in ADMIN_IMPORT_PATHS:
        return limits.import_bytes, settings.DATA_UPLOAD_MAX_MEMORY_SIZE - limits.import_bytes
    if path in UPLOAD_PATHS and content_type.startswith(b"multipart/form-data"):
        return getattr(limits, UPLOAD_PATHS[path]), MULTIPART_OVERHEAD_BYTES
    return limits.request_bytes, 0
