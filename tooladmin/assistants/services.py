from typing import Any, TypedDict

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.core.limits import limits
from chat.llm.dialect import EFFORTS
from chat.models import Assistant, AssistantVersion, Provider, Tool
from tooladmin.common.serializer_fields import ExtraBodyField, PositiveIntegerField
from tooladmin.common.versions import VersionedSerializer

TOOL_CHOICES = ("auto", "none", "required")
MAX_FALLBACKS = 10
MAX_STARTERS = 12
MAX_STEPS = 1000

NAMED_CHOICE_SCHEMA = {
    "type": "object",
    "properties": {"type": {"type": "string", "enum": ["function"]}, "name": {"type": "string"}},
    "required": ["type", "name"],
}


@extend_schema_field({"oneOf": [{"type": "string", "enum": list(TOOL_CHOICES)}, NAMED_CHOICE_SCHEMA]})
class ToolChoiceField(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        match data:
            case str() if data in TOOL_CHOICES:
                return data
            case {"type": "function", "name": str(name)} | {"type": "function", "function": {"name": str(name)}}:
                return {"type": "function", "name": name}
        raise serializers.ValidationError(_('Use auto, none, required or {"type": "function", "name": …}.'))

    def to_representation(self, value: Any) -> Any:
        return value


class ProviderIdField(PositiveIntegerField):
    default_error_messages = {"null": gettext_lazy("Choose a provider that is in service.")}

    def run_validators(self, value: int) -> None:
        super().run_validators(value)
        if not Provider.objects.filter(pk=value, retired_at=None).exists():
            raise serializers.ValidationError(_("There is no such provider, or it has been retired."))


class FallbackSerializer(serializers.Serializer):
    provider = ProviderIdField()
    model = serializers.CharField(
        max_length=200, error_messages={"blank": gettext_lazy("Name a model, or remove this fallback.")}
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if missing := self.fields.keys() - attrs.keys():  # in a PATCH, DRF makes nested fields optional too
            raise serializers.ValidationError({name: [_("This field is required.")] for name in missing})
        return attrs


class AssistantSerializer(VersionedSerializer):
    object_model = Assistant
    version_model = AssistantVersion

    name = serializers.CharField(max_length=100)
    description = serializers.CharField(required=False, allow_blank=True, max_length=2000)
    system_prompt = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, max_length=limits.message_characters
    )
    provider = ProviderIdField()
    model = serializers.CharField(max_length=200)
    fallbacks = serializers.ListField(child=FallbackSerializer(), required=False, max_length=MAX_FALLBACKS)
    route_by_reliability = serializers.BooleanField(required=False)
    tools = serializers.ListField(child=PositiveIntegerField(), required=False)
    tool_choice = ToolChoiceField(required=False)
    parallel_tool_calls = serializers.BooleanField(required=False)
    max_steps = PositiveIntegerField(required=False, max_value=MAX_STEPS)
    effort = serializers.ChoiceField(EFFORTS, required=False, allow_blank=True)
    max_output_tokens = PositiveIntegerField(required=False, allow_null=True)
    web_search = serializers.BooleanField(required=False)
    extra_body = ExtraBodyField(required=False)
    starters = serializers.ListField(
        child=serializers.CharField(max_length=500), required=False, max_length=MAX_STARTERS
    )

    def validate_tools(self, tool_ids: list[int]) -> list[int]:
        tool_ids = list(dict.fromkeys(tool_ids))
        if len(tool_ids) > limits.tools_per_assistant:
            raise serializers.ValidationError(_("An assistant can have at most %d tools.") % limits.tools_per_assistant)
        unknown_ids = set(tool_ids) - set(self._get_active_tool_names(tool_ids))
        if unknown_ids and self.instance:  # a tool that was retired since must not block an edit or a rollback
            unknown_ids.difference_update(*self.instance.versions.values_list("tools", flat=True))
        if unknown_ids:
            id_list = ", ".join(map(str, sorted(unknown_ids)))
            raise serializers.ValidationError(_("These tools do not exist or have been retired: %s.") % id_list)
        return tool_ids

    def build_content(self, stored: dict[str, Any], provided: dict[str, Any]) -> dict[str, Any]:
        values = stored | provided
        choice, tool_ids = values.get("tool_choice"), values.get("tools", [])
        if choice == "required" and not tool_ids:
            raise serializers.ValidationError({"tool_choice": [_("A tool can be required only if there is one.")]})
        if isinstance(choice, dict) and choice["name"] not in self._get_active_tool_names(tool_ids).values():
            raise serializers.ValidationError({"tool_choice": [_("Name one of this assistant's tools.")]})
        return values

    def _get_active_tool_names(self, tool_ids: list[int]) -> dict[int, str]:
        """Return names by id, including the tools that a previewed import would create."""
        pending_names = {pk: name for pk, name in self.context.get("pending_tools", {}).items() if pk in tool_ids}
        return pending_names | dict(Tool.objects.filter(pk__in=tool_ids, retired_at=None).values_list("pk", "name"))


class ToolSummary(TypedDict):
    id: int
    name: str


class OpenAssistantSerializer(serializers.Serializer):
    """What a user may know of an assistant. The context holds the names of that user's tools, by id."""

    id = serializers.IntegerField()
    name = serializers.CharField()
    description = serializers.CharField(source="published.description")
    starters = serializers.ListField(child=serializers.CharField(), source="published.starters")
    tools = serializers.SerializerMethodField()

    def get_tools(self, assistant: Any) -> list[ToolSummary]:
        names = self.context["tool_names"]
        return [{"id": pk, "name": names[pk]} for pk in assistant.published.tools if pk in names]
