"""Reads a large JSON object one member or array element at a time.

ijson is no substitute: its C backend corrupts lone surrogates, and its Python backend buffers consecutive long strings.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from chat.storage.errors import InvalidFileError

CHUNK_CHARACTERS = 2**20
LOOKAHEAD_CHARACTERS = 64  # longer than any literal, escape or usual number that the buffer's end may split

_NON_WHITESPACE = re.compile(r"[^ \t\r\n]")
_decoder = json.JSONDecoder()


class JsonStream:
    """Raises InvalidFileError for a syntax error, or for a value that is longer than `max_value_characters`."""

    def __init__(self, source: IO[bytes], max_value_characters: int) -> None:
        encoding = json.detect_encoding(source.read(4))
        source.seek(0)
        self._source = io.TextIOWrapper(source, encoding, newline="")
        self._max_value_characters = max_value_characters
        self._buffer = ""
        self._index = 0
        self._line = self._column = 1  # of the buffer's first character

    def peek_character(self) -> str:
        """Skip whitespace and return the next character, or an empty string at the end."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._index)):
            self._index = len(self._buffer)
            if not self._fill_buffer():
                return ""
        self._index = match.start()
        return match[0]

    def read_value(self) -> Any:
        self.peek_character()
        while True:
            try:
                value, end = _decoder.raw_decode(self._buffer, self._index)
            except json.JSONDecodeError as error:
                may_be_split = error.msg.startswith("Unterminated string") or self._is_near_end(error.pos)
                if not (may_be_split and self._fill_buffer()):
                    raise self._build_syntax_error(error.pos) from None
            except ValueError, RecursionError:  # too many digits, or too much nesting
                raise self._build_syntax_error(self._index) from None
            else:
                if not (self._is_near_end(end) and self._fill_buffer()):
                    self._index = end
                    return value

    def iterate_keys(self) -> Iterator[str]:
        """Yield the keys of the next object. The caller consumes each key's value."""
        for _ in self._iterate_container("{", "}"):
            if self.peek_character() != '"':
                raise self._build_syntax_error(self._index)
            key = self.read_value()
            self._consume_character(":")
            yield key

    def iterate_array(self) -> Iterator[Any]:
        for _ in self._iterate_container("[", "]"):
            yield self.read_value()

    def require_end(self) -> None:
        self._consume_character("")

    def _iterate_container(self, opener: str, closer: str) -> Iterator[None]:
        self._consume_character(opener)
        if self.peek_character() != closer:
            yield
            while self.peek_character() == ",":
                self._index += 1
                yield
        self._consume_character(closer)

    def _consume_character(self, expected: str) -> None:
        if self.peek_character() != expected:
            raise self._build_syntax_error(self._index)
        self._index += len(expected)

    def _is_near_end(self, index: int) -> bool:
        return len(self._buffer) - index < LOOKAHEAD_CHARACTERS

    def _fill_buffer(self) -> bool:
        """Discard what was consumed and read more. Return False, with the buffer unchanged, at the end of the input."""
        pending_count = len(self._buffer) - self._index
        available_count = self._max_value_characters + LOOKAHEAD_CHARACTERS - pending_count
        if available_count <= 0:
            line, _ = self._get_position(self._index)
            raise InvalidFileError("value_too_large", {"line": line, "limit": self._max_value_characters})
        # Doubling keeps the repeated parsing of a long value linear.
        if not (chunk := self._source.read(min(max(CHUNK_CHARACTERS, pending_count), available_count))):
            return False
        self._line, self._column = self._get_position(self._index)
        self._buffer, self._index = self._buffer[self._index :] + chunk, 0
        return True

    def _get_position(self, index: int) -> tuple[int, int]:
        if newline_count := self._buffer.count("\n", 0, index):
            return self._line + newline_count, index - self._buffer.rindex("\n", 0, index)
        return self._line, self._column + index

    def _build_syntax_error(self, index: int) -> InvalidFileError:
        line, column = self._get_position(index)
        return InvalidFileError("invalid_json", {"line": line, "column": column})
