"""One execution of a tool, and the errors that can end it."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from chat.core.limits import limits
from chat.llm.parts import Json
from chat.tools import capacity
from chat.tools.definition import CallContext, Definition
from chat.tools.redaction import redact_credentials

LARGE_RESPONSE_BYTES = 2**18
INTERNAL_ERROR_MESSAGE = "The tool failed with an internal error. An admin can find the cause in the log."


class ToolError(Exception):
    """An error that the model and the user read. `details` is the remote system's error body.

    The text of its `__cause__` is recorded only for reviewers.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.details = details


class ToolInterruptedError(ToolError):
    """An error after which it is unknown whether the call took effect."""


@dataclass(slots=True)
class Call:
    """The state of one execution. The kind records its progress here, so that it survives an error or a timeout."""

    tool: Definition
    arguments: Json
    context: CallContext
    request: str = ""
    response: str = ""
    sent: bool = False  # from now on the call may have had an effect
    derived_secrets: list[str] = field(default_factory=list, repr=False)  # such as an access token
    confirmation: Json | None = None  # set on success; returned if reading the result then fails
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)  # released once the outcome is built
    _has_reserved_memory: bool = False

    @property
    def timeout_seconds(self) -> float:
        return self.tool.timeout_seconds or limits.tool_seconds

    def get_secret(self, origin: str | None) -> str | None:
        """Return the value of the tool's secret, if it has one. Raise `ToolError` unless it is bound to `origin`."""
        if not (name := self.tool.config.get("secret")):
            return None
        if (credential := self.context.secrets.get(name)) is None:
            raise ToolError(f"The secret {name!r} is not set. An admin must enter it.")
        if credential.origin != origin:
            raise ToolError(f"The secret {name!r} belongs to another address. An admin must enter it again.")
        return credential.value

    def redact_text(self, text: str) -> str:
        stored_secrets = (credential.value.strip() for credential in self.context.secrets.values())
        return redact_credentials(text, self.tool.config, [*stored_secrets, *self.derived_secrets])

    async def process_data[T](self, size: int, function: Callable[..., T], *args: Any) -> T:
        """Call the CPU-bound `function` on `size` bytes or characters without delaying other users."""
        return await capacity.process_data(self.context.caller.id, size, function, *args)

    async def reserve_memory(self, byte_count: int) -> None:
        """Wait until a response of `byte_count` bytes may be buffered. Large responses share a bounded pool."""
        if byte_count > LARGE_RESPONSE_BYTES and not self._has_reserved_memory:
            self._has_reserved_memory = True
            slot = capacity.reserve_slot(capacity.large_response_pool, self.context.caller.id)
            await self.resources.enter_async_context(slot)
