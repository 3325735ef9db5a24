"""The three kinds of call list (tool calls, model requests, runs) and their filters."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from chat.core.currencies import normalize_currency
from chat.models import ModelCall, Run, ToolCall
from chat.tools.definition import MODEL_ERROR_STATUSES, TOOL_FAILURE_STATUSES, Status
from chat.web.pages.calls import CALL_STATE_LABELS
from tooladmin.stats.forms import PeriodForm, UsageForm, build_id_field

STATUS_LABELS = {
    **{status.value: label for status, label in CALL_STATE_LABELS.items()},
    "schema_mismatch": _("Schema mismatch"),
    "completed": CALL_STATE_LABELS[Status.OK],
    "queued": CALL_STATE_LABELS[Status.READY],
    "streaming": CALL_STATE_LABELS[Status.RUNNING],
    "interrupted": _("Interrupted"),
}
SAMPLE_LABELS = {"failures": _("Failures that routing counts"), "mistakes": _("Bad calls that routing counts")}
PURPOSE_LABELS: dict[str, Any] = {
    ModelCall.Purpose.TITLE: _("Conversation title"),
    ModelCall.Purpose.CHECK: _("Run of a check"),
    ModelCall.Purpose.TOOL_TRIAL: _("Trial of a tool"),
    ModelCall.Purpose.CONNECTION_TEST: _("Connection test"),
}


@dataclass(frozen=True, slots=True)
class CallKind:
    label: Promise
    rows: QuerySet[Any]
    time_column: str  # the column that the period filters on
    anchor: str  # the query parameter and element id prefix of a row on the transcript page
    columns: dict[str, str]  # only these are loaded, since the others can contain megabytes
    filters: set[str]
    statuses: dict[str, tuple[Promise, Q]]


def _build_status_filters(statuses: Any) -> dict[str, tuple[Promise, Q]]:
    return {str(status): (STATUS_LABELS[status], Q(status=status)) for status in statuses}


def build_column_map(*names: str, **aliases: str) -> dict[str, str]:
    return {name: name for name in names} | aliases


def _build_caller_columns(prefix: str) -> dict[str, str]:
    columns = build_column_map("user", "model", username="user__username", provider_name="provider__name")
    return {name: prefix + column for name, column in columns.items()}


KINDS = {
    "tools": CallKind(
        _("Tool calls"),
        ToolCall.objects.all(),
        "created_at",
        "call",
        build_column_map("name", "duration_ms", "bad_arguments", version_number="version__number")
        | _build_caller_columns("model_call__"),
        {"user", "provider", "model", "tool", "version", "argument"},
        {
            "mistake": (_("Any mistake of the model"), Q(status__in=MODEL_ERROR_STATUSES)),
            "failure": (_("Any failure of the tool"), Q(status__in=TOOL_FAILURE_STATUSES)),
            "timed": (_("Ran"), Q(status__in=list(Status), duration_ms__isnull=False)),
            **_build_status_filters(Status),
        },
    ),
    "requests": CallKind(
        _("Model requests"),
        ModelCall.objects.all(),
        "started_at",
        "attempt",
        build_column_map("http_status", "bad_calls", "first_text_ms", "duration_ms", "input_tokens", "output_tokens")
        | build_column_map("cost", "currency", "is_estimate", "purpose", **_build_caller_columns("")),
        {"user", "provider", "model", "currency", "sample"},
        {
            **_build_status_filters(ModelCall.Status),
            "with_calls": (_("Called tools"), Q(calls__gt=0)),
            "mistake": (_("Made a bad call"), Q(bad_calls__gt=0)),
            "timed": (_("Wrote text"), Q(first_text_ms__isnull=False)),
            "cached": (_("Hit the cache"), Q(cached_tokens__gt=0)),
            "unpriced": (_("Without a price"), Q(status=ModelCall.Status.OK, cost=None)),
            "estimated": (_("With estimated usage"), Q(is_estimate=True)),
            "no_currency": (_("Cost without a currency"), Q(currency="", cost__gt=0)),
        },
    ),
    "runs": CallKind(
        _("Runs"),
        Run.objects.all(),
        "created_at",
        "run",
        build_column_map("user", "failure", "finished_at", username="user__username", assistant="assistant__name"),
        {"user"},
        _build_status_filters(Run.Status),
    ),
}


class CallsForm(PeriodForm):
    kind = forms.ChoiceField(choices=[(name, kind.label) for name, kind in KINDS.items()], required=False)
    status = forms.CharField(required=False)
    user = UsageForm.base_fields["user"]
    provider = build_id_field()
    model = UsageForm.base_fields["model"]
    tool = build_id_field()
    version = build_id_field()
    argument = forms.CharField(required=False, strip=False)
    currency = forms.CharField(required=False)
    sample = forms.ChoiceField(choices=SAMPLE_LABELS.items(), required=False)
    before = build_id_field()  # the id of the previous page's last row

    def clean_currency(self) -> str:
        return normalize_currency(self.cleaned_data["currency"])

    def clean(self) -> None:
        super().clean()
        filter_values = self.cleaned_data
        filter_values["kind"] = filter_values.get("kind") or "tools"
        self.selected_kind = KINDS[filter_values["kind"]]
        if filter_values.get("status") and filter_values["status"] not in self.selected_kind.statuses:
            self.add_error("status", _("Choose one of: %s.") % ", ".join(self.selected_kind.statuses))
        for name in sorted(set().union(*(kind.filters for kind in KINDS.values())) - self.selected_kind.filters):
            if filter_values.get(name):
                self.add_error(name, _("This filter does not apply to this list."))
