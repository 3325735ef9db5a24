"""State that the dashboard's forms keep between requests."""

from django.db import models
from django.utils import timezone

from chat.models import Assistant, Tool, ToolVersion
from chat.models.fields import JSONTextField


class Submission(models.Model):
    """A form submission that is in progress or was accepted. The unique `digest` detects a repeat on any node."""

    digest = models.CharField(max_length=64, unique=True)
    location = models.TextField(blank=True)  # where a repeat is redirected; empty while in progress
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.digest[:8]


class DraftRelations(models.Model):
    """Changes to the groups or assistants of a tool or assistant that apply when its draft is published."""

    tool = models.OneToOneField(Tool, models.CASCADE, null=True, related_name="+")
    assistant = models.OneToOneField(Assistant, models.CASCADE, null=True, related_name="+")
    changes = JSONTextField(default=dict)  # {relation name: [ids before, ids after]}

    def __str__(self) -> str:
        return str(self.tool or self.assistant)


class DefinitionMatch(models.Model):
    """When an admin's review last found that an MCP server defines a tool as `version` does."""

    version = models.OneToOneField(ToolVersion, models.CASCADE, related_name="+")
    matched_at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.version)
