"""Runs an evaluation's trials. All progress is in the database, so any web node can show it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from contextvars import Context

from cryptography.fernet import InvalidToken
from django.db import DatabaseError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from chat.core import database, events
from chat.core.unicode import to_storable
from chat.llm.errors import ProviderError
from tooladmin.checks.assertions import CheckResult
from tooladmin.checks.trial_runner import ProviderUnavailableError, TrialRunner
from tooladmin.models.checks import HEARTBEAT_SECONDS, Evaluation, Trial

logger = logging.getLogger(__name__)

MAX_CONCURRENT_TRIALS = 4
FAILURE_CODES = {ProviderUnavailableError: "no_model", InvalidToken: "bad_key", FileNotFoundError: "lost_file"}
RESULT_FIELDS = ("verdict", "reason", "detail", "replies")
USAGE_FIELDS = ("input_tokens", "output_tokens", "cost", "currency")

tasks: set[asyncio.Task[None]] = set()


def schedule_evaluation(evaluation: Evaluation) -> None:
    """Run `evaluation` on this server's event loop once the current transaction commits."""

    def start_task() -> None:
        tasks.add(task := asyncio.create_task(run_evaluation(evaluation)))
        task.add_done_callback(tasks.discard)

    if loop := events.serving_loop:
        transaction.on_commit(lambda: loop.call_soon_threadsafe(start_task, context=Context()))


async def run_evaluation(evaluation: Evaluation) -> None:
    """Returns when all trials have a verdict, or the evaluation was stopped or resumed elsewhere."""
    active_evaluation = Evaluation.objects.filter(
        pk=evaluation.pk, attempt=evaluation.attempt, recorded_state="running"
    )
    pending_ids = evaluation.trials.filter(verdict=Trial.Verdict.PENDING).order_by("pk").values_list("pk", flat=True)
    queue = iter(await database.run_read(lambda: list(pending_ids)))
    workers_task = asyncio.create_task(_run_workers(queue, active_evaluation))
    final_state = Evaluation.State.INTERRUPTED
    try:
        while not (await asyncio.wait([workers_task], timeout=HEARTBEAT_SECONDS))[0]:
            if not await database.run_write(active_evaluation.update, heartbeat_at=timezone.now()):
                return
        workers_task.result()
        final_state = Evaluation.State.COMPLETED
    except Exception:
        logger.exception("An evaluation was interrupted.")
    finally:
        workers_task.cancel()
        with suppress(DatabaseError):  # the heartbeat then expires, which reports an interruption
            await database.run_write(active_evaluation.update, recorded_state=final_state)


async def _run_workers(queue: Iterator[int], active_evaluation: QuerySet[Evaluation]) -> None:
    async with asyncio.TaskGroup() as workers:
        for _ in range(MAX_CONCURRENT_TRIALS):
            workers.create_task(_run_worker(queue, active_evaluation))


async def _run_worker(queue: Iterator[int], active_evaluation: QuerySet[Evaluation]) -> None:
    for trial_id in queue:
        trials = Trial.objects.filter(pk=trial_id, evaluation__in=active_evaluation, of_check__isnull=False)
        # None if its check was deleted or the evaluation stopped meanwhile.
        if trial := await database.run_read(trials.select_related("of_check__run", "assistant_version").first):
            result = await _run_trial(trial)
            trial.verdict, trial.reason, trial.detail = (
                result.verdict,
                result.reason,
                to_storable(result.detail),
            )
            await database.run_write(trials.update, **{name: getattr(trial, name) for name in RESULT_FIELDS})


async def _run_trial(trial: Trial) -> CheckResult:
    try:
        runner = await database.run_read(TrialRunner, trial)
        try:
            return await runner.run()
        finally:
            trial.replies = runner.get_truncated_replies()
            await database.run_write(_save_usage, runner)
    except ProviderError as error:
        return CheckResult(Trial.Verdict.ERROR, error.kind, error.detail)
    except Exception as error:
        if database.is_storage_failure(error):
            raise
        if type(error) not in FAILURE_CODES:
            logger.exception("A check could not be run.")
        return CheckResult(Trial.Verdict.ERROR, FAILURE_CODES.get(type(error), "internal"))


def _save_usage(runner: TrialRunner) -> None:
    """Usage is stored even if the check was deleted or the evaluation stopped, since the provider billed it."""
    runner.save_model_calls()
    Trial.objects.filter(pk=runner.trial.pk).update(**{name: getattr(runner.trial, name) for name in USAGE_FIELDS})
