"""Finds a page of tool calls, model requests or runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, StrIndex
from django.db.models.lookups import Exact, GreaterThan

from chat.core.strict_json import to_json
from chat.models import ModelCall, ToolVersion
from chat.tools.definition import Status
from tooladmin.stats.calls import CallKind, CallsForm, build_column_map
from tooladmin.stats.entities import DELETED_USER
from tooladmin.stats.model_rankings import get_bad_request_ids
from tooladmin.stats.periods import Period

PAGE_SIZE = 50
# An index for every filter would slow each run, so unindexed filters scan at most this many rows per page.
MAX_SCANNED_ROWS = 25_000

type FilterValues = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Page:
    rows: list[dict[str, Any]]
    before: int | None  # the cursor of the next page
    scan_limit_time: datetime | None  # set if the scan limit was reached before the page was full


def search_calls(form: CallsForm) -> Page:
    """Return a page, newest first. There is no total, since counting would read every match."""
    kind, filter_values = form.selected_kind, form.cleaned_data
    status = kind.statuses[filter_values["status"]][1] if filter_values["status"] else Q()
    indexed, unindexed = CONDITION_BUILDERS[filter_values["kind"]](filter_values, status)
    time_column, period = kind.time_column, form.selected_period
    rows = kind.rows.filter(indexed, _build_upper_bound(kind, period, filter_values["before"])).order_by(
        f"-{time_column}", "-pk"
    )
    lower_bound = Q(**{f"{time_column}__gte": period.start})
    last_id, last_time = _find_scan_limit(kind, rows.filter(lower_bound)) if unindexed else (None, None)
    if last_time:
        lower_bound = Q(**{f"{time_column}__gte": last_time}) & ~Q(**{time_column: last_time, "pk__lt": last_id})
    ids = list(rows.filter(lower_bound, unindexed).values_list("pk", flat=True)[: PAGE_SIZE + 1])
    if len(ids) > PAGE_SIZE:
        return Page(_load_rows(kind, ids[:PAGE_SIZE]), ids[PAGE_SIZE - 1], None)
    return Page(_load_rows(kind, ids), last_id, last_time)


def _build_upper_bound(kind: CallKind, period: Period, before: int | None) -> Q:
    time_column = kind.time_column
    cursor_time = kind.rows.filter(pk=before).values_list(time_column, flat=True).first() if before else None
    if cursor_time and cursor_time < period.end:
        return Q(**{f"{time_column}__lte": cursor_time}) & ~Q(**{time_column: cursor_time, "pk__gte": before})
    return Q(**{f"{time_column}__lt": period.end})


def _find_scan_limit(kind: CallKind, rows: QuerySet[Any]) -> tuple[int | None, datetime | None]:
    return next(iter(rows.values_list("pk", kind.time_column)[MAX_SCANNED_ROWS : MAX_SCANNED_ROWS + 1]), (None, None))


def _load_rows(kind: CallKind, ids: list[int]) -> list[dict[str, Any]]:
    """Load the rows in a separate query, since these joins would give the search a worse query plan."""
    columns = build_column_map(
        "id", "status", "conversation", timestamp=kind.time_column, erased="conversation__erased"
    )
    columns |= kind.columns
    values = kind.rows.filter(pk__in=ids).values_list(*columns.values())
    rows_by_id = {row[0]: dict(zip(columns, row, strict=True)) for row in values}
    return [rows_by_id[pk] for pk in ids]


def _build_user_condition(filter_values: FilterValues) -> Q:
    return (
        Q(user=None if filter_values["user"] == DELETED_USER else filter_values["user"])
        if filter_values["user"]
        else Q()
    )


def _build_model_condition(filter_values: FilterValues) -> Q:
    """Adding zero prevents SQLite from choosing the provider's index over a more selective one."""
    provider = Q(Exact(F("provider") + 0, filter_values["provider"])) if filter_values["provider"] else Q()
    return provider & (Q(model=filter_values["model"]) if filter_values["model"] else Q())


def _build_run_conditions(filter_values: FilterValues, status: Q) -> tuple[Q, Q]:
    return (_build_user_condition(filter_values), status) if filter_values["user"] else (status, Q())


def _build_request_conditions(filter_values: FilterValues, status: Q) -> tuple[Q, Q]:
    currency = Q(currency=filter_values["currency"], cost__gt=0) if filter_values["currency"] else Q()
    if filter_values["sample"]:
        request_ids = get_bad_request_ids(filter_values["provider"], filter_values["model"], filter_values["sample"])
        return Q(pk__in=request_ids) & status & currency & _build_user_condition(filter_values), Q()
    if filter_values["status"] in ("failed", "mistake"):
        return status & _build_user_condition(filter_values), _build_model_condition(filter_values) & currency
    if filter_values["provider"] and filter_values["model"] and not filter_values["user"]:
        return Q(provider=filter_values["provider"], model=filter_values["model"]), status & currency
    return _build_user_condition(filter_values), status & _build_model_condition(filter_values) & currency


def _build_tool_call_conditions(filter_values: FilterValues, status: Q) -> tuple[Q, Q]:
    indexed, unindexed = status, Q()
    if filter_values["argument"]:
        indexed &= Q(status=Status.SCHEMA_MISMATCH)
        unindexed &= Q(
            GreaterThan(StrIndex(Cast("bad_arguments", TextField()), Value(to_json(filter_values["argument"]))), 0)
        )
    if versions := {
        column: filter_values[name] for name, column in [("tool", "tool"), ("version", "pk")] if filter_values[name]
    }:
        # The index is on (version, status, time), so it is used only if the statuses are listed.
        indexed = indexed or Q(status__in=list(Status))
        indexed &= Q(version__in=list(ToolVersion.objects.filter(**versions).values_list("pk", flat=True)))
    if caller_condition := _build_user_condition(filter_values) & _build_model_condition(filter_values):
        return indexed, unindexed & Q(Exists(ModelCall.objects.filter(caller_condition, pk=OuterRef("model_call"))))
    return indexed & Q(run__isnull=False), unindexed  # excludes imported calls


# Each builder returns two conditions: one that uses an index, and one that requires a scan.
CONDITION_BUILDERS = {
    "tools": _build_tool_call_conditions,
    "requests": _build_request_conditions,
    "runs": _build_run_conditions,
}
