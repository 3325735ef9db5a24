"""Maintains the provider and assistant rows of the embedded model."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.translation import gettext as _

from chat.models import Provider
from chat.models.fields import encrypt_secret
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import persistence
from tooladmin.models.setup import EmbeddedModel
from tooladmin.providers import profiles
from tooladmin.providers.services import ProviderSerializer
from tooladmin.setup import default_assistant, provider_setup
from tooladmin.setup.embedded.supervisor import ModelSupervisor


def replace_model(author: User | None, supervisor: ModelSupervisor) -> None:
    """Store the model of `supervisor` as the one that starts with the server, reusing the provider row."""
    data = _build_connection_data(supervisor)
    model_info = provider_setup.fetch_model_info(provider_setup.build_provider(data), supervisor.name)
    with transaction.atomic():
        previous = EmbeddedModel.objects.first()
        name = previous.provider.name if previous else default_assistant.get_free_name(Provider, _("This machine"))
        provider = persistence.save_instance(
            ProviderSerializer, author, data | {"name": name}, previous.provider if previous else None
        )
        if previous:
            delete_model(author, previous)
        # llama.cpp accepts any model name, so without this the log would attribute runs to the old model.
        for assistant in default_assistant.get_provider_assistants(provider).exclude(published__model=supervisor.name):
            persistence.save_instance(AssistantSerializer, author, {"model": supervisor.name}, assistant)
        EmbeddedModel.objects.create(
            offer=supervisor.spec.key,
            path=supervisor.path,
            port=supervisor.port,
            sealed_key=encrypt_secret(supervisor.key),
            provider=provider,
            starter=default_assistant.create_assistant(
                author, provider, supervisor.name, profiles.to_profile_fields(model_info)
            ),
        )


@transaction.atomic
def update_port(supervisor: ModelSupervisor) -> None:
    """Update the provider's URL if `supervisor` had to listen on another port."""
    if record := EmbeddedModel.objects.exclude(port=supervisor.port).first():
        persistence.save_instance(ProviderSerializer, None, _build_connection_data(supervisor), record.provider)
        EmbeddedModel.objects.update(port=supervisor.port)


def delete_model(author: User | None, record: EmbeddedModel) -> None:
    """Delete `record`, and retire its default assistant unless an admin has edited it."""
    if not record.starter.retired_at and record.starter.versions.count() == 1:
        persistence.retire_instance(record.starter, author)
    record.delete()


def _build_connection_data(supervisor: ModelSupervisor) -> dict[str, str]:
    return {
        "preset": "llamacpp",
        "protocol": "chat_completions",
        "base_url": supervisor.base_url,
        "api_key": supervisor.key,
    }
