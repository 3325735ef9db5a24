"""State transitions of a run. Each requires a transaction that has locked the run's row."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from chat.conversations import continuations
from chat.core import events, signals
from chat.core.limits import limits
from chat.core.unicode import to_storable
from chat.llm.parts import Part, Reasoning, Text, dump_parts, join_text_parts, load_parts
from chat.models import Conversation, Message, ModelCall, Run, ToolCall
from chat.models.compiled_queries import compile_query
from chat.runs.usage import interrupt_model_calls
from chat.tools.definition import OPEN_STATUSES, Outcome, Status
from chat.tools.pipeline import CANCELLED_OUTCOME, INTERRUPTED_OUTCOME


@dataclass(frozen=True, slots=True)
class Failure:
    code: str
    detail: str = ""


def lock_run(run_id: int) -> Run:
    return _select_run_for_update(run_id)[0]


@compile_query
def _select_run_for_update(pk: int) -> QuerySet[Run]:
    return Run.objects.select_for_update().filter(pk=pk)


def dispatch_run(run_id: int) -> None:
    """Submit a queued run to the configured queue when the current transaction commits."""
    import_module(settings.TOOLCHAT_QUEUE).dispatch_run(run_id)


def set_status(run: Run, status: Run.Status, **fields: Any) -> None:
    was_quarantined = is_quarantined(run)
    for name, value in {"status": status, **fields}.items():
        setattr(run, name, value)
    run.save(update_fields=["status", *fields])
    events.publish_change(run.conversation_id)
    if not run.is_active:
        signals.run_ended.send(sender=Run, run=run)
    _dispatch_waiting_runs(run, was_quarantined)


def _dispatch_waiting_runs(run: Run, was_quarantined: bool) -> None:
    has_stopped, run_ids = run.status not in RUNNABLE_STATUSES, []
    if has_stopped and run.user_id:
        run_ids += find_waiting_runs(run.user_id)[: limits.running_answers]
    if was_quarantined and (has_stopped or not is_quarantined(run)):
        run_ids += find_next_quarantined()
    for run_id in sorted(run_ids):
        dispatch_run(run_id)


def complete_run(run: Run) -> None:
    set_status(run, Run.Status.COMPLETED, finished_at=timezone.now())


def abort_run(run: Run, failure: Failure | None = None) -> None:
    """End `run` as failed or, without `failure`, as cancelled. The history stays valid for every provider."""
    if run.failure and not failure:  # stored by `decisions.stop_run`
        failure = Failure(run.failure)
    _close_calls(run)
    _save_partial_reply(run, Message.Ending.FAILED if failure else Message.Ending.STOPPED)
    interrupt_model_calls(run.pk)
    if failure:
        failure_fields = {"failure": failure.code, "failure_detail": to_storable(failure.detail)}
        set_status(run, Run.Status.FAILED, finished_at=timezone.now(), **failure_fields)
    else:
        set_status(run, Run.Status.CANCELLED, finished_at=timezone.now())


def abort_conversation_runs(conversation_ids: list[int], **kwargs: Any) -> None:
    """Cancel the unfinished runs of conversations that are being deleted."""
    for run in Run.objects.select_for_update().filter(conversation__in=conversation_ids, finished_at=None):
        abort_run(run)
        events.publish_on_commit(events.get_run_group(run.conversation_id), {"type": "stop", "run": run.pk})


def reset_current_step(run: Run) -> None:
    """Return to the last finished step: running read-only calls are repeated, and writes get `outcome_unknown`."""
    running_calls = ToolCall.objects.filter(run=run, status=Status.RUNNING)
    running_calls.filter(version__read_only=True).update(status=Status.READY)
    running_calls.update(**build_outcome_fields(INTERRUPTED_OUTCOME))
    interrupt_model_calls(run.pk)


def append_message(
    conversation_id: int, parent_id: int | None, role: str, parts: tuple[Part, ...], **fields: Any
) -> Message:
    """Create a message and make it the leaf of its conversation."""
    fields.setdefault("text", to_storable(join_text_parts(parts)))
    message = Message.objects.create(
        conversation_id=conversation_id,
        parent_id=parent_id,
        role=role,
        parts=dump_parts(parts),
        **fields,
    )
    Conversation.objects.filter(pk=conversation_id).update(leaf=message, updated_at=message.created_at)
    return message


def append_reply(run: Run, parent_id: int | None, parts: tuple[Part, ...], **fields: Any) -> Message:
    if parent_id == run.after_id != run.question_id:
        cut_parent = Message.objects.filter(pk=parent_id or 0, ending__in=continuations.TRUNCATED_ENDINGS)
        parent_text = cut_parent.values_list("text", flat=True).first() or ""
        fields["text"] = continuations.get_search_text(parent_text, to_storable(join_text_parts(parts)))
    return append_message(run.conversation_id, parent_id, Message.Role.ASSISTANT, parts, run_id=run.pk, **fields)


def build_outcome_fields(outcome: Outcome) -> dict[str, Any]:
    return {name: getattr(outcome, name) for name in Outcome.__slots__}


def _close_calls(run: Run) -> None:
    calls = ToolCall.objects.filter(run=run, status__in=OPEN_STATUSES)
    calls.filter(status=Status.RUNNING, version__read_only=False).update(**build_outcome_fields(INTERRUPTED_OUTCOME))
    calls.update(**build_outcome_fields(CANCELLED_OUTCOME))


def _save_partial_reply(run: Run, ending: Message.Ending) -> None:
    """Save the longest draft among the attempts at the current step, without its incomplete tool calls."""
    drafts = [
        (attempt, tuple(part for part in load_parts(attempt.draft) if isinstance(part, Text | Reasoning)))
        for attempt in ModelCall.objects.filter(run=run, after=F("conversation__leaf")).order_by("pk")
    ]
    # Prefer the streaming attempt, even if it is shorter: its text is on the user's screen at Stop.
    streaming_drafts = [draft for draft in drafts if draft[1] and draft[0].status == ModelCall.Status.STREAMING]
    attempt, parts = max(
        streaming_drafts or drafts, key=lambda draft: sum(len(part.text) for part in draft[1]), default=(None, ())
    )
    if attempt and parts:
        fields = {"model_call": attempt, "model": attempt.model, "ending": ending}
        append_reply(run, attempt.after_id, parts, **fields)


RUNNABLE_STATUSES = (Run.Status.QUEUED, Run.Status.RUNNING)


def is_quarantined(run: Run) -> bool:
    return run.crashes >= limits.run_crashes


def is_cause_of_crashes(run: Run) -> bool:
    """Whether to fail `run`, whose latest crash `run.crashes` does not include yet."""
    if run.crashes + 1 < limits.run_crashes:
        return False
    other_crashed_runs = _get_runnable_runs().filter(crashes__gte=run.crashes).exclude(pk=run.pk)
    return is_quarantined(run) or not other_crashed_runs.exists()


def must_wait(run: Run) -> bool:
    if is_quarantined(run) and find_next_quarantined() != [run.pk]:
        return True
    # A suspended run does not count towards `limits.running_answers`, so the limit is checked again when it resumes.
    is_resuming = run.status == Run.Status.QUEUED and run.attempt > 0
    if not (is_resuming and run.user and not run.user.is_superuser):
        return False
    list(User.objects.select_for_update(no_key=True).filter(pk=run.user.pk).values_list("pk"))
    # The row locks wait for runs that are ending. Such a run has already dispatched the waiting runs, so counting it
    # would leave this one queued with nothing to dispatch it.
    counted_runs = _get_runnable_runs().select_for_update().filter(Q(status=Run.Status.RUNNING) | Q(attempt=0))
    return len(counted_runs.filter(user=run.user).values_list("pk")) >= limits.running_answers


def find_next_quarantined() -> list[int]:
    """Return the id of the one quarantined run that may execute, if there is any."""
    quarantined_runs = _get_runnable_runs().filter(crashes__gte=limits.run_crashes)
    return list(quarantined_runs.order_by("pk").values_list("pk", flat=True)[:1])


@compile_query
def find_waiting_runs(user_id: int) -> QuerySet[Run, int]:
    waiting_runs = Run.objects.filter(user=user_id, finished_at=None, status=Run.Status.QUEUED, attempt__gt=0)
    return waiting_runs.order_by("pk").values_list("pk", flat=True)


def _get_runnable_runs() -> QuerySet[Run]:
    return Run.objects.filter(finished_at=None, status__in=RUNNABLE_STATUSES)
