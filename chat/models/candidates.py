"""Loads the models that an assistant may use, with their providers and prices."""

from dataclasses import dataclass

from django.db.models import QuerySet

from chat.llm.request import Model
from chat.models.compiled_queries import compile_query
from chat.models.configuration import AssistantVersion, ModelProfile, Provider


@dataclass(frozen=True, slots=True)
class Candidate:
    """A model that an assistant may use, with the rows that price it."""

    model: Model
    provider: Provider
    profile: ModelProfile | None


def load_candidates(model_keys: list[tuple[int, str]]) -> list[Candidate]:
    """Return the candidates for `model_keys` in order, without those whose provider is retired."""
    provider_ids, names = [pk for pk, _ in model_keys], [name for _, name in model_keys]
    providers = {provider.pk: provider for provider in _select_providers(provider_ids)}
    profiles = {(profile.provider_id, profile.name): profile for profile in _select_profiles(provider_ids, names)}
    return [
        Candidate(provider.load_model(name, profiles.get((pk, name))), provider, profiles.get((pk, name)))
        for pk, name in model_keys
        if (provider := providers.get(pk))
    ]


def get_supported_efforts(version: AssistantVersion) -> tuple[str, ...]:
    """Return the reasoning efforts that the first available model of `version` accepts."""
    for provider_id, name in version.model_keys:
        for provider in _select_providers([provider_id]):
            return provider.get_dialect(
                name, next(iter(_select_profiles([provider_id], [name])), None)
            ).supported_efforts
    return ()


@compile_query
def _select_providers(provider_ids: list[int]) -> QuerySet[Provider]:
    return Provider.objects.filter(pk__in=provider_ids, retired_at=None)


@compile_query
def _select_profiles(provider_ids: list[int], names: list[str]) -> QuerySet[ModelProfile]:
    return ModelProfile.objects.filter(provider__pk__in=provider_ids, name__in=names)
