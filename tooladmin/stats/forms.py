"""Validates the query parameters of the statistics pages and API."""

from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Min
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat.models import Run
from tooladmin.models.stats import Tally
from tooladmin.stats import aggregation
from tooladmin.stats.entities import DELETED_USER
from tooladmin.stats.periods import HOUR, Granularity, Period

PRESETS = {
    "24h": _("24 hours"),
    "7d": _("7 days"),
    "30d": _("30 days"),
    "90d": _("90 days"),
    "all": _("All time"),
}
MIN_DATE, MAX_DATE = date(2000, 1, 1), date(2099, 12, 31)
MAX_UNTRIMMED_DURATION = timedelta(days=731)  # a longer period is trimmed to the dates that have runs


def build_id_field() -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1, widget=forms.HiddenInput)


def _build_date_field(label: Any) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        validators=[MinValueValidator(MIN_DATE), MaxValueValidator(MAX_DATE)],
        widget=forms.DateInput({"type": "date"}),
    )


class PeriodForm(forms.Form):
    default_preset = "30d"

    period = forms.ChoiceField(choices=PRESETS.items(), required=False)
    since = _build_date_field(_("From"))
    until = _build_date_field(_("To"))
    hour = forms.DateTimeField(required=False)

    def full_clean(self) -> None:
        with timezone.override(UTC):  # for an `hour` without an offset
            super().full_clean()

    def clean_hour(self) -> datetime | None:
        hour = self.cleaned_data["hour"]
        if hour and not MIN_DATE <= hour.date() <= MAX_DATE:
            raise forms.ValidationError(_("Choose a time in this century."))
        return hour and Granularity.HOUR.floor(hour).astimezone(UTC)

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("The period ends before it begins."))

    @cached_property
    def selected_period(self) -> Period:
        filter_values, now = self.cleaned_data, timezone.now()
        today = timezone.localdate(now)
        if hour := filter_values["hour"]:
            return Period(hour, hour + HOUR)
        if filter_values["since"] or filter_values["until"]:
            return _build_trimmed_period(
                filter_values["since"] or MIN_DATE, filter_values["until"] or max(today, filter_values["since"]), today
            )
        preset = filter_values["period"] or self.default_preset
        if preset == "24h":
            end = Granularity.HOUR.floor(timezone.localtime(now)).astimezone(UTC) + HOUR
            return Period(end - 24 * HOUR, end, preset)
        first_day = (
            _get_first_run_date(today) if preset == "all" else today - timedelta(days=int(preset.removesuffix("d")) - 1)
        )
        return Period.from_days(first_day, today, preset)


class UsageForm(PeriodForm):
    """Selects the usage of the whole site, of one user or of one model."""

    user = forms.RegexField(rf"^([1-9][0-9]{{0,17}}|{DELETED_USER})\Z", required=False, widget=forms.HiddenInput)
    provider = build_id_field()
    model = forms.CharField(required=False, max_length=200)

    def clean(self) -> None:
        super().clean()
        user, provider, model = map(self.cleaned_data.get, ("user", "provider", "model"))
        if bool(provider) != bool(model) and not self.errors:
            self.add_error("model", _("Name both a provider and a model, or neither."))
        elif user and model:
            self.add_error("user", _("Choose a user or a model, not both."))

    def get_topic_and_key(self) -> tuple[str, str]:
        filter_values = self.cleaned_data
        if user := filter_values["user"]:
            return Tally.Topic.USER, aggregation.format_user_key(None if user == DELETED_USER else int(user))
        if filter_values["model"]:
            return Tally.Topic.MODEL, aggregation.format_model_key(filter_values["provider"], filter_values["model"])
        return Tally.Topic.SITE, ""


def _build_trimmed_period(since: date, until: date, today: date) -> Period:
    if until - since > MAX_UNTRIMMED_DURATION:
        since = max(since, min(_get_first_run_date(today), until))
        until = min(until, max(today, since))
    return Period.from_days(since, until)


def _get_first_run_date(today: date) -> date:
    first_run_time = Run.objects.aggregate(first=Min("created_at"))["first"]
    return min(timezone.localdate(first_run_time), today) if first_run_time else today
