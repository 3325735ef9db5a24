"""The log's filters, parsed from the query string of a page, an export or an API request."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from rest_framework import serializers

from chat.accounts.usernames import find_user
from chat.models import Conversation, Feedback, ModelCall, Provider, Run, ToolCall, ToolVersion
from chat.tools.definition import MODEL_ERROR_STATUSES, TOOL_FAILURE_STATUSES, Status
from chat.web.api.serializers import IdField
from tooladmin.common.pagination import CursorSerializer
from tooladmin.models.review import Flag

type FilterValues = dict[str, Any]

STATUS_GROUPS = {"mistake": MODEL_ERROR_STATUSES, "failure": TOOL_FAILURE_STATUSES}
RUN_FILTERS = {"since", "until", "run", "provider", "model", "tool", "status", "feedback"}
MAX_SELECTIVE_ROWS = 10_000


class BoundedDateField(serializers.DateField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)

    def to_internal_value(self, value: date | str) -> date:
        day = super().to_internal_value(value)
        if not date.min.year < day.year < date.max.year:  # a time zone conversion could overflow
            raise serializers.ValidationError(_("This date is out of range."))
        return day


class PeriodFilter(CursorSerializer):
    since = BoundedDateField(help_text="The first day")
    until = BoundedDateField(help_text="The last day")

    def validate(self, attrs: FilterValues) -> FilterValues:
        if attrs.get("until", date.max) < attrs.get("since", date.min):
            raise serializers.ValidationError({"until": [_("The period ends before it begins.")]})
        return attrs


class LogFilter(PeriodFilter):
    q = serializers.CharField(required=False, max_length=200, help_text="Words in a message or the title")
    user = IdField(required=False)
    username = serializers.CharField(required=False, max_length=150)
    assistant = IdField(required=False)
    provider = IdField(required=False)
    model = serializers.CharField(required=False, max_length=200)
    tool = IdField(required=False)
    status = serializers.ChoiceField([*STATUS_GROUPS, *map(str, Status)], required=False, help_text="Of a tool call")
    run = serializers.ChoiceField(Run.Status.values, required=False, help_text="The status of an answer")
    feedback = serializers.ChoiceField(["up", "down"], required=False)
    flagged = serializers.ChoiceField(["yes"], required=False)
    erased = serializers.ChoiceField(["yes"], required=False, help_text="List erased conversations instead")


def build_period_lookups(filter_values: FilterValues, column: str = "created_at") -> dict[str, datetime]:
    """Return lookups on `column` for whole days in the current time zone."""
    since, until = filter_values.get("since"), filter_values.get("until")
    bounds = {f"{column}__gte": since, f"{column}__lt": until and until + timedelta(days=1)}
    zone = timezone.get_current_timezone()
    return {lookup: datetime.combine(day, time.min, zone) for lookup, day in bounds.items() if day}


def filter_conversations(filter_values: FilterValues) -> QuerySet[Conversation]:
    """Apply every filter except the full-text search `q`."""
    user_lookups = _build_lookups(filter_values, user="user")
    if "username" in filter_values:
        user = find_user(filter_values["username"])
        user_lookups["user__in"] = [user] if user else []
    # A rejected first message leaves an empty conversation, which is hidden from its user too.
    conversations = Conversation.objects.filter(**user_lookups, erased="erased" in filter_values).exclude(
        leaf=None, erased=False
    )
    if end := build_period_lookups(filter_values).get("created_at__lt"):
        conversations = conversations.filter(
            created_at__lt=end
        )  # implied by a run in the period, and far cheaper to test
    required_rows = build_required_rows(filter_values)
    condition = Q(*map(_build_membership_condition, required_rows.values()))
    if "assistant" in filter_values and not filter_values.keys() & RUN_FILTERS:
        # An imported conversation has no run to name its assistant.
        condition |= Q(~Exists(Run.objects.filter(conversation=OuterRef("pk"))), assistant=filter_values["assistant"])
    if filter_values.get("flagged"):
        condition &= _build_membership_condition(Flag.objects.all())
    return conversations.filter(condition)


def _build_membership_condition(rows: QuerySet[Any]) -> Q:
    # The query planner cannot estimate selectivity. With few matching rows, IN is faster;
    # with many, EXISTS is, since a scan from the newest conversation soon fills a page.
    if rows[MAX_SELECTIVE_ROWS:].exists():
        return Q(Exists(rows.filter(conversation=OuterRef("pk"))))
    return Q(pk__in=rows.values("conversation"))


def build_required_rows(filter_values: FilterValues) -> dict[str, QuerySet[Any]]:
    """Return the querysets in which a conversation needs a row, keyed by the transcript's name for such a row.

    The period, assistant, model and run status constrain that same row, not just any part of its conversation.
    """
    required_rows: dict[str, QuerySet[Any]] = {}
    if filter_values.keys() & {"tool", "status"}:
        lookups = (
            build_period_lookups(filter_values)
            | _build_run_lookups(filter_values, "run__")
            | _build_model_lookups(filter_values, "model_call__")
        )
        if tool_id := filter_values.get("tool"):
            lookups["version__in"] = ToolVersion.objects.filter(tool=tool_id)
        if status := filter_values.get("status"):
            lookups["status__in"] = STATUS_GROUPS.get(status, [status])
        required_rows["call"] = ToolCall.objects.order_by().filter(**lookups)
    if feedback := filter_values.get("feedback"):
        lookups = build_period_lookups(filter_values, "message__created_at") | _build_run_lookups(
            filter_values, "message__run__"
        )
        lookups |= _build_model_lookups(filter_values, "message__model_call__")
        required_rows["message"] = Feedback.objects.filter(helpful=feedback == "up", **lookups)
    if required_rows:
        return required_rows
    if model_lookups := _build_model_lookups(filter_values):
        lookups = (
            model_lookups
            | build_period_lookups(filter_values, "started_at")
            | _build_run_lookups(filter_values, "run__")
        )
        # The index that has the model starts with the provider.
        return {"attempt": ModelCall.objects.filter(provider__in=Provider.objects.all(), **lookups)}
    lookups = build_period_lookups(filter_values) | _build_run_lookups(filter_values)
    return {"run": Run.objects.filter(**lookups)} if lookups else {}


def _build_run_lookups(filter_values: FilterValues, prefix: str = "") -> dict[str, Any]:
    return _build_lookups(filter_values, **{f"{prefix}status": "run", f"{prefix}assistant": "assistant"})


def _build_model_lookups(filter_values: FilterValues, prefix: str = "") -> dict[str, Any]:
    return _build_lookups(filter_values, **{f"{prefix}provider": "provider", f"{prefix}model": "model"})


def _build_lookups(filter_values: FilterValues, **names: str) -> dict[str, Any]:
    return {lookup: filter_values[name] for lookup, name in names.items() if name in filter_values}
