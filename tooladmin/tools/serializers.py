"""Request and response serializers of the tool endpoints."""

from typing import Any

from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.core import strict_json
from chat.core.field_errors import group_by_field
from chat.core.limits import limits
from chat.models import Assistant, Provider, Tool
from chat.tools.definition import DefinitionError
from chat.tools.validation import build_definition
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import versions
from tooladmin.common.serializer_fields import JsonObjectField, ReferenceField
from tooladmin.secrets.services import MAX_VALUE_CHARACTERS
from tooladmin.tools.services import DEFINITION_FIELDS, ToolSerializer, to_serializer_data

BLANK_TOOL = dict.fromkeys(DEFINITION_FIELDS) | {"description": "", "parameters": {"type": "object", "properties": {}}}


def _build_optional_text_field(**options: Any) -> serializers.CharField:
    return serializers.CharField(default="", allow_blank=True, **options)


def _build_active_reference(model: Any, **options: Any) -> Any:
    return ReferenceField(queryset=model.objects.filter(retired_at=None), **options)


@extend_schema_field({"oneOf": [{"type": "object", "additionalProperties": {}}, {"type": "string"}]})
class ArgumentsField(serializers.Field):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str | dict) or strict_json.get_size_bytes(data) is None:
            raise serializers.ValidationError(_("Give a JSON object, or the text that a model might write."))
        return data if isinstance(data, str) else strict_json.dumps(data)


class SkippedToolSerializer(serializers.Serializer):
    name = serializers.CharField()
    reason = serializers.CharField()


class MissingSecretSerializer(serializers.Serializer):
    name = serializers.CharField()
    origin = serializers.CharField()


class ToolImportSerializer(serializers.Serializer):
    document = _build_optional_text_field(trim_whitespace=False)
    url = _build_optional_text_field(help_text="Where to fetch the document, instead of `document`.")
    base_url = _build_optional_text_field(help_text="The API's address. It wins over the document's.", allow_null=True)
    secrets = serializers.DictField(
        child=serializers.CharField(max_length=MAX_VALUE_CHARACTERS), default=dict, help_text="Values by name."
    )
    assistants = _build_active_reference(Assistant, many=True, default=list)
    on_clash = serializers.ChoiceField(["rename", "replace", "skip"], default="rename")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if bool(attrs["document"].strip()) == bool(attrs["url"]):
            raise serializers.ValidationError({"document": [_("Give either a document or its url.")]})
        return attrs


class ToolImportResultSerializer(serializers.Serializer):
    tools = ToolSerializer(many=True)
    assistants = AssistantSerializer(many=True, required=False, help_text="Only from a Toolchat export.")
    skipped = SkippedToolSerializer(many=True)
    missing_secrets = MissingSecretSerializer(
        many=True, required=False, help_text="Their tools were saved without authentication."
    )
    notes = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        required=False,
        help_text="What was repaired or left out, by the tool's name.",
    )


class UnsavedToolSerializer(serializers.Serializer):
    tool = _build_active_reference(Tool, required=False, help_text="A saved tool, at its newest version.")
    definition = JsonObjectField(default=dict, help_text="Fields as for `POST tools/`. They win over those of `tool`.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        saved = (
            to_serializer_data(versions.get_latest_version(attrs["tool"]).definition) if "tool" in attrs else BLANK_TOOL
        )
        edits = {name: value for name, value in attrs["definition"].items() if name in DEFINITION_FIELDS}
        try:
            return attrs | {"definition": build_definition(**saved | edits)}
        except DefinitionError as error:
            raise serializers.ValidationError({"definition": group_by_field(error.errors)}) from error


class ToolTestSerializer(UnsavedToolSerializer):
    arguments = ArgumentsField(default="{}")
    secret_value = _build_optional_text_field(
        max_length=MAX_VALUE_CHARACTERS, help_text="Used instead of the stored secret."
    )


class ToolTestResultSerializer(serializers.Serializer):
    status = serializers.CharField()
    result = serializers.CharField(help_text="Exactly what the model would see.")
    request = serializers.CharField()
    response = serializers.CharField()
    duration_ms = serializers.IntegerField(allow_null=True)


class ToolTrialSerializer(UnsavedToolSerializer):
    prompt = serializers.CharField(max_length=limits.message_characters, trim_whitespace=False)
    assistant = _build_active_reference(Assistant, required=False)
    provider = _build_active_reference(Provider, required=False)
    model = _build_optional_text_field(max_length=200)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "assistant" not in attrs and not ("provider" in attrs and attrs["model"]):
            raise serializers.ValidationError({"assistant": [_("Choose an assistant, or a provider and a model.")]})
        return super().validate(attrs)


class ChosenCallSerializer(serializers.Serializer):
    name = serializers.CharField()
    arguments = serializers.CharField()
    problem = serializers.CharField(help_text="What the model would be told, if the call would be refused.")


class ToolTrialResultSerializer(serializers.Serializer):
    model = serializers.CharField()
    chosen = serializers.BooleanField()
    calls = ChosenCallSerializer(many=True)
    text = serializers.CharField()
    error = serializers.CharField(help_text="Why the provider gave no answer.")
    duration_ms = serializers.IntegerField()


class McpServerSerializer(serializers.Serializer):
    config = JsonObjectField(help_text="`url` or `server`, and optionally `auth` and `secret`.")
    secret_value = _build_optional_text_field(max_length=MAX_VALUE_CHARACTERS)


class McpDiscoverySerializer(serializers.Serializer):
    tools = serializers.ListField(child=JsonObjectField())
    skipped = SkippedToolSerializer(many=True)
