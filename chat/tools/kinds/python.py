"""A tool that calls a registered Python function."""

import asyncio
import inspect
import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any, TypedDict

from django.db import close_old_connections
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
lazy from pydantic_core import to_json

from chat.core import strict_json
from chat.core.field_errors import FieldError
from chat.core.unicode import decode_text
from chat.llm.parts import Json
from chat.tools import capacity, handlers
from chat.tools.call import INTERNAL_ERROR_MESSAGE, Call, ToolError, ToolInterruptedError
from chat.tools.definition import UnverifiedCallerError, ValidatedCall
from chat.tools.kinds.base import Kind
from chat.tools.results import BINARY_OMITTED_MESSAGE

logger = logging.getLogger(__name__)


class PythonConfig(TypedDict):
    handler: str  # the name under which it is registered


class PythonKind(Kind):
    label = gettext_lazy("Python handler")
    config_type = PythonConfig

    def validate_config(self, config: PythonConfig) -> Iterator[FieldError]:
        if config["handler"] not in (names := handlers.get_handlers()):
            yield FieldError(("handler",), _("Must be one of: %(choices)s.") % {"choices": ", ".join(names)})

    def validate_parameters(self, config: PythonConfig, declared_parameters: Json) -> Iterator[FieldError]:
        for name in handlers.get_handlers()[config["handler"]].build_definition().parameters.get("required", ()):
            if name not in declared_parameters:
                yield FieldError(("handler",), _("It needs a parameter named %(name)s.") % {"name": name})

    def is_read_only(self, config: PythonConfig) -> bool:
        return handlers.get_handlers()[config["handler"]].read_only

    def get_destination(self, validated_call: ValidatedCall) -> str:
        return f"{validated_call.tool.config['handler']}()"

    async def execute_call(self, call: Call) -> str:
        name = call.tool.config["handler"]
        if (handler := handlers.get_handlers().get(name)) is None:
            raise ToolError(f"The handler {name!r} is no longer installed on this server.")
        keyword_arguments = handler.build_keyword_arguments(call.arguments, call.context)
        call.request = f"{name}({strict_json.dumps(call.arguments)})"
        try:
            value = await _invoke_handler(call, handler.function, keyword_arguments)
        except ToolError, UnverifiedCallerError:
            raise
        except (Exception, SystemExit) as error:
            # An exception's text can contain sensitive data, so only reviewers see it.
            call.response = traceback.format_exc()
            logger.exception("The handler %s raised an exception.", name)
            raise ToolInterruptedError(INTERNAL_ERROR_MESSAGE) from error
        call.confirmation = {}
        # The size of a value is unknown until it is serialized.
        call.response = value if isinstance(value, str) else await call.process_data(sys.maxsize, _format_value, value)
        return call.response


def _format_value(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        text = decode_text(bytes(value))
        note = f"The result is binary ({len(value):,} bytes). {BINARY_OMITTED_MESSAGE}"
        return strict_json.dumps({"note": note}) if text is None else text
    compact_json = to_json(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings")
    return strict_json.dumps(strict_json.load_trusted(compact_json.decode()))


async def _invoke_handler(call: Call, function: Callable[..., Any], keyword_arguments: Json) -> Any:
    if inspect.iscoroutinefunction(function):
        call.sent = True
        return await function(**keyword_arguments)
    future = capacity.handler_pool.submit(call.context.caller.id, _run_sync_handler, function, keyword_arguments)
    try:
        return await asyncio.wrap_future(future)
    finally:
        call.sent = not future.cancel()  # only a job that never started can be cancelled


def _run_sync_handler(function: Callable[..., Any], keyword_arguments: Json) -> Any:
    try:
        return function(**keyword_arguments)
    finally:
        close_old_connections()
