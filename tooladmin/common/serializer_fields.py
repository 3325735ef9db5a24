"""Serializer fields that reject any invalid JSON value with a validation error."""

from typing import Any, get_type_hints

from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.core import http_client, strict_json
from chat.core.limits import limits
from chat.llm.dialect import Dialect, Effort
from chat.llm.encoding import RESERVED_FIELDS
from chat.tools import config_validation

MAX_INTEGER = 2**31 - 1
DIALECT_TYPES = get_type_hints(Dialect) | {"efforts": list[Effort]}  # as JSON


def parse_origin(url: str) -> str:
    """Return the origin of `url`, or an empty string if invalid. httpx percent-encodes an invalid host."""
    try:
        origin = http_client.get_origin(url)
    except ValueError:
        return ""
    return "" if "%" in origin else origin


class PositiveIntegerField(serializers.IntegerField):
    def __init__(self, *, max_value: int = MAX_INTEGER, **options: Any) -> None:
        super().__init__(min_value=1, max_value=max_value, **options)


@extend_schema_field({"type": "integer", "minimum": 1})
class ReferenceField(serializers.PrimaryKeyRelatedField):
    def __init__(self, **options: Any) -> None:
        super().__init__(pk_field=PositiveIntegerField(), **options)


@extend_schema_field({"type": "object", "additionalProperties": {}})
class JsonObjectField(serializers.Field):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise serializers.ValidationError(_("Must be a JSON object."))
        return data

    def to_representation(self, value: dict[str, Any]) -> dict[str, Any]:
        return value


class ExtraBodyField(JsonObjectField):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        body = super().to_internal_value(data)
        size_bytes = None if strict_json.is_deeper_than(body, limits.schema_depth) else strict_json.get_size_bytes(body)
        if size_bytes is None:
            raise serializers.ValidationError(_("It is nested too deeply, or holds a value that cannot be stored."))
        if size_bytes > limits.schema_bytes:
            raise serializers.ValidationError(
                _("Must be at most %(limit)d KB.") % {"limit": limits.schema_bytes // 1024}
            )
        if reserved_names := sorted(RESERVED_FIELDS & body.keys()):
            raise serializers.ValidationError(_("Toolchat sets these fields itself: %s.") % ", ".join(reserved_names))
        return body


class DialectOverridesField(JsonObjectField):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        overrides = super().to_internal_value(data)
        if unknown_names := sorted(overrides.keys() - DIALECT_TYPES.keys()):
            raise serializers.ValidationError(_("Unknown switches: %s.") % ", ".join(unknown_names))
        error_lists = (
            config_validation.validate_type(value, DIALECT_TYPES[name], (name,)) for name, value in overrides.items()
        )
        if error_messages := [str(error) for errors in error_lists for error in errors]:
            raise serializers.ValidationError(error_messages)
        return overrides
