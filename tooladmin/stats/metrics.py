"""The label, format and call list filters of each metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, cached_property
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import formats
from django.utils.functional import Promise
from django.utils.html import format_html, format_html_join
from django.utils.translation import get_language, gettext
from django.utils.translation import gettext_lazy as _

from tooladmin.stats.entities import ProviderNames, StatsEntity
from tooladmin.stats.periods import Period
from tooladmin.stats.usage_stats import UsageStats

NO_VALUE = "—"


def format_number(value: float | Decimal, decimal_places: int = 0) -> str:
    return f"{value:,.{decimal_places}f}".translate(_get_separators(get_language()))


@cache
def _get_separators(language: str) -> dict[int, str]:
    """Django's own formatting is too slow for the thousands of numbers in a page of charts."""
    names = {",": "THOUSAND_SEPARATOR", ".": "DECIMAL_SEPARATOR"}
    return {ord(separator): formats.get_format(name, language) for separator, name in names.items()}


def format_large_number(value: float) -> str:
    if value < 1e6:
        return format_number(value)
    divisor, pattern = (1e6, gettext("%sM")) if value < 1e9 else (1e9, gettext("%sB"))
    return pattern % format_number(value / divisor, 1)


def format_percent(ratio: float) -> str:
    return f"{format_number(ratio * 100, 2 if 0 < ratio < 0.001 else 1)}%"


def format_duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return gettext("%s ms") % format_number(milliseconds)
    return gettext("%s s") % format_number(milliseconds / 1000, 1)


def format_money(amount: float | Decimal) -> str:
    """Use two decimal places, or more if `amount` needs them for two significant digits."""
    return format_number(amount, max(2, 1 - Decimal(str(amount)).adjusted()) if amount else 2)


@dataclass(frozen=True, slots=True)
class MetricDefinition:
    label: str | Promise
    format_value: Callable[[Any], str]
    kind: str  # `kind` and `status` are filters of the call list
    status: str = ""


METRICS = {
    "runs": MetricDefinition(_("Runs"), format_number, "runs"),
    "failed_runs": MetricDefinition(_("Failed runs"), format_number, "runs", "failed"),
    "requests": MetricDefinition(_("Model requests"), format_number, "requests"),
    "failed_requests": MetricDefinition(_("Failed requests"), format_number, "requests", "failed"),
    "unpriced_requests": MetricDefinition(_("Without a price"), format_number, "requests", "unpriced"),
    "estimated_requests": MetricDefinition(_("With estimated usage"), format_number, "requests", "estimated"),
    "tool_requests": MetricDefinition(_("Requests with calls"), format_number, "requests", "with_calls"),
    "bad_tool_requests": MetricDefinition(_("With a bad call"), format_number, "requests", "mistake"),
    "tool_call_error_rate": MetricDefinition(_("Tool Call Error Rate"), format_percent, "requests", "mistake"),
    "tokens": MetricDefinition(_("Tokens"), format_large_number, "requests"),
    "input_tokens": MetricDefinition(_("Input"), format_large_number, "requests"),
    "output_tokens": MetricDefinition(_("Output"), format_large_number, "requests"),
    "cache_hit_rate": MetricDefinition(_("Cache hits"), format_percent, "requests", "cached"),
    "p50_ms": MetricDefinition(_("Median"), format_duration, "requests", "timed"),
    "p95_ms": MetricDefinition(_("95th percentile"), format_duration, "requests", "timed"),
    "calls": MetricDefinition(_("Calls"), format_number, "tools"),
    "mistakes": MetricDefinition(_("Model's mistakes"), format_number, "tools", "mistake"),
    "mistake_rate": MetricDefinition(_("Model's mistakes"), format_percent, "tools", "mistake"),
    "invalid_json": MetricDefinition(_("Invalid JSON"), format_number, "tools", "invalid_json"),
    "unknown_tool": MetricDefinition(_("Unknown tool"), format_number, "tools", "unknown_tool"),
    "schema_mismatch": MetricDefinition(_("Schema mismatch"), format_number, "tools", "schema_mismatch"),
    "tool_failures": MetricDefinition(_("Tool's failures"), format_number, "tools", "failure"),
    "tool_failure_rate": MetricDefinition(_("Tool's failures"), format_percent, "tools", "failure"),
}


@dataclass
class StatsRow:
    """An entity's statistics in a period. In a template, `row.runs` renders that metric as a link to its rows."""

    entity: StatsEntity
    stats: UsageStats
    period: Period
    providers: ProviderNames
    parts: list[StatsRow] = field(default_factory=list)

    def __getitem__(self, name: str) -> str:
        format_value, value = METRICS[name].format_value, getattr(self.stats, name)
        if not value:
            return format_html('<span class="muted">{}</span>', NO_VALUE if value is None else format_value(value))
        return format_html('<a href="{}">{}</a>', self.build_metric_url(name), format_value(value))

    def build_metric_url(self, name: str) -> str:
        metric = METRICS[name]
        is_tool = "tool" in self.entity.filters
        return self.build_url(kind="tools" if is_tool else metric.kind, status=metric.status)

    def build_url(self, **filters: Any) -> str:
        return f"{self._calls_url}&{urlencode({name: value for name, value in filters.items() if value})}"

    @property
    def cost(self) -> str:
        units = [(self.providers.get_unit_entity(unit), cost) for unit, cost in sorted(self.stats.costs.items())]
        links = [
            (self.build_url(kind="requests", **unit.filters), format_money(cost), unit.name) for unit, cost in units
        ]
        return format_html_join(" ", '<a class="amount" href="{}">{} <small>{}</small></a>', links) or NO_VALUE

    @property
    def query(self) -> str:
        return urlencode(self.period.query | self.entity.filters)

    @cached_property
    def _calls_url(self) -> str:
        return f"{reverse('dashboard:calls')}?{self.query}"
