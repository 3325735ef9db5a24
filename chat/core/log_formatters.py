"""Log lines: JSON for collectors, text for a terminal."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from django.db import InterfaceError, OperationalError

# Documented, so it does not follow the name of a module.
RUN_LOGGER_NAME = "chat.monitoring.runs"

# Other keys of `extra` are dropped, since libraries put whole requests there.
LOGGED_FIELDS = (
    *("run", "conversation", "user", "model_call", "tool_call", "provider", "model", "tool", "status", "failure"),
    *("duration_ms", "first_text_ms", "input_tokens", "output_tokens"),
)
# The messages of these errors describe the system. Those of other exceptions may contain conversation content.
SAFE_TO_LOG_ERRORS = (OSError, OperationalError, InterfaceError, ImportError)


def get_extra_fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name in LOGGED_FIELDS if (value := getattr(record, name, None)) not in (None, "")}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **get_extra_fields(record),
        }
        if record.exc_info and record.exc_info[1]:
            line["exceptions"] = [_serialize_exception(error) for error in _get_exception_chain(record.exc_info[1])]
        return json.dumps(line, default=str)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={value}" for name, value in get_extra_fields(record).items())
        return " ".join([self.formatTime(record, "%H:%M:%S"), record.levelname, record.message, *fields])


def _get_exception_chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error and error not in chain:
        chain.append(error)
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
    return chain


def _serialize_exception(error: BaseException) -> dict[str, Any]:
    stack = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    detail = {"detail": str(error)} if isinstance(error, SAFE_TO_LOG_ERRORS) else {}
    return {"type": type(error).__name__, **detail, "stack": stack}
