"""CSV with a row for each message, on every branch, and for each tool call."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from chat.core.unicode import to_storable
from chat.llm.parts import join_reasoning_parts, join_text_parts, load_parts
from tooladmin.logs.export.records import ConversationRecord, get_rating
from tooladmin.logs.transcript import is_imported_message

COLUMNS = (
    *("conversation", "title", "user", "assistant", "flagged", "message", "parent", "current_branch", "time", "role"),
    *("model", "text", "reasoning", "attachments", "tool", "arguments", "status", "result", "duration_ms"),
    *("input_tokens", "output_tokens", "cost", "currency", "feedback", "feedback_comment", "notes", "imported"),
    "part",
)
# Excel moves the overflow of a cell into new rows, where it could start a formula.
MAX_CELL_LENGTH = 32_000  # in UTF-16 units
REPEATED_COLUMNS = ("conversation", "message", "role", "tool")  # repeated in continuation rows
FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
# If the locale's separator is ";", a cell is split at each of these. A plain list item does not match.
INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[ "]*(?:[=@＝＠]|[-+＋－][^;\t\r\n]*[(|]))')


def encode_chunks(batches: Iterable[list[ConversationRecord]]) -> Iterator[bytes]:
    yield _format_csv([COLUMNS]).encode("utf-8-sig")  # without a BOM, Excel assumes a legacy encoding
    for batch in batches:
        rows = (row for record in batch for row in _build_rows(record))
        yield _format_csv(part for row in rows for part in _split_row(row)).encode()


def split_into_cells(value: Any) -> list[Any]:
    """Return `value` as cells that a spreadsheet shows as text: one, or more if it exceeds `MAX_CELL_LENGTH`."""
    if not value or not isinstance(value, str):
        return [value]
    text, cells, offset = INNER_FORMULA.sub("'", to_storable(value)), [], 0
    while chunk := text[offset : offset + MAX_CELL_LENGTH]:
        if len(chunk) > MAX_CELL_LENGTH // 2:
            chunk = chunk.encode("utf-16-le")[: 2 * MAX_CELL_LENGTH].decode("utf-16-le", "ignore")
        cells.append(f"'{chunk}" if FORMULA.match(chunk) else chunk)
        offset += len(chunk)
    return cells or [""]


def _split_row(row: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    """Yield `row`, then a row for each extra cell of its longest value. Numbers appear once, so sums are correct."""
    columns = {column: split_into_cells(row.get(column)) for column in COLUMNS}
    part_count = max(map(len, columns.values()))
    for column in REPEATED_COLUMNS:
        columns[column] *= part_count
    columns["part"] = list(range(1, part_count + 1))
    yield from zip_longest(*columns.values())


def _format_csv(rows: Iterable[Iterable[Any]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(rows)
    return buffer.getvalue()


def _build_rows(record: ConversationRecord) -> Iterator[dict[str, Any]]:
    conversation = record.conversation
    current_branch_ids = {message.id for message in record.get_branch(conversation.leaf_id)}
    conversation_notes = record.notes[None]
    for message in record.messages.values():
        common_columns = {
            "conversation": conversation.id,
            "title": conversation.title,
            "user": conversation.user__username,
            "assistant": record.get_assistant_name(message.id),
            "flagged": int(conversation.flag__id is not None),
            "message": message.id,
            "parent": message.parent_id,
            "current_branch": int(message.id in current_branch_ids),
            "time": message.created_at.isoformat(timespec="seconds"),
            "model": message.model,
            "imported": int(is_imported_message(message)),
        }
        multiline_columns = {
            "attachments": record.files[message.id],
            "notes": conversation_notes + record.notes[message.id],
        }
        yield (
            common_columns
            | _build_message_columns(message)
            | {column: "\n".join(lines) for column, lines in multiline_columns.items()}
        )
        yield from (common_columns | _build_call_columns(call) for call in record.calls[message.id])
        conversation_notes = []


def _build_message_columns(message: Any) -> dict[str, Any]:
    parts, cost = load_parts(message.parts), message.model_call__cost
    return {
        "role": message.role,
        "text": join_text_parts(parts),
        "reasoning": join_reasoning_parts(parts),
        "status": message.ending,
        "duration_ms": message.model_call__duration_ms,
        "input_tokens": message.model_call__input_tokens,
        "output_tokens": message.model_call__output_tokens,
        "cost": None if cost is None else f"{cost.normalize():f}",
        "currency": message.model_call__currency,
        "feedback": get_rating(message),
        "feedback_comment": message.feedback__comment,
    }


def _build_call_columns(call: Any) -> dict[str, Any]:
    outcome = {"status": call.status, "result": call.result, "duration_ms": call.duration_ms}
    return {"role": "tool", "tool": call.name, "arguments": call.arguments, **outcome}
