"""Conversations and their content. A conversation is a tree of messages; `leaf` ends the displayed branch."""

import uuid

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from chat.llm.parts import Part, load_parts
from chat.models.configuration import Assistant
from chat.models.fields import JSONTextField


class Conversation(models.Model):
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="conversations", db_index=False)
    assistant = models.ForeignKey(Assistant, models.PROTECT, related_name="conversations")
    title = models.CharField(max_length=200, blank=True)
    leaf = models.ForeignKey("Message", models.SET_NULL, null=True, related_name="+")
    effort = models.CharField(max_length=10, blank=True)  # blank follows the assistant
    tools_off = JSONTextField(default=list)  # ids of tools that the user switched off
    pinned = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)
    deleted_at = models.DateTimeField(null=True)  # hidden from its user
    erased = models.BooleanField(default=False)  # only usage statistics remain
    idempotency_key = models.CharField(max_length=255, blank=True, default="")
    stored_bytes = models.PositiveBigIntegerField(default=0)  # of tool calls and imported text, for the storage quota

    class Meta:
        permissions = [("review_conversation", "Can read everyone's conversations")]
        indexes = [
            models.Index(fields=["user", "-updated_at"]),
            models.Index(fields=["user", "stored_bytes"], name="stored_bytes_of_user"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["user", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_conversation_per_key",
            )
        ]

    def __str__(self) -> str:
        return self.title


class Message(models.Model):
    """A question, or one reply of a model. It is written once, when it is finished."""

    IMPORTED = "imported"  # the `origin` of a question that was imported from a file

    class Role(models.TextChoices):
        USER = "user"
        ASSISTANT = "assistant"

    class Ending(models.TextChoices):
        COMPLETE = "complete"
        LENGTH = "length"
        PAUSED = "paused"
        REFUSAL = "refusal"
        STOPPED = "stopped"
        FAILED = "failed"

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages")
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    role = models.CharField(max_length=10, choices=Role)
    created_at = models.DateTimeField(default=timezone.now)

    # Only replies have these. One that was imported has no run and no model call.
    run = models.ForeignKey("Run", models.SET_NULL, null=True, related_name="replies")
    model_call = models.OneToOneField("ModelCall", models.SET_NULL, null=True, related_name="reply")
    model = models.CharField(max_length=200, blank=True)
    ending = models.CharField(max_length=10, choices=Ending, default=Ending.COMPLETE)
    shaping = JSONTextField(default=dict)  # how its request's history was truncated
    notices = JSONTextField(default=list)  # values of `Notice`, for the user
    origin = models.CharField(max_length=250, blank=True)

    # The long columns come last, so that SQLite reads the others without paging through them.
    parts = JSONTextField()
    native = models.TextField(blank=True)
    text = models.TextField()  # the searchable copy; `parts` has the exact text

    def __str__(self) -> str:
        return self.text[:80]

    @property
    def typed_parts(self) -> tuple[Part, ...]:
        return load_parts(self.parts)


def upload_path(attachment: Attachment, name: str) -> str:
    return uuid.uuid4().hex


class Attachment(models.Model):
    """Uploaded first and attached on sending. An edited question shares the files of the original."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="attachments")
    messages = models.ManyToManyField(Message, related_name="attachments")
    name = models.CharField(max_length=255)
    media_type = models.CharField(max_length=100)
    charset = models.CharField(max_length=40, blank=True, default="")  # of text; blank means UTF-8
    size = models.PositiveIntegerField()
    file = models.FileField(upload_to=upload_path)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


class PendingFile(models.Model):
    """A stored file that is being written or deleted. The file is deleted if this row exists at `delete_at`."""

    name = models.CharField(max_length=100)
    delete_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Feedback(models.Model):
    message = models.OneToOneField(Message, models.CASCADE, related_name="feedback")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="feedback")
    helpful = models.BooleanField()
    comment = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.comment
