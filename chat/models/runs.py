"""Runs, model calls and tool calls. When a conversation is erased, these rows remain without their content."""

import uuid

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.utils import timezone

from chat.models.configuration import Assistant, AssistantVersion, Provider, ToolVersion
from chat.models.conversations import Conversation, Message
from chat.models.fields import JSONTextField
from chat.tools.definition import Status as CallStatus

QUOTA_FAILURE = "quota"  # `Run.failure_detail` then holds the time of the reset


class Run(models.Model):
    """One answer to one question, however many steps it takes."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        AWAITING_APPROVAL = "awaiting_approval"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="runs", db_index=False)
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="runs", db_index=False)
    # The conversation's assistant when the run was queued. The user can switch to another one afterwards.
    assistant = models.ForeignKey(Assistant, models.PROTECT, null=True, related_name="runs")
    question = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="answers")
    # The message that the run starts from: the question, or a later reply if it continues an earlier run.
    after = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="+")
    required_tool = models.CharField(max_length=64, blank=True)
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED)
    # Every write checks these two fields, because events can be lost and a timed-out worker can resume.
    attempt = models.PositiveIntegerField(default=0)
    cancel_requested = models.BooleanField(default=False)
    crashes = models.PositiveSmallIntegerField(default=0)
    failure = models.CharField(max_length=30, blank=True)  # a key of `chat.runs.error_messages.FAILURE_MESSAGES`
    failure_detail = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    finished_at = models.DateTimeField(null=True)
    tallied = models.BooleanField(default=False)  # the dashboard's stored totals include it and its calls
    idempotency_key = models.CharField(max_length=255, blank=True, default="")
    idempotency_digest = models.CharField(max_length=64, blank=True, default="")  # of the request

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation"], condition=Q(finished_at=None), name="one_active_run"),
            models.UniqueConstraint(
                fields=["conversation", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_run_per_key"
            ),
        ]
        indexes = [
            models.Index(fields=["conversation", "status", "created_at"]),
            models.Index(fields=["status", "created_at"]),
            models.Index(fields=["user", "created_at"]),
            models.Index(fields=["user"], condition=Q(finished_at=None), name="active_runs_of_user"),
            models.Index(fields=["id"], condition=Q(tallied=False), name="runs_to_tally"),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @property
    def is_active(self) -> bool:
        return self.finished_at is None


class ModelCall(models.Model):
    """One HTTP request to a provider. `chat.runs.request_replay` rebuilds its body."""

    class Status(models.TextChoices):
        STREAMING = "streaming"
        OK = "ok"
        FAILED = "failed"
        INTERRUPTED = "interrupted"  # by Stop or a crash

    class Purpose(models.TextChoices):
        CHAT = "chat"  # the only one with a run, a conversation, an assistant and a recipe
        TITLE = "title"
        CHECK = "check"
        TOOL_TRIAL = "tool_trial"
        CONNECTION_TEST = "connection_test"  # has no provider if that was not saved yet

    purpose = models.CharField(max_length=20, choices=Purpose, default=Purpose.CHAT)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="model_calls")
    conversation = models.ForeignKey(
        Conversation, models.CASCADE, null=True, related_name="model_calls", db_index=False
    )
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="model_calls", db_index=False)
    provider = models.ForeignKey(Provider, models.PROTECT, null=True, related_name="model_calls", db_index=False)
    model = models.CharField(max_length=200)
    assistant_version = models.ForeignKey(AssistantVersion, models.PROTECT, null=True, related_name="+", db_index=False)
    after = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="+")  # the last message sent

    status = models.CharField(max_length=12, choices=Status, default=Status.STREAMING)
    stop_reason = models.CharField(max_length=60, blank=True)
    fault = models.CharField(max_length=20, blank=True)
    http_status = models.PositiveSmallIntegerField(null=True)
    started_at = models.DateTimeField(default=timezone.now, db_index=True)
    first_text_ms = models.PositiveIntegerField(null=True)
    duration_ms = models.PositiveIntegerField(null=True)

    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cached_tokens = models.PositiveBigIntegerField(default=0)
    cache_write_tokens = models.PositiveBigIntegerField(default=0)
    reasoning_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.DecimalField(max_digits=24, decimal_places=10, null=True)
    currency = models.CharField(max_length=20, blank=True)
    is_estimate = models.BooleanField(default=False)  # the provider did not report all of the usage
    awaits_tally = models.BooleanField(default=False)  # for a call outside a run; the others follow `Run.tallied`
    calls = models.PositiveIntegerField(default=0)
    bad_calls = models.PositiveIntegerField(default=0)  # those that were the model's mistake

    request_digest = models.CharField(max_length=64)  # SHA-256 of the body
    recipe = JSONTextField()  # the other inputs of the request; see `chat.runs.request_replay`
    error = models.TextField(blank=True)
    error_body = models.TextField(blank=True)
    draft = JSONTextField(default=list)  # the parts at the last checkpoint, unless a message now holds them

    class Meta:
        indexes = [
            models.Index(fields=["conversation", "provider", "model"]),
            models.Index(fields=["user", "started_at"]),
            models.Index(fields=["provider", "model", "started_at"]),
            models.Index(fields=["started_at"], condition=Q(status="failed"), name="failed_model_calls"),
            models.Index(fields=["started_at"], condition=Q(bad_calls__gt=0), name="model_calls_with_mistakes"),
            models.Index(fields=["id"], condition=Q(awaits_tally=True), name="model_calls_to_tally"),
        ]

    def __str__(self) -> str:
        return f"{self.model} in run {self.run_id}" if self.run_id else f"{self.model} for {self.purpose}"


class ToolCall(models.Model):
    """One call in a reply, recorded before it runs. One that was imported has no run and no version."""

    key = models.UUIDField(default=uuid.uuid4)  # providers repeat their own ids
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="tool_calls", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="tool_calls")
    model_call = models.ForeignKey(ModelCall, models.CASCADE, null=True, related_name="tool_calls")
    message = models.ForeignKey(Message, models.SET_NULL, null=True, related_name="tool_calls")
    version = models.ForeignKey(ToolVersion, models.PROTECT, null=True, related_name="calls", db_index=False)
    name = models.CharField(max_length=200)

    status = models.CharField(max_length=20, choices=[(status.value, status.value) for status in CallStatus])
    decided_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    decided_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    started_at = models.DateTimeField(null=True)
    duration_ms = models.PositiveIntegerField(null=True)
    bad_arguments = JSONTextField(default=list)

    destination = models.TextField(blank=True)  # what the approval card says will be contacted
    arguments = JSONTextField(default="")  # the raw string
    result = JSONTextField(default="")  # exactly what the model got
    request = JSONTextField(default="")
    response = JSONTextField(default="")

    class Meta:
        ordering = ["pk"]  # the order of the calls in their reply
        indexes = [
            models.Index(fields=["conversation", "status", "version"]),
            models.Index(fields=["status", "created_at"]),
            models.Index(fields=["version", "status", "created_at"]),
        ]

    def __str__(self) -> str:
        return self.name
