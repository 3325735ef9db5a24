"""Time intervals. Their days are those of the current time zone, while the stored tallies are aligned to UTC."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum

from django.utils import timezone

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


class Granularity(StrEnum):
    MONTH = "month"
    WEEK = "week"
    DAY = "day"
    HOUR = "hour"

    def floor(self, timestamp: datetime) -> datetime:
        hour = timestamp.replace(minute=0, second=0, microsecond=0)
        if self is Granularity.HOUR:
            return hour
        elapsed_days = {Granularity.DAY: 0, Granularity.WEEK: hour.weekday(), Granularity.MONTH: hour.day - 1}[self]
        return hour.replace(hour=0) - elapsed_days * DAY

    def get_next_start(self, timestamp: datetime) -> datetime:
        """Return the start of the interval that follows the one containing `timestamp`."""
        max_duration = {
            Granularity.HOUR: HOUR,
            Granularity.DAY: DAY,
            Granularity.WEEK: 7 * DAY,
            Granularity.MONTH: 31 * DAY,
        }[self]
        return self.floor(self.floor(timestamp) + max_duration)


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    end: datetime  # exclusive
    preset: str = field(default="", compare=False)

    @classmethod
    def from_days(cls, first_day: date, last_day: date, preset: str = "") -> Period:
        return cls(_get_day_start(first_day), _get_day_start(last_day + DAY), preset)

    def __contains__(self, timestamp: datetime) -> bool:
        return self.start <= timestamp < self.end

    @property
    def first_day(self) -> date:
        return timezone.localdate(self.start)

    @property
    def last_day(self) -> date:
        return timezone.localdate(self.end - timedelta.resolution)

    @property
    def query(self) -> dict[str, str]:
        """The query parameters that select this period."""
        if self.preset:
            return {"period": self.preset}
        if self.end - self.start == HOUR:
            return {"hour": timezone.localtime(self.start).isoformat(timespec="minutes")}
        return {"since": self.first_day.isoformat(), "until": self.last_day.isoformat()}

    @property
    def step(self) -> Granularity:
        """The granularity of a chart's columns."""
        max_days = {Granularity.HOUR: 2, Granularity.DAY: 92, Granularity.WEEK: 300}
        return next(
            (granularity for granularity, days in max_days.items() if self.end - self.start <= days * DAY),
            Granularity.MONTH,
        )

    def split_into_columns(self) -> Iterator[Period]:
        start, step = self.start, self.step
        while start < self.end:
            local_end = step.get_next_start(timezone.make_naive(start))
            end = min(start + HOUR if step is Granularity.HOUR else _get_day_start(local_end.date()), self.end)
            yield Period(start, end)
            start = end

    def split_at_utc_hours(self) -> tuple[Period, list[Period]]:
        """Return its whole UTC hours, and the partial ones at its ends in a time zone such as UTC+5:30."""
        start = min(Granularity.HOUR.get_next_start(self.start - timedelta.resolution), self.end)
        end = max(Granularity.HOUR.floor(self.end), start)
        edges = (Period(self.start, start), Period(end, self.end))
        return Period(start, end), [edge for edge in edges if edge.start < edge.end]

    def split_into_tiles(self, coarsest: Granularity = Granularity.MONTH) -> list[tuple[Granularity, Period]]:
        """Cover whole UTC hours with the coarsest intervals that fit, which minimizes the tallies to read."""
        if self.start >= self.end:
            return []
        if coarsest is Granularity.HOUR:
            return [(coarsest, self)]
        finer = list(Granularity)[list(Granularity).index(coarsest) + 1]
        start, end = coarsest.get_next_start(self.start - HOUR), coarsest.floor(self.end)
        if start >= end:
            return self.split_into_tiles(finer)
        edges = Period(self.start, start).split_into_tiles(finer) + Period(end, self.end).split_into_tiles(finer)
        return [(coarsest, Period(start, end)), *edges]


def _get_day_start(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone()).astimezone(UTC)
