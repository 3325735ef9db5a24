"""Estimates how much text a model reads and writes, without its tokenizer. Sizes are in bytes of UTF-8 text."""

import json
from collections.abc import Iterable

from chat.llm.parts import Call, File, Part, ServerCall, Turn, UserTurn
from chat.llm.request import Request

BYTES_PER_TOKEN = 3.5
IMAGE_BYTES = 5000  # of text that would take as many tokens
PDF_BYTES_PER_TEXT_BYTE = 15
OMISSION_NOTE_BYTES = 150


def estimate_input_tokens(request: Request) -> int:
    return round((get_preamble_size(request) + sum(map(get_turn_size, request.turns))) / BYTES_PER_TOKEN)


def estimate_output_tokens(parts: Iterable[Part]) -> int:
    return round(_get_parts_size(parts) / BYTES_PER_TOKEN)


def get_preamble_size(request: Request) -> int:
    """Return the size of the system prompt and the tool declarations."""
    tools_size = sum(_count_bytes(tool.description) + len(json.dumps(tool.parameters)) for tool in request.tools)
    return _count_bytes(request.system) + tools_size


def get_turn_size(turn: Turn) -> int:
    if isinstance(turn, UserTurn):
        return _count_bytes(turn.text) + sum(map(get_file_size, turn.files))
    return _get_parts_size(turn.parts) + sum(_count_bytes(result.content) for result in turn.results)


def _get_parts_size(parts: Iterable[Part]) -> int:
    return sum(_count_bytes(part.arguments if isinstance(part, Call | ServerCall) else part.text) for part in parts)


def get_file_size(file: File) -> int:
    if file.omission_reason:
        return OMISSION_NOTE_BYTES
    if file.media_type.startswith("image/"):
        return IMAGE_BYTES
    return file.size // (PDF_BYTES_PER_TEXT_BYTE if file.media_type == "application/pdf" else 1)


def _count_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
