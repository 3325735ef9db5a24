"""The configuration of a run and the state of its loop."""

from dataclasses import dataclass, field
from enum import StrEnum

from chat.agent.context_window import Truncation
from chat.llm.parts import ModelTurn, Result, Turn
from chat.llm.reply import Reply
from chat.llm.request import Model, Request
from chat.tools.definition import Definition, Outcome, Status, ValidatedCall


@dataclass(frozen=True, slots=True)
class Plan:
    models: list[Model]  # in order of preference
    tools: dict[str, Definition]
    request: Request  # the first request, without its turns
    max_steps: int


class Notice(StrEnum):
    """A change to the request or an unusual ending, reported to the user beside the reply."""

    SHORTENED = "shortened"
    FILES_EVICTED = "files_evicted"
    FILE_REJECTED = "file_rejected"
    CHOICE_RELAXED = "choice_relaxed"
    EFFORT_ADJUSTED = "effort_adjusted"
    EFFORT_IGNORED = "effort_ignored"
    SEARCH_UNAVAILABLE = "search_unavailable"
    FALLBACK = "fallback"
    STEP_LIMIT = "step_limit"
    NO_ANSWER = "no_answer"


@dataclass(frozen=True, slots=True)
class ModelReply:
    reply: Reply
    truncation: Truncation
    notices: list[Notice]


@dataclass(slots=True)
class StepCall:
    """The state of one tool call of a reply."""

    status: Status
    pipeline_result: ValidatedCall | Outcome  # the validation result, replaced by the outcome when the call ends
    tool: Definition | None = None
    id: int = 0  # assigned by the `RunRecorder`

    def set_outcome(self, outcome: Outcome) -> None:
        self.status, self.pipeline_result = outcome.status, outcome

    @property
    def result(self) -> Result:
        assert isinstance(self.pipeline_result, Outcome), f"call {self.id} has status {self.status} and no outcome"
        return build_result(self.status, self.pipeline_result.result)


def build_result(status: str, content: str) -> Result:
    return Result(content, is_error=status != Status.OK)


@dataclass(slots=True)
class Step:
    """A reply and its calls, some of which may have no outcome yet."""

    turn: ModelTurn
    calls: list[StepCall]


@dataclass(slots=True)
class Progress:
    turns: list[Turn]
    open_step: Step | None = None  # follows `turns`
    reply_count: int = 0  # in this run, the open step included
    truncation: Truncation = field(default_factory=Truncation)
    origin: str = ""  # the model that `truncation` was computed for
