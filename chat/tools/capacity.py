"""The threads, connections, subprocesses and buffers that tool calls share, each with a limit per user."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from chat.core.fair_executor import FairExecutor

# Less data is processed on the event loop, where it takes less time than a switch of threads.
MAX_INLINE_SIZE = 2**14
# Parsed JSON takes up to 50 times its size, so more data than this is processed for one call at a time.
MAX_CONCURRENT_SIZE = 2**20

handler_pool = FairExecutor("tool-handler", thread_count=32, threads_per_user=8)
sqlite_pool = FairExecutor("tool-sqlite", thread_count=12, threads_per_user=2)
postgres_pool = FairExecutor("tool-postgres", thread_count=32, threads_per_user=4)
subprocess_pool = FairExecutor("tool-subprocess", thread_count=6, threads_per_user=2)
large_response_pool = FairExecutor("tool-response", thread_count=8, threads_per_user=2)
_processing_pool = FairExecutor("tool-result", thread_count=3, threads_per_user=1)
_serial_pool = ThreadPoolExecutor(1, "tool-large-result")  # `large_response_pool` limits each user's share of its queue


async def process_data[T](user_id: int, size: int, function: Callable[..., T], *args: Any) -> T:
    """Call the CPU-bound `function` on `size` bytes or characters without blocking the event loop."""
    if size > MAX_CONCURRENT_SIZE:
        return await asyncio.wrap_future(_serial_pool.submit(function, *args))
    return function(*args) if size <= MAX_INLINE_SIZE else await _processing_pool.run(user_id, function, *args)


@asynccontextmanager
async def reserve_slot(pool: FairExecutor, user_id: int) -> AsyncIterator[None]:
    """Occupy one idle thread of `pool`, which makes it a fair semaphore that works across event loops."""
    acquired: Future[None] = Future()
    released = threading.Event()

    def occupy_thread() -> None:
        if acquired.set_running_or_notify_cancel():
            acquired.set_result(None)
            released.wait()

    pool.submit(user_id, occupy_thread)
    try:
        await asyncio.wrap_future(acquired)
        yield
    finally:
        released.set()
