from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from chat.models import Assistant, Provider
from tooladmin.common import persistence, versions
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage


class AssistantList(ListPage):
    template_name = "dashboard/assistants/list.html"
    columns = (
        Column(_("Name"), "name", Lower("name")),
        Column(_("Model"), "model", Lower("published__model"), "desktop-only"),
        Column(_("Tools"), css_class="desktop-only number"),
        Column(_("Open to"), css_class="desktop-only"),
        Column(_("Version")),
    )
    search_fields = ("name", "published__description", "published__model")
    search_label = _("Search names and descriptions")
    actions = (
        BulkAction(
            "retire",
            _("Retire"),
            "archive",
            lambda actor, assistant: persistence.retire_instance(assistant, actor),
            warning=_("Nobody can use them afterwards. Conversations stay whole."),
            is_destructive=True,
        ),
    )

    def get_queryset(self) -> QuerySet[Assistant]:
        return versions.get_active_objects(Assistant)

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        providers = Provider.objects.in_bulk()
        for assistant in rows:
            assistant.newest_version = versions.get_latest_version(assistant)
            assistant.displayed_version = assistant.published or assistant.newest_version
            assistant.provider = providers[assistant.displayed_version.provider_id]
        return {"has_provider": any(not provider.retired_at for provider in providers.values())}
