"""Precomputed usage statistics."""

from django.db import models

from chat.models.fields import JSONTextField


class Tally(models.Model):
    """The totals of the aggregated runs for one entity in one hour, day, week or month. Queries sum the rows."""

    class Topic(models.TextChoices):
        SITE = "site"  # has the empty key
        USER = "user"  # keyed by id; deleted users share the empty key
        MODEL = "model"  # keyed by "provider id:model name"
        TOOL = "tool"  # keyed by the version's id

    topic = models.CharField(max_length=5, choices=Topic)
    span = models.CharField(max_length=5)
    start = models.DateTimeField()
    key = models.CharField(max_length=230, blank=True)

    runs = models.BigIntegerField(default=0)
    failed_runs = models.BigIntegerField(default=0)
    requests = models.BigIntegerField(default=0)
    failed_requests = models.BigIntegerField(default=0)
    unpriced_requests = models.BigIntegerField(default=0)
    estimated_requests = models.BigIntegerField(default=0)
    tool_requests = models.BigIntegerField(default=0)  # requests whose reply called a tool
    bad_tool_requests = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0)
    calls = models.BigIntegerField(default=0)
    invalid_json = models.BigIntegerField(default=0)
    unknown_tool = models.BigIntegerField(default=0)
    schema_mismatch = models.BigIntegerField(default=0)
    tool_failures = models.BigIntegerField(default=0)
    costs = JSONTextField(default=dict)  # by unit, as decimal strings, since SQLite would add them as floats
    timings = JSONTextField(default=dict)  # a histogram: of a tool's durations, otherwise of times to first text

    class Meta:
        indexes = [models.Index(fields=["topic", "span", "start", "key"])]

    def __str__(self) -> str:
        return f"{self.topic} {self.key}: {self.span} of {self.start}"


class TallyRevision(models.Model):
    """A single-row counter of writes to `Tally`. A batch is discarded if it changed while the batch was computed."""

    number = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.number)

    @classmethod
    def get_number(cls) -> int:
        return cls.objects.values_list("number", flat=True).first() or 0

    @classmethod
    def increment(cls) -> int:
        """Return the previous number, and lock the row until the transaction ends."""
        revision, _created = cls.objects.select_for_update().get_or_create(pk=1)
        cls.objects.update(number=revision.number + 1)
        return revision.number
