from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from chat.llm.formats import FORMATS
from chat.llm.presets import GENERIC, PRESETS
from chat.models import Provider
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage
from tooladmin.providers import services
from tooladmin.providers.dependents import get_assistant_names_by_provider


class ProviderList(ListPage):
    template_name = "dashboard/providers/list.html"
    columns = (
        Column(_("Name"), "name", Lower("name")),
        Column(_("Wire format"), "protocol", css_class="desktop-only"),
        Column(_("API key")),
        Column(_("Used by"), css_class="desktop-only"),
    )
    search_fields = ("name", "base_url")
    search_label = _("Search by name or address")
    actions = (
        BulkAction(
            "retire",
            _("Retire"),
            "archive",
            lambda actor, provider: services.retire_provider(provider, actor),
            warning=_("Their keys are erased, and assistants can no longer use their models."),
            is_destructive=True,
        ),
    )

    def get_queryset(self) -> QuerySet[Provider]:
        return Provider.objects.filter(retired_at=None)

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        assistant_names = get_assistant_names_by_provider()
        for provider in rows:
            provider.request_path = FORMATS[provider.protocol].path
            provider.assistant_names = assistant_names.get(provider.pk, [])
        return {"presets": [preset for preset in PRESETS.values() if preset is not GENERIC]}
