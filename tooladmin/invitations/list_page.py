from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from chat.accounts.models import Invitation
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage
from tooladmin.invitations import services


class InvitationList(ListPage):
    template_name = "dashboard/invitations/invitations.html"
    columns = (
        Column(_("For"), "email"),
        Column(_("Role"), "role", css_class="desktop-only"),
        Column(_("Groups"), css_class="desktop-only"),
        Column(_("Invited by"), "invited_by", Lower("invited_by__username"), "desktop-only"),
        Column(_("Expires"), "expires_at"),
    )
    default_sort = "-expires_at"
    search_fields = ("email", "invited_by__username")
    search_label = _("Search by name or email")
    actions = (
        BulkAction(
            "withdraw",
            _("Withdraw"),
            "x",
            services.withdraw_invitation,
            warning=_("Their links stop working."),
            is_destructive=True,
        ),
    )

    def get_queryset(self) -> QuerySet[Invitation]:
        return services.get_pending_invitations()

    def get_row_name(self, row: Invitation) -> str:
        return row.email or str(_("Whoever has the link"))
