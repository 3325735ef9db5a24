"""User actions on runs: send, regenerate, resume, stop, approve and deny.

Callers must load the arguments through `chat.accounts.access`, which checks ownership.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from chat.accounts import access
from chat.conversations.services import lock_idle_conversation
from chat.core import database, events
from chat.core.errors import Conflict, LimitExceeded, ServiceError
from chat.core.limits import limits
from chat.llm.parts import Text
from chat.models import Attachment, Conversation, Message, Run, ToolCall
from chat.models.compiled_queries import compile_query
from chat.runs import decisions, error_messages, lifecycle, usage
from chat.runs.titles import derive_title


class Idempotency(NamedTuple):
    """The client's key, and a digest of the request that carried it. Both are empty without the header."""

    key: str = ""
    digest: str = ""


NO_IDEMPOTENCY = Idempotency()


class IdempotencyKeyReused(ServiceError):
    status = 422


def start_run_once(conversation_id: int, idempotency: Idempotency, start_run: Callable[[], Run]) -> Run:
    """Call `start_run`, which stores `idempotency` on its run in one transaction, or return the key's earlier run.

    A repeat always fails and rolls back, at the latest on the unique constraint. So concurrent repeats need no lock
    of their own, and a first attempt makes no extra query.
    """
    try:
        return start_run()
    except IntegrityError, ServiceError, ValidationError:
        runs = Run.objects.filter(conversation=conversation_id, idempotency_key=idempotency.key)
        if not (idempotency.key and (run := runs.first())):
            raise
    if run.idempotency_digest != idempotency.digest:
        raise IdempotencyKeyReused(_("This Idempotency-Key was already used for a different request."))
    return run


MAX_REASON_CHARACTERS = 2000


@database.batched_transaction
def send_message(
    user: User,
    conversation: Conversation,
    text: str,
    *,
    attachments: Sequence[Attachment] = (),
    required_tool: str = "",
    replacing: Message | None = None,
    idempotency: Idempotency = NO_IDEMPOTENCY,
) -> Run:
    """Store a question and queue its run. With `replacing`, the question becomes a sibling of that message."""
    _validate_text(text, allow_blank=bool(attachments))
    if replacing and (replacing.conversation_id != conversation.pk or replacing.role != Message.Role.USER):
        raise ValidationError({"replacing": _("Only a question in this conversation can be edited.")})
    conversation = _lock_and_validate(user, conversation, required_tool)
    parent_id = replacing.parent_id if replacing else conversation.leaf_id
    question = lifecycle.append_message(conversation.pk, parent_id, Message.Role.USER, (Text(text),))
    for attachment in attachments:  # a single add() of all of them would not preserve their order
        question.attachments.add(attachment)
    if not conversation.title:
        conversation.title = derive_title(text if text.strip() else attachments[0].name)
        conversation.save(update_fields=["title"])
    return _enqueue_run(user, conversation, question, question.pk, idempotency, required_tool)


@transaction.atomic
def regenerate_reply(user: User, message: Message, idempotency: Idempotency = NO_IDEMPOTENCY) -> Run:
    """Queue a new run, on a new branch, for the question that `message` is or replies to."""
    conversation = _lock_and_validate(user, message.conversation)
    question = _find_question(message)
    Conversation.objects.filter(pk=conversation.pk).update(leaf=question)
    first_run = question.answers.order_by("pk").first()
    return _enqueue_run(
        user, conversation, question, question.pk, idempotency, first_run.required_tool if first_run else ""
    )


@transaction.atomic
def resume_conversation(user: User, conversation: Conversation, idempotency: Idempotency = NO_IDEMPOTENCY) -> Run:
    """Implement Retry and Continue: queue a run from the last finished step, so that no tool runs again."""
    conversation = _lock_and_validate(user, conversation)
    leaf = conversation.leaf
    if not leaf or (leaf.role != Message.Role.USER and leaf.ending == "complete" and not leaf.tool_calls.exists()):
        raise Conflict(_("There is nothing to continue."))
    start_message = leaf.parent if leaf.ending == Message.Ending.FAILED and leaf.parent else leaf
    if start_message.role == Message.Role.USER:
        return regenerate_reply(user, start_message, idempotency)
    Conversation.objects.filter(pk=conversation.pk).update(leaf=start_message)
    return _enqueue_run(user, conversation, _find_question(start_message), start_message.pk, idempotency)


def stop_run(run: Run) -> Run:
    return decisions.stop_run(run.pk)


def approve_call(user: User, call: ToolCall) -> None:
    if not access.can_call_tool(user, call.version_id):
        raise ServiceError(_("This tool is no longer available to you, so the call can only be denied."))
    _decide_call(user, call, denial_message=None)


def deny_call(user: User, call: ToolCall, reason: str = "") -> None:
    if len(reason) > MAX_REASON_CHARACTERS:
        raise ValidationError({"reason": _format_length_error(reason, MAX_REASON_CHARACTERS)})
    _decide_call(user, call, "The user denied this call." + (f" Their reason: {reason}" if reason.strip() else ""))


def _decide_call(user: User, call: ToolCall, denial_message: str | None) -> None:
    if not decisions.decide_call(call, user, denial_message=denial_message):
        raise Conflict(_("This call is not waiting for a decision."))


def _validate_text(text: str, allow_blank: bool) -> None:
    if len(text) > limits.message_characters:
        raise ValidationError({"text": _format_length_error(text, limits.message_characters)})
    if not (text.strip() or allow_blank):
        raise ValidationError({"text": _("Write a message first.")})


def _format_length_error(text: str, limit: int) -> str:
    return _("This is too long: %(length)s characters, where the limit is %(limit)s.") % {
        "length": len(text),
        "limit": limit,
    }


def _lock_and_validate(user: User, conversation: Conversation, required_tool: str = "") -> Conversation:
    """Lock and reload `conversation`, and raise if `user` may not start a run in it."""
    if not user.is_superuser:
        _lock_user(user.pk)  # otherwise concurrent requests could all pass the limit checks
    conversation = lock_idle_conversation(conversation)
    if not (version := access.get_published_version(user, conversation.assistant_id)):
        raise ServiceError(error_messages.FAILURE_MESSAGES["no_assistant"])
    if required_tool and all(tool.name != required_tool for tool in access.filter_available_tools(user, version.tools)):
        raise ValidationError({"required_tool": _("This assistant has no such tool.")})
    if not user.is_superuser:
        _check_user_limits(user)
    return conversation


def _check_user_limits(user: User) -> None:
    if len(_get_running_run_ids(user.pk)) >= limits.running_answers:
        error_message = _("You have reached the limit on answers in progress (%(limit)s). Wait for one, or stop it.")
        raise LimitExceeded(error_message % {"limit": limits.running_answers})
    if resets_at := usage.get_quota_reset_time(user, usage.get_quotas(user), is_new_message=True):
        raise LimitExceeded(error_messages.format_quota_message(resets_at))


@compile_query
def _lock_user(pk: int) -> QuerySet[User, int]:
    return User.objects.select_for_update(no_key=True).filter(pk=pk).values_list("pk", flat=True)


@compile_query
def _get_running_run_ids(user_id: int) -> QuerySet[Run, int]:
    unfinished_runs = Run.objects.filter(user=user_id, finished_at=None)
    return unfinished_runs.exclude(status=Run.Status.AWAITING_APPROVAL).values_list("pk", flat=True)


def _find_question(message: Message) -> Message:
    while message.role != Message.Role.USER and message.parent:
        message = message.parent
    return message


def _enqueue_run(
    user: User,
    conversation: Conversation,
    question: Message,
    after_id: int,
    idempotency: Idempotency,
    required_tool: str = "",
) -> Run:
    run = Run.objects.create(
        conversation_id=conversation.pk,
        user=user,
        assistant_id=conversation.assistant_id,
        question=question,
        after_id=after_id,
        required_tool=required_tool,
        idempotency_key=idempotency.key,
        idempotency_digest=idempotency.digest,
    )
    lifecycle.dispatch_run(run.pk)
    events.publish_change(run.conversation_id)
    return run
