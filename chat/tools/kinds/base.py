"""The interface between the pipeline and a tool kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from chat.core.field_errors import FieldError
from chat.llm.parts import Json
from chat.tools.call import Call
from chat.tools.definition import Definition, ValidatedCall


class Kind(ABC):
    """Every method except `normalize_config` receives a config that matches `config_type`."""

    label: ClassVar[Any]
    config_type: ClassVar[Any]
    forwards_undeclared: ClassVar[bool] = False  # whether arguments allowed by `additionalProperties` can be sent

    def normalize_config(self, config: Json) -> Json:
        """Correct unambiguous input, such as a lowercase HTTP method, before validation."""
        return config

    @abstractmethod
    def validate_config(self, config: Any) -> Iterable[FieldError]:
        """Yield the errors in `config`, with paths relative to it."""

    def validate_parameters(self, config: Any, declared_parameters: Json) -> Iterable[FieldError]:
        """Yield the inconsistencies between a valid `config` and `declared_parameters`."""
        return ()

    def is_read_only(self, config: Any) -> bool:
        """Return the default value of `Definition.read_only`."""
        return False

    def get_secret_origin(self, config: Any) -> str | None:
        return None

    def drop_overridden_arguments(self, tool: Definition, arguments: Json) -> Json:
        """Return `arguments` without those that a value from the config replaces."""
        return arguments

    def validate_arguments(self, validated_call: ValidatedCall) -> None:
        """Raise `ToolError` for arguments that match the schema but cannot be sent."""
        return

    def needs_approval(self, validated_call: ValidatedCall, get_user_messages: Callable[[], Iterable[str]]) -> bool:
        """Return whether this call needs approval even if `Definition.needs_approval` is false."""
        return False

    @abstractmethod
    def get_destination(self, validated_call: ValidatedCall) -> str: ...

    @abstractmethod
    async def execute_call(self, call: Call) -> str:
        """Return the result for the model, which the pipeline redacts and truncates, or raise `ToolError`."""
