"""The interface through which the loop persists its state. The loop continues only after each write returns."""

from typing import Protocol

from chat.agent.context_window import Truncation
from chat.agent.plan import ModelReply, StepCall
from chat.llm.client import Attempt
from chat.llm.errors import ProviderError
from chat.llm.reply import OnDelta
from chat.tools.definition import CallContext, Outcome


class RunRecorder(Protocol):
    """Any method may raise to end the loop."""

    async def begin_attempt(self, attempt: Attempt, truncation: Truncation) -> OnDelta: ...

    async def fail_attempt(self, error: ProviderError) -> None: ...

    async def save_reply(self, model_reply: ModelReply, calls: list[StepCall], *, is_last: bool) -> None: ...

    async def start_call(self, call: StepCall) -> CallContext | Outcome:
        """Return the context in which to execute `call`, or an `Outcome` if it is rejected."""

    async def finish_call(self, call: StepCall) -> None: ...

    async def wait_for_decision(self) -> None:
        """Return when a call may have been approved or denied."""

    async def read_decisions(self, pending_calls: list[StepCall], *, suspend_if_undecided: bool) -> bool:
        """Update the calls that were approved or denied, and return whether there were any.

        If there were none and `suspend_if_undecided` is set, suspend the run.
        """
