"""Export of tools and assistants. The file contains no secrets, and names instead of ids."""

from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import User
from rest_framework import serializers

from chat.llm.parts import Json
from chat.models import Assistant, Provider, Tool
from chat.tools.redaction import redact_version
from tooladmin.common import versions
from tooladmin.common.serializer_fields import PositiveIntegerField
from tooladmin.configuration.profile_entries import export_profiles
from tooladmin.configuration.sample_database import make_config_portable
from tooladmin.models.audit import AuditEntry

FORMAT_VERSION = 2


class SelectionSerializer(serializers.Serializer):
    tool = serializers.ListField(child=PositiveIntegerField(), source="tool_ids", required=False)
    assistant = serializers.ListField(child=PositiveIntegerField(), source="assistant_ids", required=False)


def export_configuration(author: User, tool_ids: Iterable[int] = (), assistant_ids: Iterable[int] = ()) -> Json:
    """Export the selected tools and assistants, with the assistants' tools, or everything if none is selected."""
    tools, assistants = versions.get_active_objects(Tool), versions.get_active_objects(Assistant)
    model_keys = None
    if tool_ids or assistant_ids:
        assistants = assistants.filter(pk__in=assistant_ids)
        tools = tools.filter(
            pk__in={*tool_ids, *(pk for assistant in assistants for pk in _build_entry(assistant)["tools"])}
        )
        model_keys = {
            model
            for assistant in assistants
            for model in (assistant.published or versions.get_latest_version(assistant)).model_keys
        }
    tool_names = {tool.pk: tool.name for tool in tools}
    provider_names = dict(Provider.objects.values_list("pk", "name"))
    entries = [_build_entry(assistant) for assistant in assistants]
    for entry in entries:
        entry["tools"] = [tool_names[pk] for pk in entry["tools"] if pk in tool_names]
        for model_choice in (entry, *entry["fallbacks"]):
            model_choice["provider"] = provider_names[model_choice["provider"]]
    AuditEntry.record(author, "configuration.exported", tools=len(tools), assistants=len(entries))
    return {
        "toolchat": FORMAT_VERSION,
        "tools": [_build_entry(tool) for tool in tools],
        "assistants": entries,
        "profiles": export_profiles(model_keys),
    }


def _build_entry(versioned_object: versions.VersionedObject) -> Json:
    """Return the entry for the published version, or for the latest draft if none is published."""
    state = {
        "groups": sorted(group.name for group in versioned_object.groups.all()),
        "publish": bool(versioned_object.published),
    }
    entry = (
        redact_version(
            versions.get_version_content(versioned_object.published or versions.get_latest_version(versioned_object))
        )
        | state
    )
    return entry | {"config": make_config_portable(entry["config"])} if isinstance(versioned_object, Tool) else entry


def is_export(value: Any) -> bool:
    return isinstance(value, dict) and "toolchat" in value
