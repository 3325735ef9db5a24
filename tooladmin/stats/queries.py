"""Statistics for a period: the stored tallies plus the runs that are not tallied yet."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property, reduce
from operator import add

from django.db.models import F, Q, QuerySet, Sum

from chat.models import ModelCall, Run
from tooladmin.models.stats import Tally
from tooladmin.stats import aggregation
from tooladmin.stats.aggregation import AggregateKey, Aggregates
from tooladmin.stats.periods import Granularity, Period
from tooladmin.stats.usage_stats import COUNT_FIELDS, UsageStats

type Keys = Collection[str] | None  # None selects all keys


class Partition:
    """Adjacent periods, with the stored tallies and computed aggregates that cover each of them exactly once."""

    def __init__(self, periods: list[Period], untallied: Aggregates) -> None:
        self.starts = [period.start for period in periods]
        self.tiles: list[tuple[Granularity, Period]] = []
        partial_hours: list[Period] = []
        for period in periods:
            whole_hours, edges = period.split_at_utc_hours()
            self.tiles += whole_hours.split_into_tiles()
            partial_hours += edges
        self.aggregates = [
            *untallied.items(),
            *aggregation.aggregate_tallied_rows(_merge_adjacent(partial_hours)).items(),
        ]

    def get_index(self, timestamp: datetime) -> int:
        return bisect_right(self.starts, timestamp) - 1

    def get_tallies(self, topic: str, keys: Keys = None) -> QuerySet[Tally]:
        # Repeating the topic in each OR branch lets the database use the full index for it.
        conditions = [
            Q(topic=topic, span=granularity, start__gte=period.start, start__lt=period.end)
            for granularity in Granularity
            for period in _merge_adjacent(
                [tile for tile_granularity, tile in self.tiles if tile_granularity is granularity]
            )
        ]
        rows = Tally.objects.filter(Q(*conditions, _connector=Q.OR)) if conditions else Tally.objects.none()
        return rows if keys is None else rows.filter(key__in=keys)

    def get_aggregates(self, topic: str, keys: Keys = None) -> Iterator[tuple[AggregateKey, UsageStats]]:
        for aggregate_key, stats in self.aggregates:
            if aggregate_key.topic == topic and (keys is None or aggregate_key.key in keys):
                yield aggregate_key, stats


class StatsQuery:
    """Must be used within one database snapshot, as `run_report` does, or a run could be counted twice."""

    def __init__(self, period: Period) -> None:
        self.period = period
        run_ids = Run.objects.filter(tallied=False).values_list("pk", flat=True)
        untallied = aggregation.aggregate_runs(run_ids, ModelCall.objects.filter(awaits_tally=True))
        self._untallied = defaultdict(
            UsageStats,
            {aggregate_key: untallied[aggregate_key] for aggregate_key in untallied if aggregate_key.start in period},
        )

    @cached_property
    def _whole_period(self) -> Partition:
        return Partition([self.period], self._untallied)

    @cached_property
    def _columns(self) -> Partition:
        return Partition(list(self.period.split_into_columns()), self._untallied)

    def get_totals(self, topic: str, keys: Keys = None) -> defaultdict[str, UsageStats]:
        totals: defaultdict[str, UsageStats] = defaultdict(UsageStats)
        for row in self._whole_period.get_tallies(topic, keys).values("key", "costs", "timings", *COUNT_FIELDS):
            totals[row["key"]].add_tally_fields(row)
        for aggregate_key, stats in self._whole_period.get_aggregates(topic, keys):
            totals[aggregate_key.key].add(stats)
        return totals

    def get_series(self, topic: str, keys: Keys = None) -> defaultdict[str, list[UsageStats]]:
        """Return, for each key, the statistics of each column of the period."""
        columns = self._columns
        series: defaultdict[str, list[UsageStats]] = defaultdict(lambda: [UsageStats() for _ in columns.starts])
        for row in columns.get_tallies(topic, keys).values("key", "start", "costs", "timings", *COUNT_FIELDS):
            series[row["key"]][columns.get_index(row["start"])].add_tally_fields(row)
        for aggregate_key, stats in columns.get_aggregates(topic, keys):
            series[aggregate_key.key][columns.get_index(aggregate_key.start)].add(stats)
        return series

    def sum_counts(self, topic: str, *count_fields: str) -> Counter[str]:
        """Return the sum of `count_fields` per key. With many keys, this is much faster than `get_totals`."""
        sums = (
            self._whole_period.get_tallies(topic).values("key").annotate(total=Sum(reduce(add, map(F, count_fields))))
        )
        ranking = Counter(dict(sums.values_list("key", "total")))
        for aggregate_key, stats in self._whole_period.get_aggregates(topic):
            ranking[aggregate_key.key] += sum(getattr(stats, name) for name in count_fields)
        return Counter({key: int(amount) for key, amount in sorted(ranking.items())})


def _merge_adjacent(periods: list[Period]) -> list[Period]:
    merged: list[Period] = []
    for period in sorted(periods, key=lambda period: period.start):
        is_adjacent = merged and merged[-1].end == period.start
        merged.append(Period(merged.pop().start, period.end) if is_adjacent else period)
    return merged
