"""The page that lists calls."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.accounts.access import reviewer_required
from chat.models import Provider, Tool, ToolVersion
from chat.models.runs import QUOTA_FAILURE
from chat.runs.error_messages import FAILURE_MESSAGES
from tooladmin.common.lists import Column
from tooladmin.stats import call_search, entities
from tooladmin.stats.calls import KINDS, PURPOSE_LABELS, SAMPLE_LABELS, STATUS_LABELS, CallKind, CallsForm
from tooladmin.stats.metrics import NO_VALUE, format_duration, format_money, format_number
from tooladmin.stats.views import render_stats_page

FORMATTERS: dict[str, Callable[[Any], str]] = {
    "duration_ms": format_duration,
    "first_text_ms": format_duration,
    "input_tokens": format_number,
    "output_tokens": format_number,
    "cost": format_money,
}
TIMESTAMP, STATUS, MODEL, USER = (
    Column(gettext_lazy("When")),
    Column(gettext_lazy("Status")),
    Column(gettext_lazy("Model")),
    Column(gettext_lazy("User")),
)
DURATION = Column(gettext_lazy("Time"), css_class="number")
COLUMNS = {
    "tools": [TIMESTAMP, Column(gettext_lazy("Tool")), STATUS, DURATION, MODEL, USER],
    "requests": [
        *(TIMESTAMP, MODEL, STATUS),
        Column(gettext_lazy("First text"), css_class="number"),
        DURATION,
        Column(gettext_lazy("Tokens in / out"), css_class="number"),
        Column(gettext_lazy("Cost"), css_class="number"),
        USER,
    ],
    "runs": [TIMESTAMP, Column(gettext_lazy("Assistant")), STATUS, DURATION, USER],
}


@reviewer_required
def list_calls(request: HttpRequest) -> HttpResponse:
    form = CallsForm(request.GET)

    def build_context() -> dict[str, Any]:
        page = call_search.search_calls(form)
        filter_values = form.cleaned_data
        return {
            "tabs": [_build_tab(form, name, kind) for name, kind in KINDS.items()],
            "kind": form.selected_kind,
            "filter_values": filter_values,
            "rows": [
                row | _format_row(row) | {"url": _build_transcript_url(row, form.selected_kind)} for row in page.rows
            ],
            "columns": COLUMNS[filter_values["kind"]],
            "cells_template": f"dashboard/stats/_{filter_values['kind']}.html",
            "next_before": page.before,
            "scan_limit_time": page.scan_limit_time,
            "chips": _build_filter_chips(request, filter_values),
            "providers": Provider.objects.order_by("name").values_list("pk", "name"),
            "tools": Tool.objects.order_by("name").values_list("pk", "name"),
        }

    return render_stats_page(request, "calls", form, build_context)


def _build_tab(form: CallsForm, name: str, kind: CallKind) -> dict[str, Any]:
    """The tab's URL preserves the period and the filters that apply to `kind`."""
    applicable_filters = {
        filter_name: value for filter_name, value in form.cleaned_data.items() if value and filter_name in kind.filters
    }
    return {"kind": kind, "url": f"?{urlencode({'kind': name} | form.selected_period.query | applicable_filters)}"}


def _build_transcript_url(row: dict[str, Any], kind: CallKind) -> str:
    if row["erased"] or not row["conversation"]:
        return ""
    conversation_url = reverse("dashboard:log-conversation", args=[row["conversation"]])
    return f"{conversation_url}?{kind.anchor}={row['id']}#{kind.anchor}-{row['id']}"


def _format_row(row: dict[str, Any]) -> dict[str, Any]:
    if finished_at := row.get("finished_at"):
        row["duration_ms"] = (finished_at - row["timestamp"]).total_seconds() * 1000
    formatted_values = {
        name: NO_VALUE if row.get(name) is None else format_value(row[name])
        for name, format_value in FORMATTERS.items()
    }
    reason = (
        _("The user's quota ran out.")
        if row.get("failure") == QUOTA_FAILURE
        else FAILURE_MESSAGES.get(row.get("failure", ""), "")
    )
    return formatted_values | {
        "status_label": STATUS_LABELS[row["status"]],
        "reason": reason,
        "purpose": PURPOSE_LABELS.get(row.get("purpose", "")),
    }


def _build_filter_chips(request: HttpRequest, filter_values: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a removable chip for each active filter that has no form field."""
    texts = {}
    if user := filter_values["user"]:
        key = "" if user == entities.DELETED_USER else user
        texts["user"] = _("User: %s") % entities.load_user_entities([key])[key].name
    if filter_values["hour"]:
        texts["hour"] = _("Hour: %s") % f"{timezone.localtime(filter_values['hour']):%Y-%m-%d %H:%M}"
    if filter_values["sample"]:
        texts["sample"] = str(SAMPLE_LABELS[filter_values["sample"]])
    if filter_values["version"]:
        version = ToolVersion.objects.filter(pk=filter_values["version"]).first()
        texts["version"] = _("Version: %s") % (version or filter_values["version"])
    for name, pattern in {"argument": _("Argument: %s"), "currency": _("Currency: %s")}.items():
        if filter_values[name]:
            texts[name] = pattern % filter_values[name]
    return [
        {"name": name, "value": request.GET[name], "text": text, "url": _build_url_without_filter(request, name)}
        for name, text in texts.items()
    ]


def _build_url_without_filter(request: HttpRequest, name: str) -> str:
    query = request.GET.copy()
    for parameter in (name, "before"):
        query.pop(parameter, None)
    return f"?{query.urlencode()}"
