"""A user's share of the disk: attachments, imported text, and what tool calls sent and received."""

from django.contrib.auth.models import User
from django.db.models import F, QuerySet, Sum

from chat.core.limits import limits
from chat.models import Attachment, Conversation
from chat.models.compiled_queries import compile_query


def get_used_bytes(user_id: int) -> int:
    return sum([*_select_attachment_bytes(user_id), *_select_conversation_bytes(user_id)])


def has_free_bytes(user: User, byte_count: int) -> bool:
    return user.is_superuser or get_used_bytes(user.pk) + byte_count <= limits.user_storage_bytes


def add_stored_bytes(conversation_id: int, byte_count: int) -> None:
    Conversation.objects.filter(pk=conversation_id).update(stored_bytes=F("stored_bytes") + byte_count)


@compile_query
def _select_attachment_bytes(user_id: int) -> QuerySet[Attachment, int]:
    attachments = Attachment.objects.filter(owner=user_id).values("owner")
    return attachments.annotate(total=Sum("size")).values_list("total", flat=True)


@compile_query
def _select_conversation_bytes(user_id: int) -> QuerySet[Conversation, int]:
    conversations = Conversation.objects.filter(user=user_id).values("user")
    return conversations.annotate(total=Sum("stored_bytes")).values_list("total", flat=True)
