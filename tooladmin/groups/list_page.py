from django.contrib.auth.models import Group
from django.db.models import Count, QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage
from tooladmin.groups import services


class GroupList(ListPage):
    template_name = "dashboard/groups/list.html"
    columns = (Column(_("Name"), "name", Lower("name")), Column(_("Members"), "member_count", css_class="number"))
    actions = (
        BulkAction(
            "delete",
            _("Delete"),
            "trash",
            services.delete_group,
            warning=_("Their quotas are deleted too. Their members keep their accounts."),
            is_destructive=True,
        ),
    )

    def get_queryset(self) -> QuerySet[Group]:
        return Group.objects.annotate(member_count=Count("user"))
