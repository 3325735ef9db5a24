from chat.models import Assistant


def get_assistant_names_by_provider() -> dict[int, list[str]]:
    """Return the names of the published assistants that use each provider, as first choice or as a fallback."""
    assistant_names: dict[int, list[str]] = {}
    for assistant in Assistant.objects.filter(retired_at=None).select_related("published").order_by("name"):
        for provider_id in dict(assistant.published.model_keys if assistant.published else []):
            assistant_names.setdefault(provider_id, []).append(assistant.name)
    return assistant_names
