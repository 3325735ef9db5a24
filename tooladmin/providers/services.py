from typing import Any

import httpx
from django.contrib.auth.models import User
from django.db import transaction
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core import http_client
from chat.core.currencies import normalize_currency
from chat.llm.formats import FORMATS
from chat.llm.presets import PRESETS
from chat.models import Provider, SiteSettings
from chat.models.fields import encrypt_secret
from tooladmin.common import persistence
from tooladmin.common.persistence import SavingSerializer
from tooladmin.common.serializer_fields import DialectOverridesField, ExtraBodyField, JsonObjectField, parse_origin


class ProviderSerializer(SavingSerializer, serializers.ModelSerializer):
    name = serializers.CharField(max_length=100)
    preset = serializers.ChoiceField(list(PRESETS), required=False, allow_blank=True)
    api_key = serializers.CharField(write_only=True, required=False, allow_blank=True, max_length=8000)
    has_api_key = serializers.SerializerMethodField()
    dialect = DialectOverridesField(required=False)
    extra_body = ExtraBodyField(required=False)
    learned_settings = JsonObjectField(
        read_only=True, help_text="By model: what rejections asked for. A save clears them."
    )

    class Meta:
        model = Provider
        fields = [
            "id",
            "name",
            "preset",
            "protocol",
            "base_url",
            "api_key",
            "has_api_key",
            "currency",
            "dialect",
            "extra_body",
            "learned_settings",
        ]

    def get_has_api_key(self, provider: Provider) -> bool:
        return bool(provider.sealed_api_key)

    def validate_base_url(self, text: str) -> str:
        if not parse_origin(text).startswith(("http://", "https://")) or len(text.split()) > 1:
            raise serializers.ValidationError(_("Enter an address such as https://api.example.org/v1."))
        url = httpx.URL(text)
        if url.userinfo:
            raise serializers.ValidationError(_("Leave credentials out of the address; the key has its own field."))
        try:
            http_client.check_address(url.host)
        except PermissionError:
            raise serializers.ValidationError(_("Link-local addresses are refused.")) from None
        text = text.rstrip("/")
        # Providers' manuals often show the full URL of an endpoint.
        endpoint = next(
            (
                suffix
                for wire_format in FORMATS.values()
                if url.path.rstrip("/").endswith(suffix := f"/{wire_format.path}")
            ),
            "",
        )
        return text.removesuffix(endpoint)

    def validate_currency(self, currency: str) -> str:
        return normalize_currency(currency)

    def validate_api_key(self, key: str) -> str:
        if not (key.isascii() and key.isprintable()):
            raise serializers.ValidationError(_("A key has only Latin letters, digits and punctuation, on one line."))
        return key

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        stored = self.instance
        if "name" in attrs:
            persistence.validate_unique_name(Provider, attrs["name"], stored)
        preset = PRESETS.get(attrs.get("preset", stored.preset if stored else ""))
        if preset and "base_url" in attrs and httpx.URL(attrs["base_url"]).raw_path == b"/":
            attrs["base_url"] += preset.default_path
        if "api_key" in attrs:
            attrs["sealed_api_key"] = encrypt_secret(attrs.pop("api_key"))
        elif stored and stored.sealed_api_key and _is_origin_changed(stored, attrs):
            raise serializers.ValidationError({"api_key": [_("The address has changed, so enter the key again.")]})
        if preset and not stored:
            attrs.setdefault("currency", preset.currency)
        return attrs

    def save(self, **extra: Any) -> Provider:
        return super().save(learned_settings={}, **extra)  # they may not apply under the new settings


def _is_origin_changed(provider: Provider, attrs: dict[str, Any]) -> bool:
    return http_client.get_origin(attrs.get("base_url", provider.base_url)) != http_client.get_origin(provider.base_url)


@transaction.atomic
def retire_provider(provider: Provider, author: User) -> None:
    """Retire `provider`, erase its API key and stop using it for titles."""
    Provider.objects.filter(pk=provider.pk).update(sealed_api_key="")
    SiteSettings.objects.filter(title_provider=provider).update(title_provider=None, title_model="")
    persistence.retire_instance(provider, author)
