"""Recorded results of a conversation's tool calls, which replace real calls in a trial."""

from dataclasses import dataclass

from django.utils.translation import gettext_lazy as _

from chat.core.strict_json import parse_object
from chat.llm.parts import Json
from chat.models import Run, ToolCall
from chat.tools import pipeline
from chat.tools.definition import TOOL_FAILURE_STATUSES, Outcome, Status
from tooladmin.checks.assertions import is_json_superset

SOURCE_LABELS = {
    "same": _("Recorded result"),
    "similar": _("Result recorded for other arguments"),
    "none": _("No recorded result"),
}
NOT_RECORDED = pipeline.build_rejection(Status.FAILED, "This tool is unavailable just now.")


@dataclass(frozen=True, slots=True)
class Recording:
    tool_id: int
    arguments: Json
    outcome: Outcome


class Recordings:
    def __init__(self, run: Run) -> None:
        executed_calls = ToolCall.objects.filter(
            conversation=run.conversation_id, status__in=(Status.OK, *TOOL_FAILURE_STATUSES)
        )
        rows = executed_calls.exclude(version=None).values_list("run", "version__tool", "arguments", "status", "result")
        self.run_recordings: list[Recording] = []
        self.other_recordings: list[Recording] = []
        self.used_ids: set[int] = set()
        for run_id, tool_id, arguments, status, result in rows:
            recording = Recording(tool_id, parse_object(arguments) or {}, Outcome(Status(status), result))
            (self.run_recordings if run_id == run.pk else self.other_recordings).append(recording)

    def get_outcome(self, tool_id: int, arguments: Json) -> tuple[Outcome, str]:
        """Return the closest recorded outcome and its key in `SOURCE_LABELS`. A repeated call gets the next one."""
        exact_matches = [
            recording
            for recording in self.run_recordings + self.other_recordings
            if _is_json_equal(recording.arguments, arguments)
        ]
        for source, recordings in (("same", exact_matches), ("similar", self.run_recordings)):
            if matches := [recording for recording in recordings if recording.tool_id == tool_id]:
                selected = next((recording for recording in matches if id(recording) not in self.used_ids), matches[-1])
                self.used_ids.add(id(selected))
                return selected.outcome, source
        return NOT_RECORDED, "none"


def _is_json_equal(first: Json, second: Json) -> bool:
    return is_json_superset(first, second) and is_json_superset(second, first)
