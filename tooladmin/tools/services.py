from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User
from django.db.models import OuterRef, Subquery
from rest_framework import serializers

from chat.models import Assistant, Tool, ToolVersion
from chat.tools.definition import Definition
from chat.tools.kinds import KINDS
from chat.tools.validation import build_definition
from tooladmin.common import persistence
from tooladmin.common.serializer_fields import JsonObjectField, ReferenceField
from tooladmin.common.versions import Relations, VersionedObject, VersionedSerializer
from tooladmin.models.audit import AuditEntry
from tooladmin.tools import assignments
from tooladmin.tools.secret_changes import plan_secret_change

DEFINITION_FIELDS = (
    "name",
    "description",
    "parameters",
    "kind",
    "config",
    "read_only",
    "needs_approval",
    "timeout_seconds",
)
SAFETY_FIELDS = ("read_only", "needs_approval")
TOOLS_PER_TRANSACTION = 50


class ToolSerializer(VersionedSerializer):
    object_model = Tool
    version_model = ToolVersion
    relation_names = ("groups", "assistants")

    name = serializers.CharField()
    description = serializers.CharField(required=False, allow_blank=True, trim_whitespace=False)
    parameters = JsonObjectField(required=False, help_text="A JSON Schema whose root is an object.")
    kind = serializers.ChoiceField(list(KINDS))
    config = JsonObjectField()
    read_only = serializers.BooleanField(required=False, allow_null=True)  # type: ignore[assignment]
    needs_approval = serializers.BooleanField(
        required=False, allow_null=True, help_text="By default, unless read-only."
    )
    timeout_seconds = serializers.FloatField(required=False, allow_null=True)
    secret_value = serializers.CharField(
        write_only=True, required=False, allow_blank=True, help_text="Stored as the secret that `config.secret` names."
    )
    assistants = ReferenceField(
        many=True,
        queryset=Assistant.objects.filter(retired_at=None),
        write_only=True,
        required=False,
        help_text="All assistants that should have it. In a draft, this applies on publishing.",
    )

    @classmethod
    def get_live_relations(cls, tool: Tool) -> Relations:
        assistant_ids = sorted(assistant.pk for assistant in assignments.get_assistants(tool))
        return super().get_live_relations(tool) | {"assistants": assistant_ids}

    def apply_relation(self, tool: Tool, name: str, ids: list[int]) -> None:
        if name == "assistants":
            assignments.set_assistants(self.context["author"], tool, ids)
        else:
            super().apply_relation(tool, name, ids)

    def build_content(self, stored: dict[str, Any], provided: dict[str, Any]) -> dict[str, Any]:
        value = provided.pop("secret_value", "")
        defaults = {"description": "", "parameters": {"type": "object", "properties": {}}}
        if "request" in self.context:  # API only: in a form or a rollback, the values are deliberate
            provided = _remove_echoed_safety_fields(stored, provided)
        definition = build_definition(**defaults | _reset_stale_safety_fields(stored, provided) | provided)
        self.secret_change = plan_secret_change(
            definition,
            value,
            self.instance,
            is_draft=not self.is_publishing,
            is_rollback="restored_from" in self.context,
        )
        secret_name = {"secret": self.secret_change.data["name"]} if self.secret_change else {}
        return to_serializer_data(definition) | {"config": definition.config | secret_name}

    def update(self, subject: Any, validated_data: dict[str, Any]) -> VersionedObject:
        if self.secret_change:
            self.secret_change.save(self.context["author"])
        return super().update(subject, validated_data)


def publish_new_tools(author: User | None, definitions: Sequence[Definition]) -> list[Tool]:
    """Publish valid `definitions` in batches, because on SQLite a long transaction blocks all runs."""
    created_tools = []
    for start in persistence.throttle_writes(range(0, len(definitions), TOOLS_PER_TRANSACTION)):
        batch = definitions[start : start + TOOLS_PER_TRANSACTION]
        tools = [Tool(name=definition.name) for definition in batch]
        first_versions = [
            ToolVersion(**to_serializer_data(definition), tool=tool, number=1, author=author)
            for tool, definition in zip(tools, batch, strict=True)
        ]
        with persistence.open_write_transaction():
            Tool.objects.bulk_create(tools)
            for version in ToolVersion.objects.bulk_create(first_versions):
                version.tool.published = version
            first_version_id = ToolVersion.objects.filter(tool=OuterRef("pk")).values("pk")
            Tool.objects.filter(pk__in=[tool.pk for tool in tools]).update(published=Subquery(first_version_id))
            AuditEntry.objects.bulk_create(
                AuditEntry.build_entry(author, action, tool, id=tool.pk, version=1)
                for tool in tools
                for action in ("tool.created", "tool.published")
            )
        created_tools += tools
    return created_tools


def to_serializer_data(definition: Definition) -> dict[str, Any]:
    """Return `definition` as input for ToolSerializer."""
    return {name: getattr(definition, name) for name in DEFINITION_FIELDS}


def _remove_echoed_safety_fields(stored: dict[str, Any], provided: dict[str, Any]) -> dict[str, Any]:
    """Drop safety fields that only repeat `stored` while the action changes: they are no decision."""
    if not stored or not _has_action_changed(stored, provided) or provided.get("read_only") != stored["read_only"]:
        return provided
    echoed_names = ("read_only",) if provided.get("needs_approval") != stored["needs_approval"] else SAFETY_FIELDS
    return {name: value for name, value in provided.items() if name not in echoed_names}


def _reset_stale_safety_fields(stored: dict[str, Any], provided: dict[str, Any]) -> dict[str, Any]:
    """Return `stored` with the safety fields reset that `provided` invalidates."""
    values = dict(stored)
    if stored and _has_action_changed(stored, provided):
        values["read_only"] = None
    if stored and not stored["needs_approval"] and (values | provided)["read_only"] is not stored["read_only"]:
        values["needs_approval"] = None
    return values


def _has_action_changed(stored: dict[str, Any], provided: dict[str, Any]) -> bool:
    """Return whether `provided` changes what the tool does. The URL counts only for a read-only tool."""
    old_config, new_config = stored["config"], provided.get("config", stored["config"])
    if str(old_config.get("method")).upper() != str(new_config.get("method")).upper():
        return True
    keys = ("tool", "handler", "url", "server") if stored["read_only"] else ("tool", "handler")
    return stored["kind"] != provided.get("kind", stored["kind"]) or any(
        old_config.get(key) != new_config.get(key) for key in keys
    )
