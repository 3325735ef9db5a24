"""Runs one trial with the real agent loop and model, and with recorded results in place of tool calls."""

from contextlib import suppress
from dataclasses import replace

from chat.agent.context_window import Truncation
from chat.agent.loop import run_loop
from chat.agent.plan import ModelReply, Plan, Progress, StepCall
from chat.core.unicode import to_storable
from chat.llm.client import Attempt
from chat.llm.errors import ProviderError
from chat.llm.parts import Call, join_text_parts
from chat.llm.reply import OnDelta
from chat.llm.request import remove_provider_tools
from chat.models import ModelCall, ToolVersion
from chat.models.candidates import load_candidates
from chat.runs import history, planner
from chat.runs.standalone_calls import CallRecorder
from chat.runs.usage import UsageTotals
from chat.tools import pipeline
from chat.tools.definition import Outcome, Status, ValidatedCall
from tooladmin.checks.assertions import CheckResult, Expectation, ObservedCall, ObservedReply, evaluate_replies
from tooladmin.checks.recordings import Recordings
from tooladmin.models.checks import Trial

MAX_STORED_CHARACTERS = 4000  # per text, for the results page


class VerdictReached(Exception):
    """The verdict is known, so further requests would only cost money."""


class ProviderUnavailableError(Exception):
    pass


class TrialRunner:
    """Receives the loop's events. The constructor reads the database; `run` does not."""

    result: CheckResult

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.expected = Expectation(**trial.expectation)
        self.replies: list[ObservedReply] = []
        self._observed_calls: list[ObservedCall] = []

        assert trial.of_check, "the trials of a deleted check are not executed"
        run, version = trial.of_check.run, trial.assistant_version
        if not (candidates := load_candidates([(trial.provider_id, trial.model)])):
            raise ProviderUnavailableError
        self.recorder = CallRecorder(candidates[0], ModelCall.Purpose.CHECK, trial.evaluation.author_id)
        self.recordings = Recordings(run)
        assert run.question_id, "a check is deleted with its conversation's content"
        self.progress = Progress(history.load_turns(run.conversation_id, run.question_id))

        tool_versions = ToolVersion.objects.filter(pk__in=trial.tool_versions).order_by("tool")
        self.tool_ids = {tool_version.name: tool_version.tool_id for tool_version in tool_versions}
        tools = {tool_version.name: tool_version.definition for tool_version in tool_versions}
        request = planner.build_base_request(version, tools.values(), run.conversation_id)
        if run.required_tool in tools:
            request = replace(request, tool_choice={"type": "function", "name": run.required_tool})
        model, request = remove_provider_tools(candidates[0].model, request)
        self.plan = Plan([model], tools, request, version.max_steps)

    async def run(self) -> CheckResult:
        with suppress(VerdictReached):
            await run_loop(self.plan, self.progress, self)
        return self.result

    def get_truncated_replies(self) -> list[ObservedReply]:
        return [
            ObservedReply(text=_truncate_text(reply["text"]), calls=[_truncate_call(call) for call in reply["calls"]])
            for reply in self.replies
        ]

    async def begin_attempt(self, attempt: Attempt, truncation: Truncation) -> OnDelta:
        return await self.recorder.begin_attempt(attempt)

    async def fail_attempt(self, error: ProviderError) -> None:
        await self.recorder.fail_attempt(error)

    async def save_reply(self, model_reply: ModelReply, calls: list[StepCall], *, is_last: bool) -> None:
        call_parts = [part for part in model_reply.reply.parts if isinstance(part, Call)]
        self._observed_calls = list(map(_build_observed_call, call_parts, calls, strict=False))
        for call_id, call in enumerate(calls):
            call.id = call_id
        self.replies.append(ObservedReply(text=join_text_parts(model_reply.reply.parts), calls=self._observed_calls))
        if result := evaluate_replies(self.expected, self.replies, is_last=is_last):
            self.result = result
            raise VerdictReached

    async def start_call(self, call: StepCall) -> Outcome:
        """Return a recorded outcome and never a `CallContext`, which the pipeline needs to execute a tool."""
        assert isinstance(call.pipeline_result, ValidatedCall)
        outcome, source = self.recordings.get_outcome(
            self.tool_ids[call.pipeline_result.tool.name], call.pipeline_result.arguments
        )
        self._observed_calls[call.id].update({"result": outcome.result, "source": source})
        return outcome

    async def finish_call(self, call: StepCall) -> None:
        pass

    async def wait_for_decision(self) -> None:
        pass

    async def read_decisions(self, waiting: list[StepCall], *, suspend_if_undecided: bool) -> bool:
        for call in waiting:  # nothing runs, so there is nothing to approve
            call.status = Status.READY
        return True

    def save_model_calls(self) -> None:
        """Store the model calls, and add them to the trial's totals, which include earlier executions."""
        usage, trial = UsageTotals.from_rows(self.recorder.save()), self.trial
        trial.input_tokens += usage.input_tokens
        trial.output_tokens += usage.output_tokens
        trial.currency = self.recorder.candidate.provider.currency
        if trial.currency in usage.costs:
            trial.cost = (trial.cost or 0) + usage.costs[trial.currency]


def _build_observed_call(call_part: Call, call: StepCall) -> ObservedCall:
    if isinstance(call.pipeline_result, Outcome):
        arguments, status, result = call_part.arguments, call.status, call.pipeline_result.result
    else:
        arguments, status, result = (
            pipeline.format_arguments(call.pipeline_result, call_part.arguments),
            Status.READY,
            "",
        )
    return ObservedCall(name=call_part.name, arguments=arguments, status=status, result=result, source="")


def _truncate_call(call: ObservedCall) -> ObservedCall:
    return {
        **call,
        "name": _truncate_text(call["name"]),
        "arguments": _truncate_text(call["arguments"]),
        "result": _truncate_text(call["result"]),
    }


def _truncate_text(text: str) -> str:
    return to_storable(text if len(text) <= MAX_STORED_CHARACTERS else f"{text[:MAX_STORED_CHARACTERS]}…")
