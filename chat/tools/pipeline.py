"""The steps that every tool call passes: `validate_call`, then `needs_approval`, then `execute_call`."""

import asyncio
import difflib
import logging
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from json import JSONDecodeError

from chat.core import strict_json
from chat.core.limits import limits
from chat.core.unicode import to_storable
from chat.llm.parts import Json
from chat.tools import results
from chat.tools.call import INTERNAL_ERROR_MESSAGE, Call, ToolError, ToolInterruptedError
from chat.tools.definition import CallContext, Definition, Outcome, Status, UnverifiedCallerError, ValidatedCall
from chat.tools.kinds import KINDS
from chat.tools.redaction import redact_credentials
from chat.tools.results import build_rejection
from chat.tools.schema.arguments import NO_SUCH_PARAMETER, ArgumentValidator

logger = logging.getLogger(__name__)

UNKNOWN_OUTCOME_MESSAGE = "It may or may not have taken effect. Do not repeat it: check first, or tell the user."
RESULT_UNAVAILABLE_MESSAGE = "The call succeeded. Do not repeat it. Only its result is unavailable."


async def execute_call(validated_call: ValidatedCall, context: CallContext) -> Outcome:
    """Run a call. Raise only if it is cancelled."""
    call = Call(validated_call.tool, validated_call.arguments, context)
    start_time = time.monotonic()
    result: str | Exception
    async with call.resources:
        try:
            async with asyncio.timeout(call.timeout_seconds):
                result = await KINDS[call.tool.kind].execute_call(call)
        except Exception as error:
            # A traceback refers to this frame, and the cycle would keep the response in memory.
            result = error.with_traceback(None) if isinstance(error, ToolError | TimeoutError) else error
        duration_ms = round((time.monotonic() - start_time) * 1000)
        size = len(call.request) + len(call.response) + (len(result) if isinstance(result, str) else 0)
        return await call.process_data(size, _build_outcome, call, result, duration_ms)


def _build_outcome(call: Call, result: str | Exception, duration_ms: int) -> Outcome:
    if isinstance(result, str):
        status, text = Status.OK, results.truncate_result(call.redact_text(result))
    else:
        status, text = _classify_error(call, result)
    request, response = (
        to_storable(results.truncate_text(call.redact_text(record), limits.response_bytes))
        for record in (call.request, call.response)
    )
    return Outcome(status, text, request=request, response=response, duration_ms=duration_ms)


def _classify_error(call: Call, error: Exception) -> tuple[Status, str]:
    """Classify a write as failed only if it was unsent or rejected, because the model may repeat a failed call."""
    if isinstance(error, UnverifiedCallerError):
        return Status.DENIED, results.format_error_result(str(error), error.details)
    status, details = Status.FAILED, ""
    if isinstance(error, ToolError):
        message, details = error.message, error.details
        if error.__cause__ and not call.response:  # a library's own text is only for reviewers
            call.response = "".join(traceback.format_exception_only(error.__cause__)).strip()
    elif isinstance(error, TimeoutError):
        status, message = Status.TIMEOUT, f"The tool did not answer within {call.timeout_seconds:g} seconds."
    else:
        logger.error(
            "Tool %s crashed.\n%s", call.tool.name, call.redact_text("".join(traceback.format_exception(error)))
        )
        message = INTERNAL_ERROR_MESSAGE
    if not call.tool.read_only:
        if call.confirmation is not None:
            result = call.confirmation | {"note": f"{RESULT_UNAVAILABLE_MESSAGE} {message}"}
            return Status.OK, results.truncate_result(call.redact_text(strict_json.dumps(result)))
        is_rejected = isinstance(error, ToolError) and not isinstance(error, ToolInterruptedError)
        if call.sent and not is_rejected:
            status, message = Status.OUTCOME_UNKNOWN, f"{message} {UNKNOWN_OUTCOME_MESSAGE}"
    return status, results.format_error_result(call.redact_text(message), call.redact_text(details))


__all__ = [
    "UNKNOWN_OUTCOME_MESSAGE",
    "build_rejection",
    "execute_call",
    "format_arguments",
    "get_destination",
    "needs_approval",
    "restore_call",
    "validate_call",
]

CANCELLED_OUTCOME = build_rejection(Status.CANCELLED, "The answer was stopped before this call gave a result.")
INTERRUPTED_OUTCOME = build_rejection(
    Status.OUTCOME_UNKNOWN, f"The call was sent and then interrupted. {UNKNOWN_OUTCOME_MESSAGE}"
)
MAX_ARGUMENT_DEPTH = 64
MAX_NAMES_LISTED = 20
# Otherwise a model drops a rejected argument such as `dry_run` and repeats the write, which then takes effect.
UNSUPPORTED_PARAMETER_MESSAGE = (
    "This tool changes data. If no declared parameter has the same meaning, do not call it again: tell the user."
)
TRUNCATED_ARGUMENTS_MESSAGE = (
    "The arguments are not valid JSON: they were cut off, probably by the token limit. Send shorter ones."
)


def validate_call(
    name: str, arguments: str, available_tools: Mapping[str, Definition], *, is_truncated: bool = False
) -> ValidatedCall | Outcome:
    """Validate a call without any I/O. `is_truncated` is true if the model's reply reached the token limit."""
    if name not in available_tools:
        return build_rejection(Status.UNKNOWN_TOOL, _format_unknown_tool(name, available_tools))
    try:
        # A tool without parameters is often called with no text at all.
        parsed_arguments = _parse_arguments(arguments if arguments.strip() or is_truncated else "{}")
    except ValueError as error:
        if is_truncated or _is_truncated_json(error):
            return build_rejection(Status.INVALID_JSON, TRUNCATED_ARGUMENTS_MESSAGE)
        return build_rejection(Status.INVALID_JSON, f"The arguments must be one valid JSON object, but: {error}.")
    return _validate_arguments(available_tools[name], parsed_arguments)


def restore_call(tool: Definition, stored_arguments: str) -> ValidatedCall | Outcome:
    """Rebuild a call that passed `validate_call` from the result of `format_arguments`.

    `stored_arguments` lacks what the tool's config overrides, even if the schema requires it.
    """
    return _validate_arguments(tool, strict_json.parse_object(stored_arguments) or {}, is_stored=True)


def format_arguments(validated_call: ValidatedCall, raw_arguments: str) -> str:
    """Return the JSON text of the arguments that are sent: `raw_arguments`, unless validation changed them."""
    sent_json = strict_json.dumps(validated_call.arguments)
    return raw_arguments if strict_json.dumps(strict_json.parse_object(raw_arguments) or {}) == sent_json else sent_json


def needs_approval(validated_call: ValidatedCall, get_user_messages: Callable[[], Iterable[str]]) -> bool:
    """`get_user_messages` returns the messages that the user typed. It is called only if the kind needs them."""
    return validated_call.tool.needs_approval or KINDS[validated_call.tool.kind].needs_approval(
        validated_call, get_user_messages
    )


def get_destination(validated_call: ValidatedCall) -> str:
    """Return what the call will contact, with credentials redacted, to show to the approver."""
    return redact_credentials(
        KINDS[validated_call.tool.kind].get_destination(validated_call), validated_call.tool.config
    )


def _format_unknown_tool(name: str, available_tools: Mapping[str, Definition]) -> str:
    name = name[:100]
    closest_names = difflib.get_close_matches(name, available_tools, n=MAX_NAMES_LISTED, cutoff=0)
    return f"There is no tool named {name!r}. Available tools: {', '.join(closest_names) or 'none'}."


def _parse_arguments(arguments: str) -> Json:
    if len(arguments) > limits.response_bytes:
        raise ValueError("they are too long")
    parsed_arguments = strict_json.loads(arguments, lossless=True)
    if not isinstance(parsed_arguments, dict):
        raise ValueError('they are not an object such as {"name": "value"}')
    if strict_json.is_deeper_than(parsed_arguments, MAX_ARGUMENT_DEPTH):
        raise ValueError(f"they are nested more than {MAX_ARGUMENT_DEPTH} levels deep")
    if strict_json.get_size_bytes(parsed_arguments) is None:
        raise ValueError("a string holds half of a surrogate pair")
    return parsed_arguments


def _is_truncated_json(error: ValueError) -> bool:
    """Detect truncation from the parse error, because some providers do not report reaching the token limit."""
    return isinstance(error, JSONDecodeError) and (error.pos == len(error.doc) or error.msg.startswith("Unterminated"))


def _validate_arguments(tool: Definition, arguments: Json, *, is_stored: bool = False) -> ValidatedCall | Outcome:
    validator, kind = _get_validator(strict_json.dumps(tool.parameters)), KINDS[tool.kind]
    try:
        arguments, mismatches = validator.prepare_arguments(arguments, declared_only=not kind.forwards_undeclared)
        if is_stored:
            mismatches = [mismatch for mismatch in mismatches if NO_SUCH_PARAMETER in mismatch.message]
        if mismatches:
            message = "The arguments do not match the schema. " + "; ".join(mismatch.message for mismatch in mismatches)
            if not tool.read_only and any(NO_SUCH_PARAMETER in mismatch.message for mismatch in mismatches):
                message += f". {UNSUPPORTED_PARAMETER_MESSAGE}"
            names = dict.fromkeys(to_storable(name[:100]) for mismatch in mismatches for name in mismatch.arguments)
            return replace(build_rejection(Status.SCHEMA_MISMATCH, message), bad_arguments=tuple(names))
        validated_call = ValidatedCall(tool, kind.drop_overridden_arguments(tool, arguments))
        kind.validate_arguments(validated_call)
    except TimeoutError, RecursionError, OverflowError:
        return build_rejection(
            Status.SCHEMA_MISMATCH, "The arguments took too much work to check. Send simpler values."
        )
    except ToolError as error:
        return build_rejection(Status.SCHEMA_MISMATCH, error.message)
    return validated_call


@lru_cache(maxsize=512)
def _get_validator(schema: str) -> ArgumentValidator:
    """The cache key is the schema's JSON text, so it covers unsaved edits and is never stale."""
    return ArgumentValidator(strict_json.loads(schema))
