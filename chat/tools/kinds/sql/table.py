"""The result of an SQL query, within the size that a model receives."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from chat.core.exact_json import format_exact_json
from chat.core.limits import limits
from chat.tools.results import truncate_text


class Table:
    """Collects rows up to `max_rows` and `limits.result_characters`, so that its JSON is never truncated."""

    def __init__(self, max_rows: int) -> None:
        self.max_rows = max_rows
        self.columns: list[str] = []
        self.rows: list[list[Any]] = []
        self.is_truncated = False
        self._remaining_characters = 0

    @property
    def max_cell_characters(self) -> int:
        return min(limits.result_characters, limits.response_bytes // (len(self.columns) or 1))

    def set_columns(self, columns: list[str]) -> None:
        self.columns = columns
        self._remaining_characters = limits.result_characters - len(self.to_json())

    def add_row(self, row: Sequence[Any]) -> bool:
        """Return False once the table is full. Long cells are truncated if the first row does not fit otherwise."""
        cells = [_convert_cell(value) for value in row]
        max_length = self.max_cell_characters
        truncated_cells = _truncate_cells(cells, max_length)
        while (
            size := len(format_exact_json(truncated_cells)) + len(", ")
        ) > self._remaining_characters and not self.rows:
            if (max_length := max_length * 3 // 4) == 0:
                break
            truncated_cells = _truncate_cells(cells, max_length)
        has_capacity = len(self.rows) < self.max_rows and size <= self._remaining_characters
        if has_capacity:
            self.rows.append(truncated_cells)
            self._remaining_characters -= size
        self.is_truncated |= not has_capacity or truncated_cells != cells
        return has_capacity

    def to_json(self) -> str:
        return format_exact_json({"columns": self.columns, "rows": self.rows, "truncated": self.is_truncated})


def _convert_cell(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"[{len(value)} bytes]"
    return str(Decimal(value)) if isinstance(value, float) and not math.isfinite(value) else value


def _truncate_cells(cells: list[Any], max_length: int) -> list[Any]:
    texts = (format_exact_json(cell) if isinstance(cell, dict | list) else cell for cell in cells)
    return [
        truncate_text(text, max_length) if isinstance(text, str) and len(text) > max_length else cell
        for cell, text in zip(cells, texts, strict=True)
    ]
