"""The queue for one process: runs are tasks on the web server's own event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Any

from django.db import transaction

from chat.core import database, events
from chat.models import Run
from chat.runs import maintenance
from chat.runs.executor import RunExecutor

logger = logging.getLogger(__name__)

executor = RunExecutor()
tasks: set[asyncio.Task[None]] = set()


def dispatch_run(run_id: int) -> None:
    """Start the run on commit. Without a serving loop, the run stays queued until a server starts."""
    if loop := events.serving_loop:
        # A fresh context, or the run would inherit the request's language and database connection.
        transaction.on_commit(lambda: loop.call_soon_threadsafe(_start_task, run_id, False, context=Context()))


@asynccontextmanager
async def serve_queue() -> AsyncIterator[None]:
    """Execute runs for the duration of the block. No other server exists, so a running run indicates a crash."""
    unfinished_runs = Run.objects.filter(finished_at=None).exclude(status=Run.Status.AWAITING_APPROVAL).order_by("pk")
    executor.is_draining = False
    async with executor.manage_lifespan():
        for run_id in await database.run_read(list, unfinished_runs.values_list("pk", flat=True)):
            _start_task(run_id, take_over=True)
        maintenance_task = asyncio.create_task(_run_maintenance_loop())
        try:
            yield
        finally:
            maintenance_task.cancel()


def _start_task(run_id: int, take_over: bool) -> None:
    task = asyncio.create_task(_log_exceptions(executor.execute(run_id, take_over=take_over)))
    tasks.add(task)
    task.add_done_callback(tasks.discard)


async def _run_maintenance_loop() -> None:
    while True:
        await asyncio.sleep(maintenance.INTERVAL_SECONDS)
        await _log_exceptions(asyncio.to_thread(maintenance.run_maintenance_and_disconnect))


async def _log_exceptions(coroutine: Coroutine[Any, Any, None]) -> None:
    try:
        await coroutine
    except Exception:
        logger.exception("Background work failed.")
