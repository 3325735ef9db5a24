from typing import Any

from django.contrib.auth.models import Group, User
from django.db.models import Q, QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from chat.accounts import identity
from chat.core.errors import Conflict
from tooladmin.common import persistence
from tooladmin.common.bulk_actions import BulkAction, Target
from tooladmin.common.lists import Column, Filter, ListPage
from tooladmin.users import services

GROUP = Target(_("Group"), Group.objects.order_by("name"))


def update_user(actor: User, user: User, **changes: Any) -> None:
    persistence.save_instance(services.UserSerializer, actor, changes, user)


def add_to_group(actor: User, user: User, group: Group) -> None:
    update_user(actor, user, groups=[*_lock_group_ids(user) | {group.pk}])


def remove_from_group(actor: User, user: User, group: Group) -> None:
    update_user(actor, user, groups=[*_lock_group_ids(user) - {group.pk}])


def deactivate_user(actor: User, user: User) -> None:
    _reject_own_account(actor, user)
    update_user(actor, user, is_active=False)


def delete_user(actor: User, user: User) -> None:
    _reject_own_account(actor, user)
    services.delete_user(actor, user)


def _lock_group_ids(user: User) -> set[int]:
    """Read the groups again, since they may have changed after the rows were loaded."""
    return set(User.objects.select_for_update().get(pk=user.pk).groups.values_list("pk", flat=True))


def _reject_own_account(actor: User, user: User) -> None:
    if user == actor:
        raise Conflict(str(_("This is your own account. Change it on its own page.")))


class UserList(ListPage):
    template_name = "dashboard/users/list.html"
    columns = (
        Column(_("User"), "name", Lower("username")),
        Column(_("Role")),
        Column(_("Groups"), css_class="desktop-only"),
        Column(_("Last sign-in"), "last_login", css_class="desktop-only"),
    )
    search_fields = services.SEARCH_FIELDS
    search_label = _("Search by name or email")
    filters = (
        Filter("unverified", _("All users"), {"true": (_("Not verified"), identity.HAS_UNVERIFIED_FIELD)}),
        Filter(
            "state",
            _("Any state"),
            {"active": (_("Active"), Q(is_active=True)), "deactivated": (_("Deactivated"), Q(is_active=False))},
        ),
    )
    actions = (
        BulkAction("add_to_group", _("Add to a group"), "users", add_to_group, target=GROUP),
        BulkAction("remove_from_group", _("Remove from a group"), "x", remove_from_group, target=GROUP),
        BulkAction("activate", _("Activate"), "check", lambda actor, user: update_user(actor, user, is_active=True)),
        BulkAction(
            "deactivate",
            _("Deactivate"),
            "lock",
            deactivate_user,
            warning=_("They are signed out, and their API tokens are revoked."),
            is_destructive=True,
        ),
        BulkAction(
            "delete",
            _("Delete"),
            "trash",
            delete_user,
            warning=_("Their conversations and files are erased too. This cannot be undone."),
            is_destructive=True,
            rows_per_transaction=1,
        ),
    )

    def get_queryset(self) -> QuerySet[User]:
        return services.search_users()
