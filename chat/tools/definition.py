"""The value types that the pipeline and the tool kinds share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from chat.core import strict_json
from chat.core.field_errors import FieldError
from chat.llm.parts import Json


@dataclass(frozen=True, slots=True)
class Definition:
    """One version of a tool, saved or not. `config["secret"]`, where present, names the one secret that it uses."""

    name: str
    description: str
    parameters: Json
    kind: str
    config: Json
    read_only: bool = False
    needs_approval: bool = True
    timeout_seconds: float | None = None
    version_id: int | None = None


class DefinitionError(Exception):
    """Each error's path starts with a field of `Definition`."""

    def __init__(self, errors: list[FieldError]) -> None:
        super().__init__(errors)
        self.errors = errors


@dataclass(frozen=True, slots=True)
class Credential:
    origin: str  # scheme://host:port, the only origin to which `value` may be sent
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class CallContext:
    caller: Caller
    key: str  # unique to the call, and its Idempotency-Key
    secrets: Mapping[str, Credential] = field(default_factory=dict)


class Status(StrEnum):
    READY = "ready"
    AWAITING_APPROVAL = "awaiting_approval"
    RUNNING = "running"
    OK = "ok"
    FAILED = "failed"
    TIMEOUT = "timeout"
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_JSON = "invalid_json"
    SCHEMA_MISMATCH = "schema_mismatch"
    DENIED = "denied"
    CANCELLED = "cancelled"
    OUTCOME_UNKNOWN = "outcome_unknown"


OPEN_STATUSES = (Status.READY, Status.AWAITING_APPROVAL, Status.RUNNING)
MODEL_ERROR_STATUSES = (Status.UNKNOWN_TOOL, Status.INVALID_JSON, Status.SCHEMA_MISMATCH)
TOOL_FAILURE_STATUSES = (Status.FAILED, Status.TIMEOUT, Status.OUTCOME_UNKNOWN)


@dataclass(frozen=True, slots=True)
class Outcome:
    """The final status and result of a call. No field contains a secret or a lone surrogate."""

    status: Status
    result: str  # exactly what the model reads
    request: str = ""  # what was sent, for reviewers
    response: str = ""  # what was received, before `select` is applied
    duration_ms: int | None = None
    bad_arguments: tuple[str, ...] = ()  # the names of the arguments that failed validation


@dataclass(frozen=True, slots=True)
class ValidatedCall:
    """A call that passed validation, with only the arguments that may be sent."""

    tool: Definition
    arguments: Json


ATTRIBUTE_LABELS = {"name": "username", "email": "email address"}


class UnverifiedCallerError(Exception):
    """A tool read `attribute` of a caller who has no verified value for it. The message is for the model."""

    def __init__(self, attribute: str) -> None:
        super().__init__(
            f"This tool needs the user's verified {ATTRIBUTE_LABELS[attribute]}, and the user has none. "
            "Do not call it again or ask for the value. Tell the user to ask an admin to verify their account."
        )
        self.details = strict_json.dumps({"unverified": attribute})


class VerifiedAttribute:
    """A dataclass field that raises `UnverifiedCallerError` on read if its value is empty."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, caller: Any, owner: type) -> str:
        if caller is None:
            return ""  # the field's default
        if not (value := vars(caller)[self._name]):
            raise UnverifiedCallerError(self._name)
        return value

    def __set__(self, caller: Any, value: str) -> None:
        vars(caller)[self._name] = value


@dataclass(frozen=True)
class Caller:
    """The check is on read, so a handler that uses only `id` works for every user."""

    id: int
    name: VerifiedAttribute = VerifiedAttribute()
    email: VerifiedAttribute = VerifiedAttribute()

    def __repr__(self) -> str:
        return f"Caller(id={self.id})"
