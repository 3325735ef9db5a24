"""Requeues the runs of dead workers. Each step is idempotent and may be interrupted."""

import logging

from django.conf import settings
from django.db import transaction
from django.db.models import CharField, Exists, OuterRef
from django.db.models.functions import Cast
from procrastinate.contrib.django.models import ProcrastinateJob
from procrastinate.jobs import Status
from procrastinate.manager import JobManager

from chat.core import database
from chat.models import Run
from chat.runs.store import RunStore

logger = logging.getLogger(__name__)


async def recover_runs(jobs: JobManager) -> None:
    # Delete instead of retrying: a stalled worker that resumes finishes its job by id, so the next job needs a new id.
    for job in await jobs.get_stalled_jobs(seconds_since_heartbeat=settings.TOOLCHAT_WORKER_TIMEOUT):
        await jobs.finish_job(job, Status.FAILED, delete_job=True)
    for run_id, attempt in await database.run_read(find_orphaned_runs):
        await database.run_write(requeue_run, run_id, attempt)


def find_orphaned_runs() -> list[tuple[int, int]]:
    jobs = ProcrastinateJob._default_manager.filter(queueing_lock=Cast(OuterRef("pk"), CharField()))
    unfinished_runs = Run.objects.filter(finished_at=None).values_list("pk", "attempt")
    running_runs = unfinished_runs.filter(~Exists(jobs.filter(status=Status.DOING.value)), status=Run.Status.RUNNING)
    queued_runs = unfinished_runs.filter(~Exists(jobs), status=Run.Status.QUEUED)
    return list(running_runs.union(queued_runs, all=True))


@transaction.atomic
def requeue_run(run_id: int, attempt: int) -> None:
    """Take over the run and queue it again, unless another worker has claimed it since `attempt`."""
    unclaimed_run = Run.objects.select_for_update(skip_locked=True).filter(pk=run_id, attempt=attempt)
    if unclaimed_run.exists() and (store := RunStore.claim_run(run_id, True)):
        store.release_run(None, [], None, requeue=True)
        logger.warning("A run had no worker and was queued again.", extra={"run": run_id})
