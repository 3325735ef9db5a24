"""Checks (expectations on logged turns), their evaluations and their trials."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat.models import Assistant, AssistantVersion, Conversation, Provider, Run, Tool, ToolVersion
from chat.models.fields import JSONTextField

HEARTBEAT_SECONDS = 2
HEARTBEAT_TIMEOUT = timedelta(seconds=15)


class Check(models.Model):
    """An expectation on a run. Its history is the immutable branch that ends with the run's question, not a copy."""

    class Expect(models.TextChoices):
        TOOL = "tool", _("A call to a tool")
        NO_CALL = "no_call", _("An answer without any call")
        TEXT = "text", _("An answer that contains some text")

    run = models.ForeignKey(Run, models.CASCADE, related_name="checks")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="checks")
    assistant = models.ForeignKey(Assistant, models.PROTECT, related_name="checks")
    name = models.CharField(max_length=200)
    expect = models.CharField(max_length=10, choices=Expect)
    tool = models.ForeignKey(Tool, models.PROTECT, null=True, related_name="checks")
    arguments = JSONTextField(default=dict)  # a subset of the call's arguments
    text = models.TextField(blank=True)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class Evaluation(models.Model):
    """An execution of checks with the published configuration and, optionally, with a change to it."""

    class State(models.TextChoices):
        RUNNING = "running", _("Running")
        COMPLETED = "completed", _("Finished")
        CANCELLED = "cancelled", _("Stopped")
        INTERRUPTED = "interrupted", _("Interrupted")

    tool_version = models.ForeignKey(ToolVersion, models.PROTECT, null=True, related_name="evaluations")
    assistant_version = models.ForeignKey(AssistantVersion, models.PROTECT, null=True, related_name="evaluations")
    provider = models.ForeignKey(Provider, models.PROTECT, null=True, related_name="+")
    model = models.CharField(max_length=200, blank=True)

    recorded_state = models.CharField(max_length=12, choices=State, default=State.RUNNING)
    attempt = models.PositiveIntegerField(default=0)  # only the latest execution may write
    heartbeat_at = models.DateTimeField(default=timezone.now)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"#{self.pk}"

    @property
    def state(self) -> Evaluation.State:
        """A crashed process cannot record its state, so an expired heartbeat is reported as `INTERRUPTED`."""
        if self.recorded_state == self.State.RUNNING and timezone.now() - self.heartbeat_at > HEARTBEAT_TIMEOUT:
            return self.State.INTERRUPTED
        return self.State(self.recorded_state)

    @property
    def changes(self) -> list[str]:
        changes = (self.assistant_version, self.tool_version, self.provider and f"{self.model} ({self.provider})")
        return [str(change) for change in changes if change]


class Trial(models.Model):
    """One check under one configuration. Both are stored at the start, so later edits do not affect the result."""

    class Verdict(models.TextChoices):
        PENDING = "pending", _("Waiting")
        PASSED = "passed", _("Passed")
        FAILED = "failed", _("Failed")
        ERROR = "error", _("No verdict")

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="trials")
    # Deleting a check clears the trial's content and keeps its verdict and usage, so past totals do not change.
    of_check = models.ForeignKey(Check, models.SET_NULL, null=True, related_name="trials")
    check_number = models.PositiveBigIntegerField(default=0)  # the check's id, which pairs the trials
    changed = models.BooleanField()  # whether the evaluation's change is applied
    assistant_version = models.ForeignKey(AssistantVersion, models.PROTECT, related_name="+", db_index=False)
    provider = models.ForeignKey(Provider, models.PROTECT, related_name="+", db_index=False)
    model = models.CharField(max_length=200)

    verdict = models.CharField(max_length=10, choices=Verdict, default=Verdict.PENDING)
    reason = models.CharField(max_length=30, blank=True)  # a key of `checks.assertions.REASONS`
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.DecimalField(max_digits=24, decimal_places=10, null=True)
    currency = models.CharField(max_length=20, blank=True)

    detail = models.TextField(blank=True)  # appended to the reason's message
    tool_versions = JSONTextField(default=list)
    expectation = JSONTextField()  # fields of `Expectation`
    replies = JSONTextField(default=list)  # [{"text": …, "calls": [{"name", "arguments", "status", "source"}]}]

    def __str__(self) -> str:
        return f"Trial {self.pk}"
