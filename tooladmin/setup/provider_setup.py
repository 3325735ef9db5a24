"""Creates a provider and a default assistant from connection settings."""

from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.translation import gettext as _
from rest_framework.serializers import ValidationError

from chat.llm.model_catalog import ModelInfo
from chat.llm.presets import GENERIC, PRESETS
from chat.models import Assistant, Provider
from tooladmin.common import persistence
from tooladmin.providers import probe, profiles
from tooladmin.providers.services import ProviderSerializer
from tooladmin.setup import default_assistant


def build_provider(data: dict[str, Any]) -> Provider:
    """Return an unsaved Provider. Raises ValidationError if `data` is invalid."""
    serializer = probe.ConnectionSerializer(data=data)
    serializer.is_valid(raise_exception=True)
    serializer.validated_data.pop("model", None)
    return Provider(**serializer.validated_data)


def fetch_model_info(provider: Provider, model: str) -> ModelInfo:
    """Return the provider's metadata for `model`, or defaults if it has no model list or omits `model`."""
    with suppress(probe.ProviderProbeError):
        for model_info in probe.fetch_models(provider):
            if model_info.id == model:
                return model_info
    return ModelInfo(model, model)


def connect_provider(author: User, data: dict[str, Any]) -> Assistant:
    """Test the model, then save the provider and return its assistant. Raises ValidationError."""
    draft, model = build_provider(data), data["model"]
    model_info = fetch_model_info(draft, model)
    if model_info.tools is False:
        raise ValidationError({"model": [_("The provider says that this model cannot call tools. Choose another.")]})
    test_result = probe.test_connection(author, data)
    if not test_result.ok:
        raise ValidationError({"non_field_errors": [test_result.message]})
    with transaction.atomic():
        filters = {name: getattr(draft, name) for name in ("preset", "protocol", "base_url", "retired_at")}
        # Never overwrite the key of an existing provider: a different key creates a new provider.
        provider = next(
            (row for row in Provider.objects.filter(**filters) if _get_api_key(row) == _get_api_key(draft)), None
        )
        provider = provider or persistence.save_instance(
            ProviderSerializer, author, data | {"name": _get_free_provider_name(draft)}
        )
        assistant = default_assistant.get_provider_assistants(provider).filter(published__model=model).first()
        return assistant or default_assistant.create_assistant(
            author, provider, model, profiles.to_profile_fields(model_info)
        )


def _get_api_key(provider: Provider) -> str:
    return provider.load_model("").api_key


def _get_free_provider_name(provider: Provider) -> str:
    preset = PRESETS[provider.preset]
    return default_assistant.get_free_name(Provider, _("Model server") if preset is GENERIC else preset.label)
