"""A process that executes queued runs, and the periodic recovery and maintenance tasks."""

import asyncio
import signal
import time
from collections.abc import Callable

from django.conf import settings
from procrastinate import App
from procrastinate.worker import Worker

from chat.core import database
from chat.project.server import configure_event_loop
from chat.runs import maintenance
from chat.runs.cluster import queue, recovery
from chat.runs.cluster.connector import RetryingConnector
from chat.runs.executor import RunExecutor

HEARTBEATS_PER_TIMEOUT = 5
POLL_INTERVAL_SECONDS = 0.25  # a notification that arrives during a fetch is missed
WORKER_RETENTION_SECONDS = 7 * 24 * 3600  # a suspended worker can resume only while its row exists


async def run_worker(concurrency: int, on_ready: Callable[[], None]) -> None:
    """Return after SIGTERM or SIGINT, once running tool calls have finished and unfinished runs are requeued."""
    runner = RunExecutor()
    app = build_app(runner)
    worker = Worker(
        app,
        concurrency=concurrency,
        fetch_job_polling_interval=POLL_INTERVAL_SECONDS,
        abort_job_polling_interval=3600,  # cancellation uses a flag on the run instead
        update_heartbeat_interval=settings.TOOLCHAT_WORKER_TIMEOUT / HEARTBEATS_PER_TIMEOUT,
        stalled_worker_timeout=WORKER_RETENTION_SECONDS,
        delete_jobs="always",
        install_signal_handlers=False,
    )
    stop_event = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    async with configure_event_loop(), queue.serve_queue(), app.open_async():
        async with runner.manage_lifespan():
            fetch_task = asyncio.create_task(worker.run())
            fetch_task.add_done_callback(lambda _: stop_event.set())
            on_ready()
            await stop_event.wait()
            fetch_task.cancel()
            heartbeat_task = asyncio.create_task(_send_heartbeats(worker))
        # During a database outage the jobs cannot be finalized. Recovery requeues them later.
        await asyncio.wait([fetch_task], timeout=settings.TOOLCHAT_WORKER_TIMEOUT)
        heartbeat_task.cancel()
    if fetch_task.done() and not fetch_task.cancelled():
        fetch_task.result()
        raise RuntimeError("The Procrastinate worker exited without a stop signal.")


async def _send_heartbeats(worker: Worker) -> None:
    """Procrastinate stops its heartbeat as soon as it stops fetching, and a call may take longer than the timeout."""
    while worker.worker_id:
        await worker.app.job_manager.update_heartbeat(worker.worker_id)
        await asyncio.sleep(worker.update_heartbeat_interval)


def build_app(runner: RunExecutor) -> App:
    connector = RetryingConnector()
    app = App(connector=connector)
    timeout_seconds = settings.TOOLCHAT_WORKER_TIMEOUT

    @app.task(name=queue.RUN_TASK_NAME)
    async def execute_run(run_id: int) -> None:
        try:
            await runner.execute(run_id)
        except Exception as error:
            # Recovery requeues the run once the database is reachable.
            if not database.is_storage_failure(error):
                raise

    @app.periodic(cron=f"* * * * * */{max(1, timeout_seconds // HEARTBEATS_PER_TIMEOUT)}")
    @app.task(name="recover", queueing_lock="recover", priority=2)
    async def recover_runs(timestamp: int) -> None:
        # After an outage every heartbeat is stale, so live workers get one timeout to renew theirs.
        if time.monotonic() > connector.reachable_since + timeout_seconds:
            await recovery.recover_runs(app.job_manager)

    @app.periodic(cron="* * * * *")
    @app.task(name="keep_house", queueing_lock="keep_house", lock="keep_house", priority=1)
    def run_maintenance(timestamp: int) -> None:
        maintenance.run_maintenance_and_disconnect()

    return app
