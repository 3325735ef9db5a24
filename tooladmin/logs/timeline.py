"""A run's model attempts and tool calls on a common time axis."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from chat.models import ModelCall, Run, ToolCall
from chat.runs import error_messages
from chat.runs.usage import UsageTotals

MILLISECOND = timedelta(milliseconds=1)
MIN_BAR_WIDTH_PERCENT = 2  # percent


@dataclass(slots=True)
class Step:
    row: ModelCall | ToolCall
    is_retry: bool = False
    # The bar's offset and width, in percent of the run's duration.
    left: float = 0
    width: float = 0

    @property
    def kind(self) -> str:
        return "attempt" if isinstance(self.row, ModelCall) else "call"

    @property
    def start(self) -> datetime:
        if isinstance(self.row, ModelCall):
            return self.row.started_at
        return self.row.started_at or self.row.created_at  # a rejected call never started

    @property
    def end(self) -> datetime:
        return self.start + (self.row.duration_ms or 0) * MILLISECOND

    @property
    def waited_ms(self) -> int | None:
        """The time spent waiting for approval."""
        if isinstance(self.row, ToolCall) and self.row.decided_at:
            return (self.row.decided_at - self.row.created_at) // MILLISECOND
        return None


@dataclass(frozen=True, slots=True)
class Timeline:
    run: Run
    steps: list[Step]
    usage: UsageTotals
    duration_ms: int

    @property
    def failure(self) -> str:
        return error_messages.format_failure_message(self.run)

    @property
    def attempts(self) -> list[ModelCall]:
        return [step.row for step in self.steps if isinstance(step.row, ModelCall)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step.row for step in self.steps if isinstance(step.row, ToolCall)]


def load_timelines(runs: list[Run]) -> list[Timeline]:
    attempts, calls = defaultdict(list), defaultdict(list)
    for attempt in (
        ModelCall.objects.filter(run__in=runs).defer("recipe", "error", "error_body", "draft").order_by("pk")
    ):
        attempts[attempt.run_id].append(attempt)
    tool_calls = ToolCall.objects.filter(run__in=runs).select_related("decided_by")
    for call in tool_calls.defer("arguments", "result", "request", "response"):
        calls[call.model_call_id].append(call)
    return [
        _build_timeline(run, list(_build_steps(attempts[run.pk], calls)), UsageTotals.from_rows(attempts[run.pk]))
        for run in runs
    ]


def _build_steps(attempts: list[ModelCall], calls: defaultdict[int | None, list[ToolCall]]) -> Iterator[Step]:
    is_retry = False
    for attempt in attempts:
        yield Step(attempt, is_retry)
        yield from map(Step, calls[attempt.pk])
        is_retry = attempt.status != ModelCall.Status.OK


def _build_timeline(run: Run, steps: list[Step], usage: UsageTotals) -> Timeline:
    end = max([run.finished_at or run.created_at, *(step.end for step in steps)])
    duration = max(end - run.created_at, MILLISECOND)
    for step in steps:
        step.width = max(100 * (step.end - step.start) / duration, MIN_BAR_WIDTH_PERCENT)
        step.left = max(min(100 * (step.start - run.created_at) / duration, 100 - step.width), 0)
    return Timeline(run, steps, usage, duration // MILLISECOND)
