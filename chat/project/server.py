"""uvicorn, with the run queue started before it and drained after it."""

import asyncio
import gc
import resource
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib import import_module

import uvicorn
from django.conf import settings

from chat.core import events, http_client
from chat.project.asgi import build_application

GIL_SWITCH_SECONDS = 0.001
MAX_UNSENT_BYTES = 64 * 1024
# The kernel has this option even where Python was built against headers that lack it; 25 is its number on Linux.
TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)


@asynccontextmanager
async def configure_event_loop() -> AsyncIterator[None]:
    """Register the running loop as the receiver of events from threads, and tune the process for many streams."""
    events.serving_loop = asyncio.get_running_loop()
    # Every socket and every stream is an open file, and the usual soft limit is 1,024.
    with suppress(ValueError):
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    # Objects loaded so far are never freed, and scanning them in a full collection would stall every stream.
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)
    # A request releases the GIL hundreds of times, and beside a busy thread it waits this long to get it back.
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    try:
        yield
    finally:
        events.serving_loop = None
        await http_client.close_clients()


class Server(uvicorn.Server):
    def __init__(self) -> None:
        config = uvicorn.Config(
            build_application(),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=5,
            ws_max_size=1024,
            # Frames are small, and a compressor would take 100 kB per socket.
            ws_per_message_deflate=False,
        )
        super().__init__(config)
        self.exit_stack = AsyncExitStack()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self.exit_stack.enter_async_context(configure_event_loop())
        await self.exit_stack.enter_async_context(import_module(settings.TOOLCHAT_QUEUE).serve_queue())
        for listener in sockets or ():
            # Otherwise the kernel buffers megabytes for a stalled client, all of which must be rendered.
            with suppress(OSError):
                listener.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self.exit_stack.aclose()
