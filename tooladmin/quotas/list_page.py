from typing import Any

from django.db.models import QuerySet, Value
from django.db.models.functions import Coalesce, Lower
from django.utils.translation import gettext_lazy as _

from chat.models import Quota
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage
from tooladmin.quotas import services
from tooladmin.quotas.coverage import QuotaCoverage


class QuotaList(ListPage):
    template_name = "dashboard/quotas/list.html"
    columns = (
        Column(_("Applies to"), "name", Lower(Coalesce("user__username", "group__name", Value("")))),
        Column(_("Messages per minute"), "messages_per_minute", css_class="number"),
        Column(_("Tokens per day"), "tokens_per_day", css_class="number"),
        Column(_("Tokens per month"), "tokens_per_month", css_class="number"),
        Column(_("Cost per day"), "cost_per_day", css_class="number"),
        Column(_("Cost per month"), "cost_per_month", css_class="number"),
    )
    search_fields = ("user__username", "group__name")
    actions = (
        BulkAction(
            "delete",
            _("Delete"),
            "trash",
            services.delete_quota,
            warning=_("This cannot be undone."),
            is_destructive=True,
        ),
    )

    def get_queryset(self) -> QuerySet[Quota]:
        return Quota.objects.select_related("user", "group")

    def get_row_name(self, row: Quota) -> str:
        return str(row.user or row.group or _("Everyone"))

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        cost_quotas = self.get_queryset().exclude(cost_per_day=None, cost_per_month=None).order_by("pk")
        return {"warnings": QuotaCoverage().get_warnings(*cost_quotas)}
