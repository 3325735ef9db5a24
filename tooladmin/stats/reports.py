"""The tables that pages and the API share."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from django.db.models import Count
from django.utils.translation import gettext as _

from chat.core import database
from chat.models import Tool, ToolCall, ToolVersion
from chat.tools.definition import Status
from tooladmin.models.stats import Tally
from tooladmin.stats import entities
from tooladmin.stats.entities import ProviderNames, StatsEntity
from tooladmin.stats.metrics import StatsRow
from tooladmin.stats.periods import Period
from tooladmin.stats.queries import StatsQuery
from tooladmin.stats.usage_stats import UsageStats

Topic = Tally.Topic
MAX_FAILING_ARGUMENTS = 5


@dataclass
class ToolRow(StatsRow):
    argument_failures: Counter[str] = field(default_factory=Counter)

    @property
    def failing_arguments(self) -> list[dict[str, object]]:
        most_frequent = sorted(self.argument_failures.items(), key=lambda item: (-item[1], item[0]))[
            :MAX_FAILING_ARGUMENTS
        ]
        return [
            {"name": name, "calls": call_count, "url": self.build_url(status=Status.SCHEMA_MISMATCH, argument=name)}
            for name, call_count in most_frequent
        ]


class Report:
    """A paginated table takes two steps: rank all keys, then build the rows of one page of them."""

    def __init__(self, period: Period) -> None:
        self.query, self.period = StatsQuery(period), period
        self.providers = ProviderNames()

    def build_usage_row(self, topic: str, key: str) -> StatsRow:
        """The row's `parts` are the columns of a chart."""
        if topic == Topic.USER:
            entity = entities.load_user_entities([key])[key]
        else:
            entity = self.providers.get_model_entity(key) if topic == Topic.MODEL else StatsEntity()
        return self._build_series_row(entity, self.query.get_series(topic, [key])[key])

    def build_model_series(self) -> list[StatsRow]:
        series = self.query.get_series(Topic.MODEL)
        return _sort_by_request_count(
            [self._build_series_row(self.providers.get_model_entity(key), stats) for key, stats in series.items()]
        )

    def build_model_rows(self) -> list[StatsRow]:
        totals = self.query.get_totals(Topic.MODEL)
        return _sort_by_request_count(
            [self._build_row(self.providers.get_model_entity(key), stats) for key, stats in totals.items()]
        )

    def rank_users(self) -> list[str]:
        return [
            key for key, _tokens in self.query.sum_counts(Topic.USER, "input_tokens", "output_tokens").most_common()
        ]

    def build_user_rows(self, keys: list[str]) -> list[StatsRow]:
        totals = self.query.get_totals(Topic.USER, keys)
        return [self._build_row(entity, totals[key]) for key, entity in entities.load_user_entities(keys).items()]

    def rank_tools(self) -> list[int]:
        by_version, by_tool = self.query.sum_counts(Topic.TOOL, "calls"), Counter[int]()
        for pk, tool_id in ToolVersion.objects.filter(pk__in=by_version).order_by("pk").values_list("pk", "tool"):
            by_tool[tool_id] += by_version[str(pk)]
        return [tool_id for tool_id, _call_count in by_tool.most_common()]

    def build_tool_rows(self, tool_ids: list[int]) -> list[StatsRow]:
        """Each row's `parts` are the tool's versions that were called, newest first."""
        versions = list(ToolVersion.objects.filter(tool__in=tool_ids).order_by("-number").only("tool", "number"))
        totals = self.query.get_totals(Topic.TOOL, [str(version.pk) for version in versions])
        argument_failures = _count_failing_arguments(versions, self.period)
        parts: defaultdict[int, list[ToolRow]] = defaultdict(list)
        for version in versions:
            if stats := totals.get(str(version.pk)):
                entity = StatsEntity(str(version.number), filters={"tool": version.tool_id, "version": version.pk})
                row = ToolRow(
                    entity, stats, self.period, self.providers, argument_failures=argument_failures[version.pk]
                )
                parts[version.tool_id].append(row)
        tools = Tool.objects.in_bulk(tool_ids)
        return [self._build_tool_row(tools[pk], parts[pk]) for pk in tool_ids]

    def _build_tool_row(self, tool: Tool, versions: list[ToolRow]) -> StatsRow:
        stats = UsageStats.sum(version.stats for version in versions)
        argument_failures = sum((version.argument_failures for version in versions), Counter[str]())
        entity = StatsEntity(tool.name, _("retired") if tool.retired_at else "", {"tool": tool.pk})
        return ToolRow(entity, stats, self.period, self.providers, list(versions), argument_failures)

    def _build_row(self, entity: StatsEntity, stats: UsageStats) -> StatsRow:
        return StatsRow(entity, stats, self.period, self.providers)

    def _build_series_row(self, entity: StatsEntity, series: list[UsageStats]) -> StatsRow:
        columns = zip(series, self.period.split_into_columns(), strict=True)
        parts = [StatsRow(entity, stats, column, self.providers) for stats, column in columns]
        return StatsRow(entity, UsageStats.sum(series), self.period, self.providers, parts)


def run_report[T](period: Period, callback: Callable[[Report], T]) -> T:
    with database.read_snapshot():  # otherwise a run that is tallied concurrently would be counted twice
        return callback(Report(period))


def _sort_by_request_count(rows: list[StatsRow]) -> list[StatsRow]:
    return sorted(rows, key=lambda row: (-row.stats.requests, row.entity.name, row.entity.detail))


def _count_failing_arguments(versions: list[ToolVersion], period: Period) -> defaultdict[int, Counter[str]]:
    """Not stored in tallies: the names are model output, so they must be erased with their conversation."""
    rejected_calls = ToolCall.objects.filter(
        version__in=versions, status=Status.SCHEMA_MISMATCH, created_at__gte=period.start, created_at__lt=period.end
    )
    argument_failures: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for version_id, names, call_count in (
        rejected_calls.order_by().values_list("version", "bad_arguments").annotate(Count("pk"))
    ):
        argument_failures[version_id].update(dict.fromkeys(names, call_count))
    return argument_failures
