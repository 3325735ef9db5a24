"""Python functions as tools. A deployment registers them in the modules that TOOLCHAT_HANDLERS lists."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from inspect import Parameter
from typing import Any, get_type_hints

from django.conf import settings
lazy from pydantic import ConfigDict, ValidationError, create_model

from chat.core.field_errors import format_path
from chat.llm.parts import Json
from chat.tools.call import ToolError
from chat.tools.definition import CallContext, Definition
from chat.tools.schema import traversal

__all__ = ["CallContext", "ToolError", "get_handlers", "list_definitions", "tool"]


_handlers: dict[str, Handler] = {}


@dataclass(frozen=True)
class Handler:
    name: str
    function: Callable[..., Any]
    read_only: bool

    def build_definition(self) -> Definition:
        schema = self._model.model_json_schema()
        for _, _, node in traversal.iter_subschemas(schema):
            node.pop("title", None)  # pydantic derives it from the name, so it only costs tokens
        description = inspect.getdoc(self.function) or ""
        config = {"handler": self.name}
        return Definition(self.name, description, schema, "python", config, self.read_only, not self.read_only)

    def compare_parameters(self, declared_names: Collection[str]) -> list[str]:
        """Return how the function's parameters differ from a tool's `declared_names`."""
        parameters = self._parameters
        missing_names = [
            name for name in parameters if name not in declared_names and parameters[name].default is Parameter.empty
        ]
        return [
            *(f"has no parameter {name!r}" for name in declared_names if name not in parameters),
            *(f"requires the parameter {name!r}, which the tool does not declare" for name in missing_names),
        ]

    def build_keyword_arguments(self, arguments: Json, context: CallContext) -> Json:
        """Return `arguments` converted to the function's annotated types, plus `context` where it is declared."""
        try:
            # Dropping an argument whose parameter was renamed would run the function with its default instead.
            converted = self._model.model_validate(arguments, extra="forbid")
        except ValidationError as error:
            messages = "; ".join(f"{format_path(detail['loc'])}: {detail['msg']}" for detail in error.errors())
            raise ToolError(f"The arguments are not valid. {messages}") from error
        values = {field.alias: getattr(converted, key) for key, field in self._model.model_fields.items()}
        return values | {name: context for name, hint in self._hints.items() if hint is CallContext}

    @cached_property
    def _hints(self) -> Json:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        """The parameters that the model supplies."""
        parameters = inspect.signature(self.function).parameters
        return {name: parameter for name, parameter in parameters.items() if self._hints.get(name) is not CallContext}

    @cached_property
    def _model(self) -> Any:
        # Fields get a prefix, so that a parameter may be called "json" or "schema".
        fields: Json = {
            f"argument_{name}": (
                self._hints.get(name, Any),
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for name, parameter in self._parameters.items()
        }
        config = ConfigDict(alias_generator=lambda key: key.removeprefix("argument_"))
        return create_model(self.name, __config__=config, **fields)


def tool[Function: Callable[..., Any]](
    *, name: str | None = None, read_only: bool = False
) -> Callable[[Function], Function]:
    """Register a sync or async function as a handler. Its docstring and type hints describe it to the model.

    A parameter annotated `CallContext` receives the caller and the call's key. Raise `ToolError` to return an error
    message to the model.
    """

    def register(function: Function) -> Function:
        handler_name = name or function.__name__
        parameters = inspect.signature(function).parameters.values()
        if any(
            parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) for parameter in parameters
        ):
            raise TypeError(f"Every parameter of the handler {handler_name!r} must be one that can be passed by name.")
        if existing := _handlers.get(handler_name):
            raise ValueError(
                f"A handler named {handler_name!r} is already registered by {existing.function.__module__}."
            )
        _handlers[handler_name] = Handler(handler_name, function, read_only)
        return function

    return register


def get_handlers() -> dict[str, Handler]:
    for module in ("chat.tools.builtin", *settings.TOOLCHAT_HANDLERS):
        import_module(module)
    return _handlers


def list_definitions() -> list[Definition]:
    """Return a tool definition for each registered handler."""
    return [handler.build_definition() for handler in get_handlers().values()]
