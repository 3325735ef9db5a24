"""Changes to quotas, shared by the dashboard and the API."""

from functools import cached_property

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core.currencies import normalize_currency
from chat.llm.parts import Json
from chat.models import Provider, Quota
from tooladmin.common import persistence
from tooladmin.common.persistence import SavingSerializer
from tooladmin.quotas.coverage import QuotaCoverage

LIMIT_FIELDS = ["messages_per_minute", "tokens_per_day", "tokens_per_month", "cost_per_day", "cost_per_month"]
FIELDS = ["user", "group", "pooled", *LIMIT_FIELDS, "currency"]


def get_provider_currencies() -> list[str]:
    return sorted(set(Provider.objects.exclude(currency="").values_list("currency", flat=True)))


class QuotaSerializer(SavingSerializer, serializers.ModelSerializer):
    warnings = serializers.SerializerMethodField(help_text="One for each model that its cost limits cannot count")

    class Meta:
        model = Quota
        fields = ["id", *FIELDS, "warnings"]

    def get_warnings(self, quota: Quota) -> list[str]:
        return self._coverage.get_warnings(quota)

    @cached_property
    def _coverage(self) -> QuotaCoverage:
        return QuotaCoverage()

    def validate_currency(self, currency: str) -> str:
        return normalize_currency(currency)

    def validate(self, attrs: Json) -> Json:
        values: Json = {name: attrs.get(name, getattr(self.instance, name, None)) for name in FIELDS}
        limits = {name: values[name] for name in LIMIT_FIELDS if values[name] is not None}
        errors = {name: _("A limit cannot be negative.") for name, value in limits.items() if value < 0}
        if not limits:
            errors["tokens_per_day"] = _("Set at least one limit.")
        if values["user"] and values["group"]:
            errors["group"] = _("Choose a user or a group, not both.")
        # A mistyped currency would match no cost, and so limit nothing.
        if limits.keys() & {"cost_per_day", "cost_per_month"} and values["currency"] not in (
            currencies := get_provider_currencies()
        ):
            message = _("A cost limit needs a currency that a provider bills in: %(known)s.")
            errors["currency"] = message % {"known": ", ".join(currencies) or _("none does yet")}
        if errors:
            raise serializers.ValidationError(errors)
        return attrs

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        return {name: after[name] for name in ("pooled", "currency", *LIMIT_FIELDS) if after[name] is not None}


def delete_quota(actor: User, quota: Quota) -> None:
    persistence.delete_instance(quota, actor)
