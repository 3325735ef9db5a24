"""Binds a query's named parameters for PostgreSQL, and casts those whose type the server cannot infer."""

import re
from typing import Any

import psycopg
from psycopg import errors
from psycopg.types.json import Jsonb
from psycopg.types.numeric import Int4

from chat.llm.parts import Json
from chat.tools.kinds.sql.query import TOKEN

TYPE_ERRORS = (
    errors.IndeterminateDatatype,
    errors.AmbiguousParameter,
    errors.AmbiguousFunction,
    errors.DatatypeMismatch,
)
NULL_TEST = re.compile(r"\s+IS\s+(NOT\s+)?NULL", re.IGNORECASE)


class BoundQuery:
    """`sql` with $1, $2, … in place of the names, and the `values` that those numbers refer to.

    Strings and nulls are sent untyped, so that one compares with a date, a UUID or an enum as a literal would.
    """

    def __init__(self, query: str, arguments: Json, schemas: Json) -> None:
        self._query, self._arguments, self._schemas = query, arguments, schemas
        self._tokens = [token for token in TOKEN.finditer(query) if token["parameter"]]
        # ":city IS NULL OR …" is so common that its cast is added without waiting for an error.
        self._cast_offsets = {token.start() for token in self._tokens if NULL_TEST.match(query, token.end())}
        self._render_sql()

    def add_casts(self, error: psycopg.Error, prefix_length: int) -> bool:
        """Cast the parameters that `error` is about. Return False if none is left to cast.

        `prefix_length` is the number of characters before `sql` in the statement that failed.
        """
        candidates = [
            token.start()
            for token in self._tokens
            if token.start() not in self._cast_offsets and _is_untyped(self._arguments[token["parameter"]])
        ]
        if position := error.diag.statement_position:
            offset = int(position) - 1 - prefix_length
            candidates = [start for start in candidates if self._placeholders[start][1] >= offset][:1]
        elif number := re.search(r"\$(\d+)", error.diag.message_primary or ""):
            candidates = [start for start in candidates if self._placeholders[start][0] == int(number[1])]
        self._cast_offsets.update(candidates)
        self._render_sql()
        return bool(candidates)

    def _render_sql(self) -> None:
        """Occurrences of a name with the same cast share a number, or GROUP BY would not match them."""
        numbers: dict[tuple[str, str], int] = {}
        self._placeholders: dict[int, tuple[int, int]] = {}  # offset in the query: number, offset in `sql`
        self.sql, end = "", 0
        for token in TOKEN.finditer(self._query):
            self.sql += self._query[end : token.start()]
            end = token.end()
            if name := token["parameter"]:
                cast = self._get_cast(name) if token.start() in self._cast_offsets else ""
                number = numbers.setdefault((name, cast), len(numbers) + 1)
                self._placeholders[token.start()] = number, len(self.sql)
                self.sql += f"${number}{cast}"
            elif token[0] != ";" or self._has_statement_after(end):
                self.sql += token[0]
        self.values = [_adapt_value(self._arguments[name]) for name, _ in numbers]

    def _has_statement_after(self, offset: int) -> bool:
        return any(not token["comment"] for token in TOKEN.finditer(self._query, offset))

    def _get_cast(self, name: str) -> str:
        value, schema = self._arguments[name], self._schemas.get(name)
        is_array = isinstance(value, list) or (isinstance(schema, dict) and schema.get("type") == "array")
        return "::text[]" if is_array and _is_untyped(value) else "::text"


def _is_untyped(value: Any) -> bool:
    return all(map(_is_untyped, value)) if isinstance(value, list) else value is None or isinstance(value, str)


def _adapt_value(value: Any) -> Any:
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value)):
        return Jsonb(value)
    # psycopg would send a smallint, which overflows in ":width * :height".
    return Int4(value) if type(value) is int and abs(value) < 2**31 else value
