"""The cluster's queue. A job only triggers an attempt to claim a run; the run's row holds all state."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction
from django.db.backends.signals import connection_created
from procrastinate.contrib.django import app
from procrastinate.exceptions import AlreadyEnqueued

RUN_TASK_NAME = "answer"


def dispatch_run(run_id: int) -> None:
    """Queue a job in the current transaction, unless one is already queued for `run_id`."""
    with suppress(AlreadyEnqueued), transaction.atomic():
        app.configure_task(RUN_TASK_NAME, queueing_lock=str(run_id)).defer(run_id=run_id)


@asynccontextmanager
async def serve_queue() -> AsyncIterator[None]:
    connection_created.connect(_limit_idle_transactions)
    # Connects now, so that a wrong REDIS_URL shows in the log at once.
    await get_channel_layer().group_send("nobody", {})
    yield


def _limit_idle_transactions(connection: Any, **kwargs: Any) -> None:
    """A node that freezes inside a transaction would otherwise hold its rows for ever."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET idle_in_transaction_session_timeout = '{settings.TOOLCHAT_WORKER_TIMEOUT}s'")
