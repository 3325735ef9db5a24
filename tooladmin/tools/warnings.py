"""Non-blocking warnings about a definition, and previews of its declaration for each provider."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.utils.translation import gettext as _

from chat.core.field_errors import format_path
from chat.llm import encoding, schemas
from chat.llm.dialect import Dialect
from chat.models import Assistant, ModelProfile, Provider
from chat.tools import validation
from chat.tools.definition import Definition
from tooladmin.tools.console import build_tool_spec
from tooladmin.tools.forms.fields import format_json

FORMAT_LABELS = {"chat_completions": "Chat Completions", "responses": "Responses", "messages": "Messages"}
MAX_KEYWORDS_LISTED = 8


@dataclass(frozen=True)
class ProviderDialect:
    """A provider, or one of its models that has different schema rules."""

    name: str
    protocol: str
    dialect: Dialect


def list_provider_dialects() -> list[ProviderDialect]:
    providers = {provider.pk: provider for provider in Provider.objects.filter(retired_at=None).order_by("name")}
    assistants = Assistant.objects.filter(retired_at=None).select_related("published")
    used_models = {
        model_key
        for assistant in assistants
        if assistant.published
        for model_key in assistant.published.model_keys
        if model_key[0] in providers
    }
    profiles = ModelProfile.objects.filter(name__in={model for _pk, model in used_models})
    profiles_by_key = {(profile.provider_id, profile.name): profile for profile in profiles}
    dialects: dict[tuple[int, str], ProviderDialect] = {}
    for pk, model in [*((pk, "") for pk in providers), *sorted(used_models)]:
        provider = providers[pk]
        dialect = provider.load_model(model, profiles_by_key.get((pk, model))).dialect
        name = f"{provider.name} · {model}" if model else provider.name
        dialects.setdefault((pk, dialect.schema_rules), ProviderDialect(name, provider.protocol, dialect))
    return list(dialects.values())


def get_warnings(definition: Definition, dialects: list[ProviderDialect]) -> Iterator[str]:
    yield from validation.get_definition_warnings(definition)
    for provider in dialects:
        changes = schemas.list_schema_changes(definition.parameters, provider.protocol, provider.dialect)
        if json_paths := [
            format_path((*change.path, change.keyword)) for change in changes if change.action != "added"
        ]:
            keywords = ", ".join(json_paths[:MAX_KEYWORDS_LISTED]) + (", …" if json_paths[MAX_KEYWORDS_LISTED:] else "")
            yield _(
                "%(provider)s refuses %(keywords)s, so it gets a simplified copy. "
                "Arguments are still checked against your schema."
            ) % {"provider": provider.name, "keywords": keywords}


def build_previews(definition: Definition, dialects: list[ProviderDialect]) -> dict[str, str]:
    """Return the declaration in each wire format, and for each provider whose dialect changes it."""
    spec = build_tool_spec(definition)
    default_declarations = {protocol: encoding.preview_tool(spec, protocol) for protocol in FORMAT_LABELS}
    previews = {
        FORMAT_LABELS[protocol]: format_json(declaration) for protocol, declaration in default_declarations.items()
    }
    for provider in dialects:
        declaration = encoding.preview_tool(spec, provider.protocol, provider.dialect)
        if declaration != default_declarations[provider.protocol]:
            previews[f"{provider.name} ({FORMAT_LABELS[provider.protocol]})"] = format_json(declaration)
    return previews
