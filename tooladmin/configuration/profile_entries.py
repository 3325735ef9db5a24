"""Model profiles in an export. An import only fills empty fields, so that no price or limit in use is replaced."""

from collections.abc import Container

from chat.llm.parts import Json
from chat.models import ModelProfile, Provider
from tooladmin.common import persistence
from tooladmin.providers.profiles import ModelProfileSerializer


def export_profiles(models: Container[tuple[int, str]] | None) -> list[Json]:
    """Return the profiles of `models`, which are pairs of provider id and model name, or all for None."""
    profiles = ModelProfile.objects.filter(provider__retired_at=None).select_related("provider").order_by("pk")
    return [
        _get_values(profile) | {"provider": profile.provider.name, "currency": profile.provider.currency}
        for profile in profiles
        if models is None or (profile.provider_id, profile.name) in models
    ]


def compare_profile(entry: Json, provider: Provider) -> tuple[Json, bool]:
    """Return the fields of `entry` that `provider` lacks, and whether any other of its fields is not imported."""
    profile = provider.profiles.filter(name=entry["name"]).first()
    validated_data = persistence.validate_changes(
        ModelProfileSerializer, None, entry, profile, provider=provider
    ).validated_data
    imported, stored = (
        _get_values(ModelProfile(**validated_data)),
        _get_values(profile or ModelProfile(name=entry["name"])),
    )
    differences = {name: value for name, value in imported.items() if value not in (None, {}, stored[name])}
    has_same_currency = entry.get("currency") == provider.currency
    additions = {
        name: value
        for name, value in differences.items()
        if stored[name] in (None, {}) and (has_same_currency or not name.endswith("_price"))
    }
    return additions, additions != differences


def _get_values(profile: ModelProfile) -> Json:
    return {name: value for name, value in ModelProfileSerializer(profile).data.items() if name != "id"}
