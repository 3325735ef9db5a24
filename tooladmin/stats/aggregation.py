"""Aggregates runs and their calls, both for the stored tallies and for runs that are not tallied yet."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet

from chat.models import ModelCall, Run, ToolCall
from chat.tools.definition import MODEL_ERROR_STATUSES, TOOL_FAILURE_STATUSES
from tooladmin.models.stats import Tally
from tooladmin.stats.periods import Period
from tooladmin.stats.usage_stats import UsageStats, get_histogram_bucket

Topic = Tally.Topic
# Prefixes a provider's id to form the cost unit of a provider without a currency.
# Currencies are stripped of whitespace, so none starts with a tab.
PROVIDER_UNIT_PREFIX = "\t"


class AggregateKey(NamedTuple):
    topic: str
    key: str
    start: datetime


Aggregates = defaultdict[AggregateKey, UsageStats]
type RunIds = list[int] | QuerySet[Run, int]


def format_model_key(provider_id: int, model: str) -> str:
    return f"{provider_id}:{model}"


def format_user_key(user_id: int | None) -> str:
    return str(user_id or "")


def aggregate_runs(run_ids: RunIds, standalone_calls: QuerySet[ModelCall]) -> Aggregates:
    """Count each row in the 15-minute interval in which it started, regardless of when it ended."""
    aggregates: Aggregates = defaultdict(UsageStats)
    _count_runs(aggregates, Run.objects.filter(pk__in=run_ids))
    _count_requests(aggregates, ModelCall.objects.filter(run__in=run_ids))
    _count_requests(aggregates, standalone_calls)
    _count_calls(aggregates, ToolCall.objects.filter(run__in=run_ids))
    return aggregates


def aggregate_tallied_rows(periods: list[Period]) -> Aggregates:
    """Recount what the stored tallies include within `periods`, which are shorter than the smallest tally."""
    aggregates: Aggregates = defaultdict(UsageStats)
    if not periods:
        return aggregates

    def build_condition(column: str) -> Q:
        ranges = (Q(**{f"{column}__gte": period.start, f"{column}__lt": period.end}) for period in periods)
        return Q(*ranges, _connector=Q.OR)

    is_tallied_call = Q(run__tallied=True) | Q(run=None, awaits_tally=False)
    _count_runs(aggregates, Run.objects.filter(build_condition("created_at"), tallied=True))
    _count_requests(aggregates, ModelCall.objects.filter(build_condition("started_at"), is_tallied_call))
    _count_calls(aggregates, ToolCall.objects.filter(build_condition("created_at"), run__tallied=True))
    return aggregates


def _floor_to_quarter_hour(timestamp: datetime) -> datetime:
    """Every time zone's offset is a multiple of 15 minutes."""
    return timestamp.replace(minute=timestamp.minute // 15 * 15, second=0, microsecond=0)


def _count_runs(aggregates: Aggregates, runs: QuerySet[Run]) -> None:
    for created_at, user_id, status in runs.values_list("created_at", "user", "status"):
        start = _floor_to_quarter_hour(created_at)
        for key in (AggregateKey(Topic.SITE, "", start), AggregateKey(Topic.USER, format_user_key(user_id), start)):
            aggregates[key].counts["runs"] += 1
            aggregates[key].counts["failed_runs"] += status == Run.Status.FAILED


def _count_requests(aggregates: Aggregates, calls: QuerySet[ModelCall]) -> None:
    columns = ["started_at", "user", "provider", "model", "status", "calls", "bad_calls", "first_text_ms"]
    usage_columns = ["input_tokens", "output_tokens", "cached_tokens", "cost", "currency", "is_estimate"]
    for request in calls.values(*columns, *usage_columns):
        stats = UsageStats()
        stats.counts.update(
            requests=1,
            failed_requests=request["status"] == ModelCall.Status.FAILED,
            unpriced_requests=request["status"] == ModelCall.Status.OK and request["cost"] is None,
            estimated_requests=request["is_estimate"],
            tool_requests=request["calls"] > 0,
            bad_tool_requests=request["bad_calls"] > 0,
            input_tokens=request["input_tokens"],
            output_tokens=request["output_tokens"],
            cached_tokens=request["cached_tokens"],
        )
        if request["cost"] and (request["currency"] or request["provider"]):
            # Two providers that name no currency may well mean different ones.
            stats.costs[request["currency"] or f"{PROVIDER_UNIT_PREFIX}{request['provider']}"] = request["cost"]
        if request["first_text_ms"] is not None:
            stats.timings[get_histogram_bucket(request["first_text_ms"])] = 1
        start = _floor_to_quarter_hour(request["started_at"])
        aggregates[AggregateKey(Topic.SITE, "", start)].add(stats)
        aggregates[AggregateKey(Topic.USER, format_user_key(request["user"]), start)].add(stats)
        if request["provider"]:
            aggregates[AggregateKey(Topic.MODEL, format_model_key(request["provider"], request["model"]), start)].add(
                stats
            )


def _count_calls(aggregates: Aggregates, calls: QuerySet[ToolCall]) -> None:
    columns = ["created_at", "status", "version", "duration_ms", "model_call__provider", "model_call__model"]
    for created_at, status, version_id, duration_ms, provider_id, model in calls.order_by().values_list(*columns):
        stats, start = UsageStats(), _floor_to_quarter_hour(created_at)
        stats.counts.update(calls=1, tool_failures=status in TOOL_FAILURE_STATUSES)
        if status in MODEL_ERROR_STATUSES:
            stats.counts[status] = 1
        if provider_id:
            aggregates[AggregateKey(Topic.MODEL, format_model_key(provider_id, model), start)].add(stats)
        if version_id:
            if duration_ms is not None:
                stats.timings[get_histogram_bucket(duration_ms)] = 1
            aggregates[AggregateKey(Topic.TOOL, str(version_id), start)].add(stats)
