"""Tests the connection to a provider and lists its models."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from rest_framework import serializers

from chat.core import http_client
from chat.core.errors import ServiceError
from chat.llm import model_catalog
from chat.llm.client import RetryPolicy
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import UserTurn
from chat.llm.request import Model, Request
from chat.models import ModelCall, Provider
from chat.models.candidates import Candidate
from chat.runs.standalone_calls import CallRecorder
from tooladmin.providers.services import ProviderSerializer

RETRY_POLICY = RetryPolicy(max_attempts=1, max_idle_seconds=60)
TEST_REQUEST = Request([UserTurn("Reply with OK.")], max_output_tokens=32)


class ProviderProbeError(ServiceError):
    status = 502


@dataclass(frozen=True)
class ConnectionTestResult:
    ok: bool
    message: str


class ConnectionSerializer(ProviderSerializer):
    """A provider's unsaved settings. The stored key is used under the same rule as when saving."""

    name = None  # type: ignore[assignment]
    model = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=200,
        help_text="Sends it a short message instead of listing models.",
    )

    class Meta(ProviderSerializer.Meta):
        fields = ["preset", "protocol", "base_url", "api_key", "dialect", "extra_body", "model"]


def test_connection(user: User | None, data: Any, stored_provider: Provider | None = None) -> ConnectionTestResult:
    """Save only the usage of the call. Raise ValidationError if the settings in `data` are invalid."""
    serializer = ConnectionSerializer(stored_provider, data=data, partial=bool(stored_provider))
    serializer.is_valid(raise_exception=True)
    model_name = serializer.validated_data.pop("model", "")
    stored_values = (
        {field.name: getattr(stored_provider, field.name) for field in Provider._meta.fields} if stored_provider else {}
    )
    provider = Provider(**stored_values | serializer.validated_data | {"learned_settings": {}})
    try:
        if model_name:
            profile = stored_provider.profiles.filter(name=model_name).first() if stored_provider else None
            candidate = Candidate(provider.load_model(model_name, profile), provider, profile)
            recorder = CallRecorder(candidate, ModelCall.Purpose.CONNECTION_TEST, user.pk if user else None)
            recorder.complete_and_save(TEST_REQUEST, RETRY_POLICY)
            return ConnectionTestResult(True, _("Connected: %s answered.") % model_name)
        model_count = len(fetch_models(provider))
    except ProviderError as error:
        if _is_model_unknown(provider, model_name, error):
            cause = _("The provider has no model named “%s”. Check the name.") % model_name
            return ConnectionTestResult(False, f"{cause} {error.detail}".strip())
        return ConnectionTestResult(False, _describe_error(error))
    except ProviderProbeError as error:
        return ConnectionTestResult(False, str(error))
    return ConnectionTestResult(
        True, ngettext("Connected: %d model is listed.", "Connected: %d models are listed.", model_count) % model_count
    )


def fetch_models(provider: Provider) -> list[model_catalog.ModelInfo]:
    try:
        return http_client.run_blocking(_list_models(provider.load_model("")))
    except ProviderError as error:
        raise ProviderProbeError(_describe_error(error)) from None


async def _list_models(model: Model) -> list[model_catalog.ModelInfo]:
    return await model_catalog.list_models(http_client.get_client(), model)


def _is_model_unknown(provider: Provider, model_name: str, error: ProviderError) -> bool:
    """A bare 404 means a wrong URL or a wrong model name. The model list distinguishes them."""
    if error.kind is ProviderErrorKind.REFUSED and error.status == 404:
        with suppress(ProviderProbeError):
            return all(info.id != model_name for info in fetch_models(provider))
    return error.kind is ProviderErrorKind.UNKNOWN_MODEL


def _describe_error(error: ProviderError) -> str:
    if error.kind is ProviderErrorKind.CREDENTIALS:
        cause = _("The provider refused the key.")
    elif error.kind is ProviderErrorKind.UNREACHABLE:
        cause = _("The provider cannot be reached.")
    elif error.status == 404:
        cause = _("The provider answered 404. Check the address, which usually ends in /v1, and the format.")
    else:
        cause = (
            _("The provider answered %d.") % error.status
            if error.status
            else _("The provider did not answer properly.")
        )
    return f"{cause} {error.detail}".strip()
