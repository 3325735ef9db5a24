"""Creates, updates and deletes conversations."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.conversations import pending_files
from chat.conversations.transcript import MessageTree
from chat.core import events, signals
from chat.core.errors import Conflict
from chat.models import Attachment, Conversation, Message, ModelCall, Run, SiteSettings, ToolCall
from chat.models.compiled_queries import compile_query
from chat.models.runs import QUOTA_FAILURE

ERASE_BATCH_SIZE = 50


def lock_idle_conversation(conversation: Conversation) -> Conversation:
    """Lock and reload `conversation` in the current transaction. Raise Conflict if it has an active run."""
    if not (rows := _select_for_update(conversation.pk)):
        raise Http404
    if _select_active_run_ids(conversation.pk):
        raise Conflict(_("An answer is still in progress. Wait for it, or stop it."))
    return rows[0]


@compile_query
def _select_for_update(pk: int) -> QuerySet[Conversation]:
    return Conversation.objects.select_for_update(no_key=True).filter(pk=pk, deleted_at=None)


@compile_query
def _select_active_run_ids(conversation_id: int) -> QuerySet[Run, int]:
    return Run.objects.filter(conversation=conversation_id, finished_at=None).values_list("pk", flat=True)


def create_conversation(user: User, idempotency_key: str, **fields: Any) -> Conversation:
    """Create a conversation, or return the one that `user` already created with a non-empty `idempotency_key`."""
    if not idempotency_key:
        return Conversation.objects.create(user=user, **fields)
    conversation = Conversation.objects.get_or_create(fields, user=user, idempotency_key=idempotency_key)[0]
    if conversation.deleted_at:
        raise Http404
    return conversation


def update_conversation(conversation: Conversation, **fields: Any) -> Conversation:
    """Save only `fields`, because a run may be updating `leaf` concurrently."""
    for name, value in fields.items():
        setattr(conversation, name, value)
    conversation.save(update_fields=fields)
    events.publish_change(conversation.pk)
    return conversation


@transaction.atomic
def switch_branch(message: Message) -> None:
    """Make the newest branch that contains `message` the current branch."""
    conversation = lock_idle_conversation(message.conversation)
    update_conversation(conversation, leaf_id=MessageTree(conversation.pk).get_newest_leaf(message.pk))


@transaction.atomic
def delete_conversation(conversation: Conversation) -> None:
    if SiteSettings.load().keep_deleted_conversations:
        _mark_deleted([conversation.pk])
    else:
        erase_conversations([conversation.pk])


@transaction.atomic
def erase_conversations(conversation_ids: list[int]) -> None:
    """Delete all content, for reviewers too. Usage statistics remain."""
    _mark_deleted(conversation_ids)
    signals.conversations_erased.send(sender=Conversation, conversation_ids=conversation_ids)
    conversation_filter = {"conversation__in": conversation_ids}
    attachment_ids = list(
        Attachment.objects.filter(messages__conversation__in=conversation_ids).values_list("pk", flat=True)
    )
    empty_fields = {
        "arguments": "",
        "result": "",
        "request": "",
        "response": "",
        "destination": "",
        "bad_arguments": [],
    }
    ToolCall.objects.filter(**conversation_filter).update(**empty_fields)
    ToolCall.objects.filter(**conversation_filter, version=None).update(
        name=""
    )  # an unknown tool's name is model output
    ModelCall.objects.filter(**conversation_filter).update(draft=[], error="", error_body="", request_digest="")
    Run.objects.filter(**conversation_filter).exclude(failure=QUOTA_FAILURE).update(failure_detail="")
    Run.objects.filter(**conversation_filter).exclude(idempotency_key="").update(
        idempotency_key="", idempotency_digest=""
    )
    Conversation.objects.filter(pk__in=conversation_ids).update(title="", erased=True, stored_bytes=0)
    Message.objects.filter(**conversation_filter).only("pk").delete()
    delete_attachments(Attachment.objects.filter(pk__in=attachment_ids, messages=None))


def erase_in_batches(conversations: QuerySet[Conversation]) -> None:
    """Use one short transaction per batch, so that active runs are not blocked."""
    while batch := list(conversations.filter(erased=False).values_list("pk", flat=True)[:ERASE_BATCH_SIZE]):
        erase_conversations(batch)


def erase_user_content(user: User) -> None:
    erase_in_batches(Conversation.objects.filter(user=user))
    delete_attachments(Attachment.objects.filter(owner=user))


@transaction.atomic
def delete_attachments(attachments: Iterable[Attachment]) -> None:
    for attachment in attachments:
        pending_files.record_deletion(str(attachment.file))
        attachment.delete()
        transaction.on_commit(partial(attachment.file.delete, save=False))


def _mark_deleted(conversation_ids: list[int]) -> None:
    signals.conversations_deleting.send(sender=Conversation, conversation_ids=conversation_ids)
    Conversation.objects.filter(pk__in=conversation_ids, deleted_at=None).update(deleted_at=timezone.now())
    for conversation_id in conversation_ids:
        events.publish_change(conversation_id)
