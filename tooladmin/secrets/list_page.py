from typing import Any

from django.db.models import F, QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from chat.models import Secret
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage
from tooladmin.secrets import services


class SecretList(ListPage):
    template_name = "dashboard/secrets/list.html"
    columns = (
        Column(_("Name"), "name", Lower("name")),
        Column(_("Sent only to"), "origin"),
        Column(_("Used by"), css_class="desktop-only"),
        Column(_("Changed"), "changed", F("updated_at"), "desktop-only"),
    )
    search_fields = ("name", "origin")
    search_label = _("Search by name or address")
    actions = (
        BulkAction(
            "delete",
            _("Delete"),
            "trash",
            lambda actor, secret: services.delete_secret(secret, actor),
            warning=_("This cannot be undone."),
            is_destructive=True,
            rows_per_transaction=1,  # each deletion reads the configuration of every tool
        ),
    )

    def get_queryset(self) -> QuerySet[Secret]:
        return Secret.objects.all()

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        versions_by_secret = services.get_versions_by_secret()
        for secret in rows:
            secret.tool_names = services.format_tool_names(versions_by_secret[secret.name])
        return {}
