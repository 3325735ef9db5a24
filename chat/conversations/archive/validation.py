"""Validates the parts of an untrusted export, so that every provider accepts the history that it describes."""

from datetime import UTC, datetime
from typing import Any

from jsonschema import Draft202012Validator

from chat.conversations.archive import format
from chat.core.limits import Limits
from chat.core.strict_json import to_json
from chat.llm.parts import Json, Text
from chat.storage.errors import InvalidFileError

MAX_PARTS_PER_MESSAGE = 50_000  # citations included
JSON_OVERHEAD_CHARACTERS = 2_000_000  # keys and escapes


def validate_message(message: Any, index: int, limits: Limits) -> None:
    """Validate `messages[index]`, and normalize its `attachments` and `created_at`."""
    json_path = f"messages[{index}]"
    validate_schema(message, format.MESSAGE_SCHEMA, json_path)
    is_question = message["role"] == "user"
    parent = message["parent"]
    require_valid(is_index(parent, index) or (is_question and parent is None), f"{json_path}.parent")
    require_at_most(MAX_PARTS_PER_MESSAGE, count_parts(message), f"{json_path}.parts")
    kinds = [Text.kind] if is_question else list(format.PART_SCHEMAS)
    for part_index, part in enumerate(message["parts"]):
        require_valid(isinstance(part, dict) and part.get("kind") in kinds, f"{json_path}.parts[{part_index}].kind")
        validate_schema(part, format.PART_SCHEMAS[part["kind"]], f"{json_path}.parts[{part_index}]")
    max_characters = limits.message_characters if is_question else limits.reply_characters
    require_at_most(max_characters, count_text_characters(message), f"{json_path}.parts")
    # Reasoning, arguments, results and citations are loaded whenever the text is.
    result_characters = limits.calls_per_step * limits.result_characters
    max_json_characters = limits.reply_characters + result_characters + JSON_OVERHEAD_CHARACTERS
    require_at_most(max_json_characters, len(to_json(message["parts"])), f"{json_path}.parts")
    file_indexes = message.setdefault("attachments", [])
    require_at_most(limits.attachments_per_message if is_question else 0, len(file_indexes), f"{json_path}.attachments")
    are_integers = all(type(file_index) is int for file_index in file_indexes)
    require_valid(are_integers and len(set(file_indexes)) == len(file_indexes), f"{json_path}.attachments")
    message["created_at"] = _parse_timestamp(message.get("created_at"), f"{json_path}.created_at").isoformat()


def count_text_characters(message: Json) -> int:
    return sum(len(part["text"]) for part in message["parts"] if part["kind"] == Text.kind)


def count_parts(message: Json) -> int:
    citation_lists = (part.get("citations") for part in message["parts"] if isinstance(part, dict))
    return len(message["parts"]) + sum(len(citations) for citations in citation_lists if isinstance(citations, list))


def is_index(value: Any, length: int) -> bool:
    return type(value) is int and 0 <= value < length


def validate_schema(value: Any, schema: Json, json_path: str) -> None:
    for error in Draft202012Validator(schema).iter_errors(value):
        required: Any = error.validator_value if error.validator == "required" else []
        instance: Any = error.instance
        missing = [name for name in required if name not in instance]
        raise build_field_error(".".join([json_path + error.json_path.removeprefix("$"), *missing[:1]]).lstrip("."))


def require_valid(is_valid: bool, json_path: str) -> None:
    if not is_valid:
        raise build_field_error(json_path)


def require_at_most(limit: int, size: int, json_path: str) -> None:
    if size > limit:
        raise InvalidFileError("limit_exceeded", {"place": json_path, "limit": limit})


def build_field_error(json_path: str) -> InvalidFileError:
    return InvalidFileError("invalid_field", {"place": json_path})


def _parse_timestamp(text: str | None, json_path: str) -> datetime:
    now = datetime.now(UTC)
    try:
        timestamp = min(datetime.fromisoformat(text).astimezone(UTC), now) if text else now
    except ValueError, OverflowError:
        raise build_field_error(json_path) from None
    require_valid(timestamp.year >= 1970, json_path)  # the earliest dates overflow in some time zones
    return timestamp
