"""State changes that come from outside a run's execution: stop, approval, denial and loss of access."""

from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from chat.accounts import access
from chat.core import events
from chat.core.limits import limits
from chat.models import Run, ToolCall
from chat.runs import lifecycle
from chat.runs.lifecycle import Failure
from chat.tools import pipeline
from chat.tools.definition import Status

APPROVAL_EXPIRED_MESSAGE = "Nobody approved this call in time."


@transaction.atomic
def stop_run(run_id: int, failure: lifecycle.Failure | None = None) -> Run:
    """End a run as cancelled or, with `failure`, as failed."""
    run = lifecycle.lock_run(run_id)
    if run.status == Run.Status.RUNNING:
        # The execution aborts the run itself, because the latest streamed text is only in its memory.
        lifecycle.set_status(run, Run.Status.RUNNING, cancel_requested=True, failure=failure.code if failure else "")
        events.publish_on_commit(events.get_run_group(run.conversation_id), {"type": "stop", "run": run.pk})
    elif run.is_active:
        lifecycle.abort_run(run, failure)
    return run


@transaction.atomic
def decide_call(call: ToolCall, user: User | None, *, denial_message: str | None = None) -> bool:
    """Approve `call`, or deny it with `denial_message` for the model. Return False if it is already decided."""
    if call.run_id is None:
        return False
    if call.created_at < _get_approval_cutoff():  # maintenance may not have run since the call expired
        user, denial_message = None, APPROVAL_EXPIRED_MESSAGE
    run = lifecycle.lock_run(call.run_id)
    fields = (
        lifecycle.build_outcome_fields(pipeline.build_rejection(Status.DENIED, denial_message))
        if denial_message
        else {"status": Status.READY}
    )
    pending_call = ToolCall.objects.filter(pk=call.pk, status=Status.AWAITING_APPROVAL)
    if not pending_call.update(decided_by=user, decided_at=timezone.now(), **fields):
        return False
    if run.status == Run.Status.AWAITING_APPROVAL:
        lifecycle.set_status(run, Run.Status.QUEUED)
        lifecycle.dispatch_run(run.pk)
    else:
        events.publish_change(run.conversation_id)
        events.publish_on_commit(events.get_run_group(run.conversation_id), {"type": "decided"})
    return True


def expire_approvals() -> None:
    for call in ToolCall.objects.filter(status=Status.AWAITING_APPROVAL, created_at__lt=_get_approval_cutoff()):
        decide_call(call, None, denial_message=APPROVAL_EXPIRED_MESSAGE)


def _get_approval_cutoff() -> datetime:
    return timezone.now() - timedelta(seconds=limits.approval_seconds)


ACCESS_LOST = Failure("no_assistant")


def get_authorized_user(run: Run) -> User | None:
    """Return the current row of the user of `run`, or None if that user may no longer use its assistant."""
    user = access.find_active_user(run.user_id) if run.user_id else None
    return user if user and run.assistant_id and access.get_published_version(user, run.assistant_id) else None


def stop_unauthorized_runs(**filters: object) -> None:
    """Check the unfinished runs that match `filters`, including those that stream or await approval."""
    for run in Run.objects.filter(finished_at=None, cancel_requested=False, **filters):
        if not get_authorized_user(run):
            stop_run(run.pk, ACCESS_LOST)
