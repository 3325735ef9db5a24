"""Requests a reply, executes its tool calls, and repeats until a reply has no calls."""

from dataclasses import replace

from chat.agent.plan import Notice, Plan, Progress, Step
from chat.agent.retry_policy import FallbackClient
from chat.agent.run_recorder import RunRecorder
from chat.agent.tool_calls import classify_calls, execute_calls
from chat.llm.parts import ModelTurn, Turn, UserTurn, join_text_parts
from chat.llm.reply import Stop
from chat.llm.request import ToolChoice


async def run_loop(plan: Plan, progress: Progress, recorder: RunRecorder) -> None:
    """Return when the run is complete or suspended for approval. Raise ProviderError if every model fails."""
    client = FallbackClient(plan.models, recorder, progress.truncation, progress.origin)
    turns, step, reply_count = list(progress.turns), progress.open_step, progress.reply_count
    while True:
        if step:
            if not await execute_calls(step.calls, recorder, parallel=plan.request.parallel_tool_calls):
                return
            turns.append(replace(step.turn, results=tuple(call.result for call in step.calls)))

        is_at_step_limit = reply_count >= plan.max_steps
        tool_choice = "none" if is_at_step_limit else _get_tool_choice(plan, turns)
        model_reply = await client.request_reply(replace(plan.request, turns=turns, tool_choice=tool_choice))
        reply = model_reply.reply
        reply_count += 1
        if is_at_step_limit:
            model_reply.notices.append(Notice.STEP_LIMIT)

        calls = classify_calls(reply, plan.tools, turns, allow_calls=tool_choice != "none")
        # Providers mislabel the stop reason, so any call starts another step regardless of it.
        is_last = is_at_step_limit or not (calls or reply.stop is Stop.PAUSE)
        if is_last and reply.stop is Stop.END and not join_text_parts(reply.parts).strip():
            model_reply.notices.append(Notice.NO_ANSWER)
        await recorder.save_reply(model_reply, calls, is_last=is_last)
        if is_last:
            return
        step = Step(ModelTurn(reply.parts, native=reply.native), calls)


def _get_tool_choice(plan: Plan, turns: list[Turn]) -> ToolChoice:
    """Force a tool only in the first reply to a question; otherwise the model could never return a final reply."""
    tool_choice = plan.request.tool_choice
    return tool_choice if isinstance(turns[-1], UserTurn) or tool_choice == "none" else "auto"
