"""Model profiles: token limits, prices and dialect overrides."""

from decimal import Decimal
from typing import Any

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.llm.model_catalog import ModelInfo
from chat.llm.parts import Json
from chat.models import ModelProfile, Provider
from tooladmin.common import persistence
from tooladmin.common.persistence import SavingSerializer
from tooladmin.common.serializer_fields import DialectOverridesField, PositiveIntegerField


class ModelProfileSerializer(SavingSerializer, serializers.ModelSerializer):
    """The context holds the `provider`."""

    context_tokens = PositiveIntegerField(required=False, allow_null=True)
    max_output_tokens = PositiveIntegerField(required=False, allow_null=True)
    dialect = DialectOverridesField(required=False)

    class Meta:
        model = ModelProfile
        exclude = ["provider"]
        extra_kwargs = {
            price: {"min_value": 0, "normalize_output": True}
            for price in ("input_price", "cached_input_price", "cache_write_price", "output_price")
        }

    def validate_name(self, name: str) -> str:
        if self.context["provider"].profiles.filter(name=name).exclude(pk=self.instance and self.instance.pk).exists():
            raise serializers.ValidationError(_("This model already has a profile."))
        return name

    def validate(self, attrs: Json) -> Json:
        if self.context["provider"].retired_at:
            raise serializers.ValidationError(_("There is no such provider, or it has been retired."))
        return attrs

    def save(self, **extra: Any) -> ModelProfile:
        profile = super().save(provider=self.context["provider"], **extra)
        if "dialect" in self.validated_data:  # the admin's settings replace the learned ones
            provider = Provider.objects.select_for_update(no_key=True).get(pk=profile.provider_id)
            provider.learned_settings.pop(profile.name, None)
            provider.save(update_fields=["learned_settings"])
        return profile

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        return {"provider": self.context["provider"].name}


def delete_profile(profile: ModelProfile, author: User) -> None:
    persistence.delete_instance(profile, author, provider=profile.provider.name)


def to_profile_fields(info: ModelInfo) -> dict[str, Any]:
    """Return the metadata in `info` in the input format of ModelProfileSerializer."""
    prices = {
        "input_price": info.input_price,
        "cached_input_price": info.cached_price,
        "cache_write_price": info.cache_write_price,
        "output_price": info.output_price,
    }
    metadata = {
        "context_tokens": info.context_tokens,
        "max_output_tokens": info.max_output_tokens,
        "dialect": info.dialect,
    }
    return {name: value for name, value in metadata.items() if value} | {
        name: format_price(price) for name, price in prices.items() if price is not None
    }


def format_price(price: Decimal) -> str:
    """Round to the six stored decimal places and strip trailing zeros."""
    return f"{price:.6f}".rstrip("0").rstrip(".")


def fill_empty_fields(
    provider: Provider, name: str, metadata: dict[str, Any], author: User | None
) -> ModelProfile | None:
    """Save `metadata` to the empty fields of the profile `name`. Return it, or None if nothing changed."""
    profile = provider.profiles.filter(name=name).first()
    updates = {field: value for field, value in metadata.items() if getattr(profile, field, None) in (None, {})}
    if not updates:
        return None
    return persistence.save_instance(
        ModelProfileSerializer, author, updates | {"name": name}, profile, provider=provider
    )
