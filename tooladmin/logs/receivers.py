"""Signal receivers for retention, for the erasure of review data and for auditing attachment reads."""

from typing import Any

from django.contrib.auth.models import User
from django.dispatch import receiver

from chat.conversations.services import erase_in_batches
from chat.core.signals import attachment_reviewed, conversations_erased, maintenance_due
from chat.models import Attachment, Conversation, SiteSettings
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check
from tooladmin.models.review import Annotation, Flag
from tooladmin.site_settings.services import get_expired_conversations

MAX_ERASED_PER_RUN = 2000  # so that a backlog does not delay other maintenance tasks


@receiver(maintenance_due)
def erase_expired_conversations(**kwargs: Any) -> None:
    if not (retention_days := SiteSettings.load().retention_days):
        return
    expired = get_expired_conversations(retention_days)
    if expired_ids := list(expired.values_list("pk", flat=True)[:MAX_ERASED_PER_RUN]):
        erase_in_batches(expired.filter(pk__in=expired_ids))
        AuditEntry.record(None, "conversations.expired", count=len(expired_ids), retention_days=retention_days)


@receiver(conversations_erased)
def delete_reviews(conversation_ids: list[int], **kwargs: Any) -> None:
    # The row lock waits for any transaction that is adding a note or a check.
    list(Conversation.objects.select_for_update(no_key=True).filter(pk__in=conversation_ids).values_list("pk"))
    for model in (Annotation, Flag, Check):
        model.objects.filter(conversation__in=conversation_ids).delete()


@receiver(attachment_reviewed)
def record_opened_file(reader: User, attachment: Attachment, **kwargs: Any) -> None:
    for conversation_id in set(attachment.messages.values_list("conversation", flat=True)):
        AuditEntry.record_transcript_read(reader, conversation_id)
