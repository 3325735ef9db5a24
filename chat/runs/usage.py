"""Token and cost accounting, and quota checks. Costs in different currencies are never added."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.contrib.auth.models import User
from django.db.models import F, Q, QuerySet, Sum
from django.utils import timezone

from chat.llm.parts import load_parts
from chat.llm.reply import Usage
from chat.llm.token_estimate import estimate_output_tokens
from chat.models import ModelCall, ModelProfile, Quota, Run
from chat.models.compiled_queries import compile_query


@dataclass(frozen=True, slots=True)
class UsageTotals:
    input_tokens: int
    output_tokens: int
    costs: dict[str, Decimal]  # by currency

    @classmethod
    def from_rows(cls, rows: Sequence[Any]) -> UsageTotals:
        """Sum model calls or trials. Costs without a currency are keyed by provider id if there are several."""
        priced_rows = [row for row in rows if row.cost is not None]
        provider_ids_without_currency = {row.provider_id for row in priced_rows if not row.currency}
        costs: defaultdict[str, Decimal] = defaultdict(Decimal)
        for row in priced_rows:
            costs[row.currency or (f"#{row.provider_id}" if len(provider_ids_without_currency) > 1 else "")] += row.cost
        return cls(sum(row.input_tokens for row in rows), sum(row.output_tokens for row in rows), dict(costs))


def build_usage_fields(
    usage: Usage, provider_id: int | None, model_name: str, profile: ModelProfile | None
) -> dict[str, Any]:
    """Return the usage columns of a `ModelCall`. A cost that the provider reported wins over `profile`'s prices."""
    cost = profile.calculate_cost(usage) if usage.cost is None and profile else usage.cost
    if cost is None and usage.is_estimate and provider_id:
        cost = _estimate_cost(usage, provider_id, model_name)
    return asdict(replace(usage, cost=cost))


def interrupt_model_calls(run_id: int) -> None:
    """Count the run's unfinished calls as far as they got, so that Stop, deletion or a crash evades no quota."""
    for call in ModelCall.objects.filter(run=run_id, status=ModelCall.Status.STREAMING):
        usage = Usage(**{name: getattr(call, name) for name in Usage.__slots__})
        if usage.is_estimate:
            usage.output_tokens = max(usage.output_tokens, estimate_output_tokens(load_parts(call.draft)))
        profile = ModelProfile.objects.filter(provider=call.provider_id, name=call.model).first()
        usage_fields = build_usage_fields(usage, call.provider_id, call.model, profile)
        ModelCall.objects.filter(pk=call.pk).update(status=ModelCall.Status.INTERRUPTED, **usage_fields)


def get_latest_successful_call(provider_id: int, model_name: str) -> ModelCall | None:
    successful_calls = ModelCall.objects.filter(provider=provider_id, model=model_name, status=ModelCall.Status.OK)
    return successful_calls.order_by("-started_at").first()


def _estimate_cost(usage: Usage, provider_id: int, model_name: str) -> Decimal | None:
    """Use the cost per token of the latest reply, for a provider that reports costs and lists no prices."""
    call = get_latest_successful_call(provider_id, model_name)
    if not (call and call.cost and (billed_tokens := call.input_tokens + call.output_tokens)):
        return None
    return call.cost * (usage.input_tokens + usage.output_tokens) / billed_tokens


MINUTE = timedelta(minutes=1)
NEVER = datetime.max.replace(tzinfo=UTC)  # the reset time of a limit of 0


def get_quotas(user: User) -> list[Quota]:
    return [] if user.is_superuser else _select_quotas(user.pk)


@compile_query
def _select_quotas(user_id: int) -> QuerySet[Quota]:
    return Quota.objects.filter(Q(user=user_id) | Q(group__user=user_id) | Q(user=None, group=None))


def get_quota_reset_time(user: User, quotas: list[Quota], *, is_new_message: bool) -> datetime | None:
    """Return when all exhausted `quotas` reset, or None. The message rate applies only if `is_new_message`."""
    now = timezone.now()
    return max(
        (reset_time for quota in quotas for reset_time in _iterate_reset_times(quota, user, now, is_new_message)),
        default=None,
    )


def _iterate_reset_times(quota: Quota, user: User, now: datetime, is_new_message: bool) -> Iterator[datetime]:
    usage_filter = _build_usage_filter(quota, user)
    if is_new_message and (rate := quota.messages_per_minute) is not None:
        recent_runs = Run.objects.filter(usage_filter, created_at__gt=now - MINUTE).order_by("-created_at")
        timestamps = list(recent_runs.values_list("created_at", flat=True)[:rate])
        if len(timestamps) == rate:
            yield min(timestamps) + MINUTE if rate else NEVER

    day_start = now.replace(hour=0, minute=0, second=0, microsecond=0)
    month_start = day_start.replace(day=1)
    for start, end, tokens, cost in (
        (day_start, day_start + timedelta(days=1), quota.tokens_per_day, quota.cost_per_day),
        (month_start, (month_start + timedelta(days=32)).replace(day=1), quota.tokens_per_month, quota.cost_per_month),
    ):
        if tokens is None and cost is None:
            continue
        totals = ModelCall.objects.filter(usage_filter, started_at__gte=start).aggregate(
            tokens=Sum(F("input_tokens") + F("output_tokens"), default=0),
            spent=Sum("cost", filter=Q(currency=quota.currency), default=0),
        )
        if (tokens is not None and totals["tokens"] >= tokens) or (cost is not None and totals["spent"] >= cost):
            yield NEVER if 0 in (tokens, cost) else end


def _build_usage_filter(quota: Quota, user: User) -> Q:
    if quota.user_id or not quota.pooled:
        return Q(user=user)
    return Q(user__groups=quota.group_id) if quota.group_id else Q()
