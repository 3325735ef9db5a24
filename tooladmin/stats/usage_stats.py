"""Additive usage statistics, and the rates and percentiles derived from them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from django.db.models import BigIntegerField

from chat.tools.definition import MODEL_ERROR_STATUSES
from tooladmin.models.stats import Tally

COUNT_FIELDS = [field.name for field in Tally._meta.fields if type(field) is BigIntegerField]
# The ratio between adjacent histogram buckets, which bounds a percentile's error at 2%.
BUCKET_GROWTH_FACTOR = 1.04


def get_histogram_bucket(milliseconds: int) -> str:
    return str(round(math.log(max(milliseconds, 1), BUCKET_GROWTH_FACTOR)))


class UsageStats:
    __slots__ = ("costs", "counts", "timings")

    def __init__(self) -> None:
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.costs: defaultdict[str, Decimal] = defaultdict(Decimal)  # by unit, since different units cannot be summed
        self.timings: defaultdict[str, int] = defaultdict(int)

    @classmethod
    def sum(cls, parts: Iterable[UsageStats]) -> UsageStats:
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: UsageStats) -> None:
        _add_into(self.counts, other.counts)
        _add_into(self.costs, other.costs)
        _add_into(self.timings, other.timings)

    def add_tally_fields(self, row: Mapping[str, Any]) -> None:
        """Add `row`, which has the columns of a `Tally`."""
        _add_into(self.counts, {name: row[name] for name in COUNT_FIELDS})
        _add_into(self.costs, {unit: Decimal(cost) for unit, cost in row["costs"].items()})
        _add_into(self.timings, row["timings"])

    def to_tally_fields(self) -> dict[str, Any]:
        return {**self.counts, "costs": {unit: str(cost) for unit, cost in self.costs.items()}, "timings": self.timings}

    def __getattr__(self, name: str) -> int:
        if name not in COUNT_FIELDS:
            raise AttributeError(name)
        return self.counts.get(name, 0)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def mistakes(self) -> int:
        return sum(getattr(self, status) for status in MODEL_ERROR_STATUSES)

    @property
    def tool_call_error_rate(self) -> float | None:
        return _compute_ratio(self.bad_tool_requests, self.tool_requests)

    @property
    def cache_hit_rate(self) -> float | None:
        return _compute_ratio(self.cached_tokens, self.input_tokens)

    @property
    def mistake_rate(self) -> float | None:
        return _compute_ratio(self.mistakes, self.calls)

    @property
    def tool_failure_rate(self) -> float | None:
        return _compute_ratio(self.tool_failures, self.calls)

    @property
    def p50_ms(self) -> int | None:
        return self._compute_percentile(50)

    @property
    def p95_ms(self) -> int | None:
        return self._compute_percentile(95)

    def _compute_percentile(self, percent: int) -> int | None:
        """Use the nearest-rank method."""
        remaining = math.ceil(sum(self.timings.values()) * percent / 100)
        for bucket in sorted(self.timings, key=int):
            remaining -= self.timings[bucket]
            if remaining <= 0:
                return round(BUCKET_GROWTH_FACTOR ** int(bucket))
        return None


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def _add_into(totals: defaultdict[str, Any], amounts: Mapping[str, Any]) -> None:
    for name, amount in amounts.items():
        totals[name] += amount
