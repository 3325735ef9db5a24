"""Executes runs in this process: stores the agent loop's progress and publishes it to watchers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from cryptography.fernet import InvalidToken
from django.db import transaction

from chat.agent.context_window import Truncation
from chat.agent.loop import run_loop
from chat.agent.plan import ModelReply, StepCall
from chat.core import database, events
from chat.core.errors import UploadsUnavailable
from chat.core.events import Event
from chat.core.outages import OutageLogger
from chat.llm.client import Attempt
from chat.llm.errors import ProviderError
from chat.llm.reply import OnDelta
from chat.models import Run
from chat.runs import titles
from chat.runs.broadcast import LiveReply
from chat.runs.lifecycle import Failure
from chat.runs.store import RunAborted, RunStore, StreamSnapshot, Superseded
from chat.tools.definition import CallContext, Outcome, Status

logger = logging.getLogger(__name__)

STORAGE_RETRY_SECONDS = 2


class ShuttingDown(Exception):
    """The process is shutting down, so no new model call or tool call may start."""


class Execution:
    """One attempt at a run, from its claim until it ends, is suspended or is queued again."""

    def __init__(self, store: RunStore, get_frame_seconds: Callable[[], float]) -> None:
        self.store = store
        self.is_shutting_down = False
        self.live_reply: LiveReply | None = None
        self._get_frame_seconds = get_frame_seconds
        self._watcher_group = events.get_watcher_group(store.run.conversation_id)
        self._outbox = events.Outbox()
        self._started_calls: dict[int, StepCall] = {}  # until their outcomes are stored
        self._decision_event = asyncio.Event()
        self._loop_task: asyncio.Task[None] | None = None

    async def run(self) -> None:
        async with (
            self._outbox,
            events.subscribe_to_groups([events.get_run_group(self.store.run.conversation_id)], self._on_event),
        ):
            self._loop_task = asyncio.create_task(self._run_agent_loop())
            try:
                await self._loop_task
            except Superseded:
                pass
            except asyncio.CancelledError, ShuttingDown:
                # After Stop, `cancel_requested` is set and the run is aborted. Otherwise it is queued again.
                await self._release_run(requeue=True)
            except Exception as error:
                await self._release_run(self._to_failure(error))

    def interrupt_run(self) -> None:
        if self._loop_task and not self._loop_task.cancelling():
            self._loop_task.cancel()

    @property
    def is_calling_tools(self) -> bool:
        return bool(self._started_calls)

    def build_snapshot(self) -> StreamSnapshot | None:
        if not (live_reply := self.live_reply):
            return None
        first_text_ms = (
            round((live_reply.first_text_at - live_reply.started_at) * 1000) if live_reply.first_text_at else None
        )
        return StreamSnapshot(
            live_reply.id,
            live_reply.build_parts(),
            first_text_ms,
            round((time.monotonic() - live_reply.started_at) * 1000),
        )

    async def begin_attempt(self, attempt: Attempt, truncation: Truncation) -> OnDelta:
        if self.is_shutting_down:
            raise ShuttingDown
        model_call_id = await database.run_write(self.store.begin_attempt, attempt, truncation)
        self.live_reply = LiveReply(model_call_id, self._publish_event, self._get_frame_seconds, self.store.leaf_id)
        return self.live_reply.add_delta

    async def fail_attempt(self, error: ProviderError) -> None:
        await database.run_write(self.store.fail_attempt, self._end_stream(), error)
        self.live_reply = None

    async def save_reply(self, model_reply: ModelReply, calls: list[StepCall], *, is_last: bool) -> None:
        await database.run_write(self.store.save_reply, self._end_stream(), model_reply, calls, is_last)
        self.live_reply = None

    async def start_call(self, call: StepCall) -> CallContext | Outcome:
        if self.is_shutting_down:
            raise ShuttingDown
        self._started_calls[call.id] = call
        return await database.run_write(self.store.start_call, call)

    async def finish_call(self, call: StepCall) -> None:
        await database.run_write(self.store.finish_call, call)
        self._started_calls.pop(call.id, None)

    async def wait_for_decision(self) -> None:
        await self._decision_event.wait()

    async def read_decisions(self, pending_calls: list[StepCall], *, suspend_if_undecided: bool) -> bool:
        self._decision_event.clear()
        return await database.run_write(self.store.read_decisions, pending_calls, suspend_if_undecided)

    async def _run_agent_loop(self) -> None:
        plan, progress = await database.run_read(self.store.load_plan)
        await run_loop(plan, progress, self)

    def _end_stream(self) -> StreamSnapshot:
        snapshot = self.build_snapshot()
        assert self.live_reply and snapshot
        self.live_reply.flush_deltas()
        return snapshot

    def _publish_event(self, event: Event) -> None:
        self._outbox.publish(self._watcher_group, event)

    def _on_event(self, event: Event) -> None:
        match event["type"]:
            case "stop" if event["run"] == self.store.run.pk:
                self.interrupt_run()
            case "decided" | "recheck":
                self._decision_event.set()
            case "snapshot" if self.live_reply and self.live_reply.first_text_at:
                self._outbox.send_reply(event["reply_to"], self.live_reply.build_snapshot())

    async def _release_run(self, failure: Failure | None = None, *, requeue: bool = False) -> None:
        """Call `store.release_run`, and retry during a storage outage: the partial reply is only in memory."""
        snapshot = self._end_stream() if self.live_reply else None
        unsaved_calls = [call for call in self._started_calls.values() if call.status is not Status.RUNNING]
        while True:
            try:
                with suppress(Superseded):
                    await database.run_write(self.store.release_run, snapshot, unsaved_calls, failure, requeue)
                return
            except Exception as error:
                if self.is_shutting_down or not database.is_storage_failure(error):
                    raise
            self._publish_event({"type": "unsaved"})
            await asyncio.sleep(STORAGE_RETRY_SECONDS)

    def _to_failure(self, error: Exception) -> Failure | None:
        match error:
            case RunAborted():
                return error.failure
            case ProviderError():
                return Failure(error.kind, error.detail)
            case InvalidToken():
                return Failure("bad_key")
            case FileNotFoundError():
                return Failure("lost_file")
            case UploadsUnavailable():
                return Failure("uploads")
        logger.error("A run failed.", exc_info=error, extra={"run": self.store.run.pk})
        return Failure("storage" if database.is_storage_failure(error) else "internal")


CHECKPOINT_SECONDS = 2
FRAME_SECONDS = 0.05
FRAMES_PER_SECOND = 2500  # for the whole process: above this rate the interval between frames increases
STREAM_GRACE_SECONDS = 5


class RunExecutor:
    def __init__(self) -> None:
        self.executions: dict[Execution, asyncio.Future[None]] = {}
        self.is_draining = False

    async def execute(self, run_id: int, *, take_over: bool = False) -> None:
        """Execute the run until it ends, is suspended or is queued again. A duplicate call does nothing."""
        if self.is_draining or not (store := await database.run_write(RunStore.claim_run, run_id, take_over)):
            return
        execution = Execution(store, self._get_frame_seconds)
        execution.is_shutting_down = self.is_draining
        self.executions[execution] = asyncio.get_running_loop().create_future()
        try:
            await execution.run()
        finally:
            self.executions.pop(execution).set_result(None)
        if store.is_first_turn and not self.is_draining:
            await titles.generate_title(run_id)

    @asynccontextmanager
    async def manage_lifespan(self) -> AsyncIterator[None]:
        """Save checkpoints for the duration of the block, and drain on exit."""
        checkpoint_task = asyncio.create_task(self._run_checkpoint_loop())
        try:
            yield
        finally:
            await self.drain_runs()
            checkpoint_task.cancel()

    async def drain_runs(self) -> None:
        """Wait for running tool calls, give streams `STREAM_GRACE_SECONDS`, and requeue the unfinished runs."""
        self.is_draining = True
        for execution in self.executions:
            execution.is_shutting_down = True
        while self.executions:
            await asyncio.wait(self.executions.values(), timeout=STREAM_GRACE_SECONDS)
            for execution in self.executions:
                if not execution.is_calling_tools:
                    execution.interrupt_run()

    def _get_frame_seconds(self) -> float:
        return max(FRAME_SECONDS, len(self.executions) / FRAMES_PER_SECOND)

    async def _run_checkpoint_loop(self) -> None:
        saved_sequences: dict[int, int] = {}
        outage = OutageLogger("Storage for checkpoints")
        while True:
            await asyncio.sleep(CHECKPOINT_SECONDS)
            executions = list(self.executions)
            if not executions:
                continue
            sequences = {
                execution.live_reply.id: execution.live_reply.sequence
                for execution in executions
                if execution.live_reply
            }
            changed_executions = [
                execution
                for execution in executions
                if execution.live_reply
                and execution.live_reply.sequence != saved_sequences.get(execution.live_reply.id, 0)
            ]
            drafts = [snapshot for execution in changed_executions if (snapshot := execution.build_snapshot())]
            try:
                current_attempts = await database.run_write(
                    _save_checkpoint, drafts, [execution.store.run.pk for execution in executions]
                )
            except Exception as error:
                outage.record_failure(error)
                continue
            outage.record_success()
            saved_sequences = sequences
            for execution in executions:
                if current_attempts.get(execution.store.run.pk) != execution.store.run.attempt:
                    execution.interrupt_run()


def _save_checkpoint(drafts: list[StreamSnapshot], run_ids: list[int]) -> dict[int, int]:
    """Save `drafts` in one commit. Return `attempt` by id for the uncancelled runs, to detect a lost stop event."""
    if drafts:
        with transaction.atomic():
            for draft in drafts:
                draft.save()
    return dict(Run.objects.filter(pk__in=run_ids, cancel_requested=False).values_list("pk", "attempt"))
