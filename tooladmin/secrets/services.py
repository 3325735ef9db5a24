"""Secrets are write-only, and each goes only to the origin for which it was entered."""

from collections import defaultdict
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core.errors import Conflict
from chat.llm.parts import Json
from chat.models import Secret, ToolVersion
from chat.models.fields import encrypt_secret
from chat.tools.kinds import KINDS
from tooladmin.common import persistence
from tooladmin.common.persistence import SavingSerializer
from tooladmin.common.serializer_fields import parse_origin

MAX_VALUE_CHARACTERS = 16_000


class SecretSerializer(SavingSerializer, serializers.ModelSerializer):
    value = serializers.CharField(write_only=True, max_length=MAX_VALUE_CHARACTERS)

    class Meta:
        model = Secret
        fields = ["id", "name", "origin", "value", "updated_at"]

    def validate_name(self, name: str) -> str:
        if (
            self.instance
            and name != self.instance.name
            and (dependent_versions := get_versions_by_secret()[self.instance.name])
        ):
            raise serializers.ValidationError(
                _("These tools know it by its present name: %s.") % format_tool_names(dependent_versions)
            )
        return name

    def validate_origin(self, text: str) -> str:
        """An OAuth secret has two origins: the token server's, then the API's."""
        origins = dict.fromkeys(map(parse_origin, text.split()))
        if "" in origins or len(origins) > 2:
            raise serializers.ValidationError(_("Enter an address such as https://api.example.org."))
        return " ".join(origins)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "value" in attrs:
            attrs["sealed_value"] = encrypt_secret(attrs.pop("value"))
        elif self.instance and attrs.get("origin", self.instance.origin) != self.instance.origin:
            raise serializers.ValidationError({"value": [_("The address has changed, so enter the secret again.")]})
        return attrs

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        return {"origin": after["origin"]}


@transaction.atomic
def delete_secret(secret: Secret, author: User) -> None:
    if dependent_versions := get_versions_by_secret()[secret.name]:
        raise Conflict(_("These tools still use this secret: %s.") % format_tool_names(dependent_versions))
    persistence.delete_instance(secret, author)


def get_versions_by_secret() -> defaultdict[str, list[ToolVersion]]:
    """Return the published and latest versions of tools that are not retired, by secret name."""
    later_versions = ToolVersion.objects.filter(tool=OuterRef("tool"), number__gt=OuterRef("number"))
    current_versions = ToolVersion.objects.filter(
        Q(tool__published=F("pk")) | ~Exists(later_versions), tool__retired_at=None
    )
    versions_by_secret = defaultdict(list)
    for version in (
        current_versions.filter(config__contains='"secret":').defer("parameters", "description").order_by("name")
    ):
        versions_by_secret[version.config.get("secret")].append(version)
    return versions_by_secret


def find_origin_mismatches(secret: Secret) -> list[ToolVersion]:
    """Return the versions that name `secret` but send requests to another origin, and so cannot use it."""
    dependent_versions = get_versions_by_secret()[secret.name]
    return [
        version
        for version in dependent_versions
        if KINDS[version.kind].get_secret_origin(version.config) != secret.origin
    ]


def format_tool_names(versions: list[ToolVersion]) -> str:
    distinct_names = list(dict.fromkeys(version.name for version in versions))
    return ", ".join(distinct_names[:5]) + ("…" if distinct_names[5:] else "")
