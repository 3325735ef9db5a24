from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from chat.core.unicode import to_storable
from chat.models.fields import JSONTextField

READ_DEDUPLICATION_WINDOW = timedelta(minutes=10)


class AuditEntry(models.Model):
    """Who changed configuration, read a transcript or exported logs. It holds no secret and no message text."""

    actor = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    actor_name = models.CharField(max_length=150, blank=True, db_index=True)
    action = models.CharField(max_length=60, db_index=True)  # such as "tool.published"
    subject = models.CharField(max_length=200, blank=True, db_index=True)
    detail = JSONTextField(default=dict)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.actor_name} {self.action} {self.subject}"

    @classmethod
    def record(cls, actor: User | None, action: str, subject: object = "", **detail: Any) -> None:
        cls.build_entry(actor, action, subject, **detail).save()

    @classmethod
    def build_entry(cls, actor: User | None, action: str, subject: object, **detail: Any) -> AuditEntry:
        actor_name = actor.username if actor else ""
        return cls(actor=actor, actor_name=actor_name, action=action, subject=_format_subject(subject), detail=detail)

    @classmethod
    def record_read(cls, actor: User, action: str, subject: object) -> None:
        """Record one entry per `READ_DEDUPLICATION_WINDOW` for the same `actor`, `action` and `subject`."""
        recent_entries = cls.objects.filter(
            subject=_format_subject(subject), created_at__gt=timezone.now() - READ_DEDUPLICATION_WINDOW
        )
        if (actor.pk, action) not in recent_entries.values_list("actor", "action"):
            cls.record(actor, action, subject)

    @classmethod
    def record_transcript_read(cls, actor: User, conversation_id: int) -> None:
        cls.record_read(actor, "conversation.read", f"#{conversation_id}")


def _format_subject(subject: object) -> str:
    return to_storable(str(subject))[:200]
