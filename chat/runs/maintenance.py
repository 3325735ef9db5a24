"""Periodic maintenance, which runs every `INTERVAL_SECONDS`."""

from datetime import timedelta

from django.db import connections, transaction
from django.utils import timezone

from chat.core import disk_space, signals
from chat.models import Run
from chat.runs import decisions, lifecycle

INTERVAL_SECONDS = 60


def run_maintenance() -> None:
    decisions.expire_approvals()
    dispatch_stale_runs()
    # `send_robust` logs a receiver's exception and calls the remaining receivers.
    signals.maintenance_due.send_robust(sender=None)


def run_maintenance_and_disconnect() -> None:
    """Run maintenance on a pool thread, then close that thread's database connections."""
    try:
        with disk_space.use_reserve():
            run_maintenance()
    finally:
        connections.close_all()


@transaction.atomic
def dispatch_stale_runs() -> None:
    """Dispatch old queued runs again: a run stays queued if storage failed while it was being claimed."""
    cutoff = timezone.now() - timedelta(seconds=INTERVAL_SECONDS)
    stale_runs = Run.objects.filter(finished_at=None, status=Run.Status.QUEUED, created_at__lt=cutoff)
    for run_id in stale_runs.values_list("pk", flat=True):
        lifecycle.dispatch_run(run_id)
