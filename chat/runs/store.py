"""The database reads and writes of one execution of a run. All methods are blocking."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from chat.accounts import access
from chat.accounts.identity import build_caller
from chat.agent.context_window import NO_TRUNCATION, Truncation
from chat.agent.plan import ModelReply, Plan, Progress, StepCall
from chat.conversations import storage_quota
from chat.core import events
from chat.core.unicode import to_storable
from chat.llm.client import Attempt
from chat.llm.errors import ProviderError
from chat.llm.parts import Call, Part, UserTurn, dump_parts
from chat.llm.reply import Stop
from chat.models import AssistantVersion, Message, ModelCall, Run, Secret, ToolCall
from chat.models.candidates import load_candidates
from chat.models.compiled_queries import compile_query
from chat.models.runs import QUOTA_FAILURE
from chat.runs import decisions, history, lifecycle, model_router, planner, request_replay, usage
from chat.runs.lifecycle import Failure
from chat.runs.usage import build_usage_fields
from chat.tools import pipeline, results
from chat.tools.definition import MODEL_ERROR_STATUSES, CallContext, Outcome, Status, ValidatedCall

TRUNCATED_RECORD_CHARACTERS = 50_000
STORAGE_FULL_MESSAGE = "The tool was not called: the user's storage is full. Tell them to delete old chats."
ENDINGS = {
    Stop.END: Message.Ending.COMPLETE,
    Stop.LENGTH: Message.Ending.LENGTH,
    Stop.PAUSE: Message.Ending.PAUSED,
    Stop.REFUSAL: Message.Ending.REFUSAL,
}


class Superseded(Exception):
    """The run has ended, or belongs to a later execution."""


class RunAborted(Exception):
    """The run must end: with `failure` or, if that is None, because its user stopped it."""

    def __init__(self, failure: Failure | None = None) -> None:
        self.failure = failure


@dataclass(frozen=True, slots=True)
class StreamSnapshot:
    """The parts and timings that a streaming model call has produced so far."""

    model_call_id: int
    parts: list[Part]
    first_text_ms: int | None
    duration_ms: int

    def get_timings(self) -> dict[str, Any]:
        return {"first_text_ms": self.first_text_ms, "duration_ms": self.duration_ms}

    def save(self, **fields: Any) -> None:
        """Save as the draft. The run needs no lock: a takeover moves its model calls out of `STREAMING`."""
        streaming_call = ModelCall.objects.filter(pk=self.model_call_id, status=ModelCall.Status.STREAMING)
        streaming_call.update(draft=dump_parts(self.parts), **self.get_timings(), **fields)


class RunStore:
    user: User
    version: AssistantVersion
    plan: Plan
    leaf_id: int
    attempt: Attempt  # the latest

    def __init__(self, run: Run) -> None:
        self.run = run
        self.is_first_turn = self.has_sent_request = False

    @classmethod
    @transaction.atomic
    def claim_run(cls, run_id: int, take_over: bool) -> RunStore | None:
        """Claim a queued run or, with `take_over`, a crashed one. Return None if it has ended or must wait."""
        [run] = _select_run_to_claim(run_id)
        has_crashed = take_over and run.status == Run.Status.RUNNING
        if run.status != Run.Status.QUEUED and not has_crashed:
            return None
        if run.cancel_requested or (has_crashed and lifecycle.is_cause_of_crashes(run)):
            lifecycle.abort_run(run, None if run.cancel_requested else Failure("crashes"))
            return None
        if has_crashed:
            lifecycle.reset_current_step(run)
            lifecycle.set_status(run, Run.Status.RUNNING, crashes=run.crashes + 1)
        if lifecycle.must_wait(run):
            lifecycle.set_status(run, Run.Status.QUEUED)
            return None
        lifecycle.set_status(run, Run.Status.RUNNING, attempt=run.attempt + 1)
        return cls(run)

    def load_plan(self) -> tuple[Plan, Progress]:
        user, conversation, assistant_id = self.run.user, self.run.conversation, self.run.assistant_id
        published = user and user.is_active and assistant_id and access.get_published_version(user, assistant_id)
        if not (user and published and conversation.leaf_id):
            raise RunAborted(decisions.ACCESS_LOST)
        version, tools = planner.load_configuration(self.run, user, published)
        self.user, self.version, self.leaf_id = user, version, conversation.leaf_id
        self.quotas = usage.get_quotas(user)
        progress = history.load_progress(self.run.pk, conversation.pk, self.leaf_id)
        self.is_first_turn = sum(isinstance(turn, UserTurn) for turn in progress.turns) == 1
        # The providers of an earlier version may have been retired while the run was suspended.
        candidates = load_candidates(version.model_keys) or load_candidates(published.model_keys)
        candidates = model_router.order_candidates(version, candidates, progress.origin)
        self.candidates = {candidate.model.origin: candidate for candidate in candidates}
        if not self.candidates:
            raise RunAborted(Failure("no_model"))
        models = [candidate.model for candidate in self.candidates.values()]
        self.plan = planner.build_plan(version, tools, models, conversation, self.run.required_tool)
        return self.plan, progress

    def begin_attempt(self, attempt: Attempt, truncation: Truncation) -> int:
        if self.has_sent_request:  # `load_plan` has just authorized the first one
            self._authorize_user()
        self.has_sent_request = True
        if resets_at := usage.get_quota_reset_time(self.user, self.quotas, is_new_message=False):
            raise RunAborted(Failure(QUOTA_FAILURE, resets_at.isoformat()))
        call = ModelCall(
            run_id=self.run.pk,
            conversation_id=self.run.conversation_id,
            user_id=self.user.pk,
            provider_id=attempt.model.provider_id,
            model=attempt.model.name,
            assistant_version_id=self.version.pk,
            after_id=self.leaf_id,
            recipe=request_replay.build_recipe(attempt, truncation, self.plan),
            request_digest=attempt.body_summary.digest,
            currency=self.candidates[attempt.model.origin].provider.currency,
            **asdict(attempt.get_usage()),  # estimated input tokens, kept as the usage if the process dies
        )
        with self._lock_run(unless_stopped=True):
            call.save()
        self.attempt = attempt
        return call.pk

    def fail_attempt(self, snapshot: StreamSnapshot, error: ProviderError) -> None:
        with self._lock_run():
            snapshot.save()
            ModelCall.objects.filter(pk=snapshot.model_call_id).update(
                status=ModelCall.Status.FAILED,
                fault=error.kind,
                http_status=error.status,
                error=to_storable(error.detail),
                error_body=to_storable(error.body),
                **self._build_usage_fields(),
            )
            events.publish_change(self.run.conversation_id)

    def save_reply(
        self, snapshot: StreamSnapshot, model_reply: ModelReply, calls: list[StepCall], is_last: bool
    ) -> None:
        reply = model_reply.reply
        with self._lock_run() as run:
            ModelCall.objects.filter(pk=snapshot.model_call_id).update(
                status=ModelCall.Status.OK,
                draft=[],
                stop_reason=to_storable(reply.stop_reason)[:60],
                calls=len(calls),
                bad_calls=sum(call.status in MODEL_ERROR_STATUSES for call in calls),
                **snapshot.get_timings(),
                **self._build_usage_fields(),
            )
            model = self.attempt.model
            self.candidates[model.origin].provider.save_learned_settings(model.name, self.attempt.learned_settings)
            message = lifecycle.append_reply(
                run,
                self.leaf_id,
                reply.parts,
                model_call_id=snapshot.model_call_id,
                model=model.name,
                ending=ENDINGS[reply.stop],
                origin=reply.native.origin,
                native=reply.native.output,
                shaping=asdict(model_reply.truncation) if model_reply.truncation != NO_TRUNCATION else {},
                notices=model_reply.notices,
            )
            call_parts = [part for part in reply.parts if isinstance(part, Call)]
            rows = ToolCall.objects.bulk_create(
                _build_call_row(message, *pair) for pair in zip(call_parts, calls, strict=True)
            )
            if is_last:
                lifecycle.complete_run(run)
            elif run.crashes:
                lifecycle.set_status(run, Run.Status.RUNNING, crashes=0)
            else:
                events.publish_change(run.conversation_id)
        self.leaf_id = message.pk
        for call, row in zip(calls, rows, strict=True):
            call.id = row.pk

    def start_call(self, call: StepCall) -> CallContext | Outcome:
        assert call.tool
        secrets = Secret.load_for_tool(call.tool)
        with self._lock_run(unless_stopped=True):
            user = self._authorize_user()
            if not access.can_call_tool(user, call.tool.version_id):
                return pipeline.build_rejection(Status.DENIED, "This tool is no longer available to this user.")
            if not storage_quota.has_free_bytes(user, 1):
                return pipeline.build_rejection(Status.DENIED, STORAGE_FULL_MESSAGE)
            ToolCall.objects.filter(pk=call.id).update(status=Status.RUNNING, started_at=timezone.now())
            events.publish_change(self.run.conversation_id)
        return CallContext(build_caller(user), str(_select_call_keys(call.id)[0]), secrets)

    def finish_call(self, call: StepCall) -> None:
        with self._lock_run():
            self._save_outcome(call)
            events.publish_change(self.run.conversation_id)

    def read_decisions(self, pending_calls: list[StepCall], suspend_if_undecided: bool) -> bool:
        calls = {call.id: call for call in pending_calls}
        with self._lock_run(unless_stopped=True) as run:
            decided_rows = list(ToolCall.objects.filter(pk__in=calls).exclude(status=Status.AWAITING_APPROVAL))
            if suspend_if_undecided and not decided_rows:
                lifecycle.set_status(run, Run.Status.AWAITING_APPROVAL)
        for row in decided_rows:
            if row.status == Status.READY:
                calls[row.pk].status = Status.READY
            else:
                calls[row.pk].set_outcome(Outcome(Status(row.status), row.result))
        return bool(decided_rows)

    def release_run(
        self, snapshot: StreamSnapshot | None, unsaved_calls: list[StepCall], failure: Failure | None, requeue: bool
    ) -> None:
        """Save `snapshot` and `unsaved_calls`, then abort the run or, with `requeue`, queue it again."""
        with self._lock_run() as run:
            if snapshot:
                snapshot.save(**asdict(self.attempt.get_usage()))
            for call in unsaved_calls:
                self._save_outcome(call)
            if requeue and not run.cancel_requested:
                lifecycle.reset_current_step(run)
                lifecycle.set_status(run, Run.Status.QUEUED)
                lifecycle.dispatch_run(run.pk)
            else:
                lifecycle.abort_run(run, None if run.cancel_requested else failure)

    def _save_outcome(self, call: StepCall) -> None:
        """Calls that started together can exceed the quota. Their logged exchange is truncated, never their result."""
        outcome = call.pipeline_result
        assert isinstance(outcome, Outcome)
        byte_count = _count_bytes(outcome)
        if byte_count > TRUNCATED_RECORD_CHARACTERS and not storage_quota.has_free_bytes(self.user, byte_count):
            request, response = (
                results.truncate_text(record, TRUNCATED_RECORD_CHARACTERS)
                for record in (outcome.request, outcome.response)
            )
            outcome = replace(outcome, request=request, response=response)
            byte_count = _count_bytes(outcome)
        ToolCall.objects.filter(pk=call.id).update(**lifecycle.build_outcome_fields(outcome))
        storage_quota.add_stored_bytes(self.run.conversation_id, byte_count)

    def _authorize_user(self) -> User:
        if not (user := decisions.get_authorized_user(self.run)):
            raise RunAborted(decisions.ACCESS_LOST)
        return user

    @contextmanager
    def _lock_run(self, unless_stopped: bool = False) -> Iterator[Run]:
        """Lock the run in a transaction. Raise `Superseded` unless this execution still owns it."""
        with transaction.atomic():
            run = lifecycle.lock_run(self.run.pk)
            if run.attempt != self.run.attempt or run.status != Run.Status.RUNNING:
                raise Superseded
            if unless_stopped and run.cancel_requested:
                raise RunAborted
            yield run

    def _build_usage_fields(self) -> dict[str, Any]:
        model = self.attempt.model
        profile = self.candidates[model.origin].profile
        return build_usage_fields(self.attempt.get_usage(), model.provider_id, model.name, profile)


@compile_query
def _select_run_to_claim(run_id: int) -> QuerySet[Run]:
    return Run.objects.select_for_update(of=["self"]).select_related("conversation", "user").filter(pk=run_id)


@compile_query
def _select_call_keys(call_id: int) -> QuerySet[ToolCall, UUID]:
    return ToolCall.objects.filter(pk=call_id).values_list("key", flat=True)


def _build_call_row(message: Message, call_part: Call, call: StepCall) -> ToolCall:
    arguments = call_part.arguments
    if isinstance(call.pipeline_result, ValidatedCall):
        arguments = pipeline.format_arguments(call.pipeline_result, arguments)
        fields = {"status": call.status, "destination": to_storable(pipeline.get_destination(call.pipeline_result))}
    else:
        fields = lifecycle.build_outcome_fields(call.pipeline_result)
    return ToolCall(
        conversation_id=message.conversation_id,
        run_id=message.run_id,
        model_call_id=message.model_call_id,
        message_id=message.pk,
        version_id=call.tool.version_id if call.tool else None,
        name=to_storable(call_part.name)[:200],
        arguments=arguments,
        **fields,
    )


def _count_bytes(outcome: Outcome) -> int:
    return sum(len(text.encode(errors="replace")) for text in (outcome.request, outcome.response, outcome.result))
