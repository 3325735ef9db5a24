"""Reviewers' flags and annotations, which a conversation's user never sees."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from chat.models import Conversation, Message


class Flag(models.Model):
    conversation = models.OneToOneField(Conversation, models.CASCADE, related_name="flag")
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Flag on conversation {self.conversation_id}"


class Annotation(models.Model):
    """A note on one message or, without one, on the whole conversation."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="annotations")
    message = models.ForeignKey(Message, models.CASCADE, null=True, related_name="annotations")
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.text[:80]
