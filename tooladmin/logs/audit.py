"""Filters the audit log."""

from django.db.models import QuerySet
from django.http import QueryDict
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.accounts.usernames import find_user
from tooladmin.logs import filter_fields
from tooladmin.logs.audit_labels import format_action
from tooladmin.logs.filters import FilterValues, PeriodFilter, build_period_lookups
from tooladmin.models.audit import AuditEntry


class AuditFilter(PeriodFilter):
    actor = serializers.CharField(required=False, max_length=150, help_text="A username")
    action = serializers.CharField(required=False, max_length=60, help_text="Such as `conversation.read`")
    subject = serializers.CharField(required=False, max_length=200, help_text="A name, or a number such as `#12`")


def filter_entries(filter_values: FilterValues) -> QuerySet[AuditEntry]:
    lookups: dict[str, object] = {name: filter_values[name] for name in ("action", "subject") if name in filter_values}
    if "actor" in filter_values:
        # Read from the index, which also has the names of deleted and renamed users.
        names = AuditEntry.objects.order_by("actor_name").values_list("actor_name", flat=True).distinct()
        lookups["actor_name__in"] = [name for name in names if name.lower() == filter_values["actor"].lower()]
    if user := find_user(filter_values.get("subject", "")):
        lookups["subject__in"] = [lookups.pop("subject"), user.username]
    return AuditEntry.objects.filter(**lookups, **build_period_lookups(filter_values))


def build_filter_controls(query: QueryDict) -> list[filter_fields.Control]:
    builder = filter_fields.ControlBuilder(query)
    actions = AuditEntry.objects.order_by("action").values_list("action", flat=True).distinct()
    return [
        builder.build_text("actor", _("Who"), filter_fields.get_recent_usernames()),
        builder.build_select("action", _("Action"), ((action, format_action(action)) for action in actions)),
        builder.build_text("subject", _("Subject"), ()),
        *builder.build_date_range(),
    ]
