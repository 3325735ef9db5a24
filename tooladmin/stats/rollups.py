"""Adds finished runs to the stored tallies, outside the runs' own transactions."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from chat.models import ModelCall, Run
from tooladmin.models.stats import Tally, TallyRevision
from tooladmin.stats import aggregation
from tooladmin.stats.aggregation import Aggregates
from tooladmin.stats.periods import Granularity
from tooladmin.stats.usage_stats import UsageStats

# Small, because active runs wait for SQLite's write lock while a batch is stored.
RUNS_PER_BATCH = 200


def aggregate_finished_runs(batch_size: int = RUNS_PER_BATCH) -> None:
    """A run and its calls never change once it has finished, so each is added exactly once."""
    pending_runs = (
        Run.objects.filter(tallied=False, finished_at__isnull=False).order_by("pk").values_list("pk", flat=True)
    )
    pending_calls = ModelCall.objects.filter(awaits_tally=True).order_by("pk").values_list("pk", flat=True)
    while True:
        revision = TallyRevision.get_number()
        run_ids, call_ids = list(pending_runs[:batch_size]), list(pending_calls[:batch_size])
        if not (run_ids or call_ids):
            return
        standalone_calls = ModelCall.objects.filter(pk__in=call_ids)
        aggregates = aggregation.aggregate_runs(run_ids, standalone_calls)
        rows = [
            row
            for granularity in Granularity
            for row in _build_updated_tallies(granularity, _regroup_aggregates(aggregates, granularity))
        ]
        with transaction.atomic():
            if TallyRevision.increment() != revision:
                return  # another process changed the tallies concurrently
            Tally.objects.filter(pk__in=[row.pk for row in rows if row.pk]).delete()
            Tally.objects.bulk_create(rows)
            Run.objects.filter(pk__in=run_ids).update(tallied=True)
            standalone_calls.update(awaits_tally=False)
        if max(len(run_ids), len(call_ids)) < batch_size:
            return


@transaction.atomic
def anonymize_user(user_id: int) -> None:
    """Move the tallies of `user_id` to the key that all deleted users share."""
    TallyRevision.increment()
    Tally.objects.filter(topic=Tally.Topic.USER, key=aggregation.format_user_key(user_id)).update(
        key=aggregation.format_user_key(None)
    )


def _regroup_aggregates(quarter_hours: Aggregates, granularity: Granularity) -> Aggregates:
    aggregates: Aggregates = defaultdict(UsageStats)
    for key, stats in quarter_hours.items():
        aggregates[key._replace(start=granularity.floor(key.start))].add(stats)
    return aggregates


def _build_updated_tallies(granularity: Granularity, aggregates: Aggregates) -> list[Tally]:
    """Return unsaved rows with the sum of `aggregates` and the stored values."""
    topics, keys, starts = map(set, zip(*aggregates, strict=True))
    tallies = Tally.objects.filter(topic__in=topics, span=granularity, start__in=starts, key__in=keys)
    rows_by_key: dict[tuple, Mapping[str, Any]] = {
        (row["topic"], row["key"], row["start"]): row for row in tallies.values()
    }
    rows = []
    for key, stats in aggregates.items():
        if stored_row := rows_by_key.get(key, {}):
            stats.add_tally_fields(stored_row)
        rows.append(Tally(id=stored_row.get("id"), span=granularity, **key._asdict(), **stats.to_tally_fields()))
    return rows
