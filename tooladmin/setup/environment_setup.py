"""Setup from environment variables. It is idempotent and makes no network requests."""

import re
from collections.abc import Mapping
from typing import Any

from django.core.management import CommandError
from rest_framework.serializers import ValidationError

from chat.core.field_errors import FieldError
from chat.llm.presets import GENERIC, PRESETS
from chat.models import AssistantVersion, Provider
from tooladmin.common import persistence
from tooladmin.common.errors import get_field_errors
from tooladmin.providers.services import ProviderSerializer
from tooladmin.setup import default_assistant, first_admin, provider_setup
from tooladmin.setup.forms import AdminForm

VARIABLE_SUFFIXES = {"preset": "PRESET", "protocol": "PROTOCOL", "base_url": "URL", "api_key": "KEY", "model": "MODEL"}
PROVIDER_VARIABLE_PATTERN = re.compile(rf"TOOLCHAT_PROVIDER_(\w+)_(?:{'|'.join(VARIABLE_SUFFIXES.values())})")


def apply_environment(environment: Mapping[str, str]) -> None:
    """Raises CommandError with the name of the invalid variable."""
    provided = {name: value for name, value in environment.items() if value.strip()}
    names = {match[1] for variable in provided if (match := PROVIDER_VARIABLE_PATTERN.fullmatch(variable))}
    with first_admin.lock_setup():
        if "TOOLCHAT_ADMIN_PASSWORD" in provided and first_admin.is_needed():
            _set_up_admin(provided)
        for name in sorted(names):
            variables = {field: f"TOOLCHAT_PROVIDER_{name}_{suffix}" for field, suffix in VARIABLE_SUFFIXES.items()}
            values = {
                field: provided[variable].strip() for field, variable in variables.items() if variable in provided
            }
            try:
                _set_up_provider(name.lower(), values)
            except ValidationError as error:
                raise _build_command_error(error.detail, variables) from None


def _set_up_admin(provided: Mapping[str, str]) -> None:
    variables = {field: f"TOOLCHAT_ADMIN_{field.upper()}" for field in AdminForm.base_fields}
    values = {field: provided[variable] for field, variable in variables.items() if variable in provided}
    form = AdminForm({"username": "admin"} | values)
    if not form.save():
        raise _build_command_error(form.errors, variables)


def _set_up_provider(name: str, values: dict[str, str]) -> None:
    preset = PRESETS.get(values.get("preset", name), GENERIC)
    defaults = {"preset": preset.key, "protocol": preset.protocols[0], "base_url": preset.base_url}
    requested = provider_setup.build_provider(defaults | values)
    if preset.needs_key and "api_key" not in values:
        raise ValidationError({"api_key": [f"{preset.label} needs a key."]})
    label = preset.label if name == preset.key else name
    data = {field: getattr(requested, field) for field in defaults} | {
        "name": label,
        "api_key": values.get("api_key", ""),
    }
    provider = Provider.objects.filter(name=label, retired_at=None).first()
    if not provider or _get_connection_settings(provider) != _get_connection_settings(requested):
        provider = persistence.save_instance(ProviderSerializer, None, data, provider)
    # Check old versions too, so that a default assistant that was edited or retired is not recreated.
    if (model := values.get("model")) and not AssistantVersion.objects.filter(provider=provider, model=model).exists():
        default_assistant.create_assistant(None, provider, model, {})


def _get_connection_settings(provider: Provider) -> tuple[str, ...]:
    return provider.preset, provider.protocol, provider.base_url, provider.load_model("").api_key


def _build_command_error(source: Any, variables: dict[Any, str]) -> CommandError:
    errors = [
        FieldError(tuple(variables.get(segment, segment) for segment in error.path), error.message)
        for error in get_field_errors(source)
    ]
    return CommandError(" ".join(map(str, errors)))
