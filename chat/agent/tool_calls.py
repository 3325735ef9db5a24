"""Validates and executes the tool calls of a reply through the pipeline."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import cast

from chat.agent.plan import StepCall
from chat.agent.run_recorder import RunRecorder
from chat.core.limits import limits
from chat.llm.parts import Call, Turn, UserTurn
from chat.llm.reply import Reply, Stop
from chat.tools import pipeline
from chat.tools.definition import OPEN_STATUSES, Definition, Outcome, Status, ValidatedCall


def classify_calls(
    reply: Reply, tools: Mapping[str, Definition], turns: Sequence[Turn], *, allow_calls: bool
) -> list[StepCall]:
    """Classify each call of `reply` as rejected, ready or awaiting approval. This performs no I/O."""

    def validate_call(call_number: int, call: Call) -> ValidatedCall | Outcome:
        if not allow_calls:
            return pipeline.build_rejection(Status.DENIED, "No tool may be called now. Answer with what you have.")
        if call_number > limits.calls_per_step:
            return pipeline.build_rejection(Status.DENIED, f"At most {limits.calls_per_step} calls run in one step.")
        cut_off = reply.stop is Stop.LENGTH and call_number == len(calls)
        return pipeline.validate_call(call.name, call.arguments, tools, is_truncated=cut_off)

    def list_typed_texts() -> list[str]:
        return [turn.text for turn in turns if isinstance(turn, UserTurn) and turn.typed]

    calls = [part for part in reply.parts if isinstance(part, Call)]
    step_calls = []
    for call_number, call in enumerate(calls, 1):
        match validate_call(call_number, call):
            case Outcome() as outcome:
                step_calls.append(StepCall(outcome.status, outcome, tools.get(call.name)))
            case ValidatedCall() as validated_call:
                needs_approval = pipeline.needs_approval(validated_call, list_typed_texts)
                status = Status.AWAITING_APPROVAL if needs_approval else Status.READY
                step_calls.append(StepCall(status, validated_call, validated_call.tool))
    return step_calls


async def execute_calls(calls: list[StepCall], recorder: RunRecorder, *, parallel: bool) -> bool:
    """Execute the ready calls. Return True when all have an outcome, or False if the run was suspended."""
    running_tasks: set[asyncio.Task[None]] = set()
    try:
        while running_tasks or any(call.status in OPEN_STATUSES for call in calls):
            open_calls = [call for call in calls if call.status in OPEN_STATUSES]
            for call in open_calls if parallel else [] if running_tasks else open_calls[:1]:
                if call.status is Status.READY:
                    call.status = Status.RUNNING
                    running_tasks.add(asyncio.create_task(_execute_call(call, recorder)))
            pending_calls = [call for call in calls if call.status is Status.AWAITING_APPROVAL]
            if running_tasks:
                await _wait_for_change(running_tasks, pending_calls, recorder)
            elif not await recorder.read_decisions(pending_calls, suspend_if_undecided=True):
                return False
        return True
    except Exception:
        # Let the other calls finish before propagating the exception, so that their outcomes are recorded.
        await asyncio.gather(*running_tasks, return_exceptions=True)
        raise
    finally:
        for task in running_tasks:
            task.cancel()
        await asyncio.gather(*running_tasks, return_exceptions=True)


async def _wait_for_change(
    running_tasks: set[asyncio.Task[None]], pending_calls: list[StepCall], recorder: RunRecorder
) -> None:
    """Wait until a running call ends or a pending call is approved or denied."""
    decision_tasks = [asyncio.create_task(recorder.wait_for_decision())] if pending_calls else []
    try:
        done_tasks, _ = await asyncio.wait([*running_tasks, *decision_tasks], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for decision_task in decision_tasks:
            decision_task.cancel()
    for task in done_tasks & running_tasks:
        running_tasks.remove(task)
        task.result()
    if done_tasks.intersection(decision_tasks):
        await recorder.read_decisions(pending_calls, suspend_if_undecided=False)


async def _execute_call(call: StepCall, recorder: RunRecorder) -> None:
    if isinstance(call.pipeline_result, Outcome):
        call.set_outcome(call.pipeline_result)
    elif isinstance(context := await recorder.start_call(call), Outcome):
        call.set_outcome(context)
    else:
        call.set_outcome(await pipeline.execute_call(call.pipeline_result, context))
    await recorder.finish_call(call)
    # Release the stored request and response records, which can take megabytes each until the step ends.
    call.set_outcome(Outcome(call.status, cast(Outcome, call.pipeline_result).result))
