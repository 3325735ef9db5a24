"""Queries that are compiled once, for the paths that every message takes.

Django spends several times longer building and compiling a small query than the database spends answering it:
a turn's queries take 400 to 870 µs of CPU each through the ORM, and 40 to 150 µs through this module.

This is the only module that uses Django's undocumented SQL compiler; tests/project/test_library_internals.py fails when
that changes.
"""

from collections.abc import Callable
from copy import copy
from functools import lru_cache, wraps
from itertools import count
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Expression, QuerySet


class Placeholder(Expression):
    """Represents the argument value at `index` while a query is compiled."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]


def compile_query[**P, Row](build_queryset: Callable[P, QuerySet[Any, Row]]) -> Callable[P, list[Row]]:
    """Decorate a function that builds a queryset, so that it is compiled once and returns its rows.

    Arguments are positional. Numbers, strings and non-empty lists of them may only be used as values to filter by.
    Booleans may also change the structure of the query.
    """

    @lru_cache(maxsize=64)
    def compile_for_shapes(*shapes: bool | range | None) -> tuple[Any, ...]:
        placeholders = map(Placeholder, count())
        arguments: Any = [
            next(placeholders)
            if shape is None
            else [next(placeholders) for _ in shape]
            if isinstance(shape, range)
            else shape
            for shape in shapes
        ]
        queryset = build_queryset(*arguments)  # type: ignore[call-arg]
        compiler = queryset.query.get_compiler(connection=connection)
        sql, parameters = compiler.as_sql()
        converters = compiler.get_converters([column for column, *_ in compiler.select[: compiler.col_count]])
        compiler.get_converters = lambda _: converters
        return queryset, compiler, sql, parameters

    @wraps(build_queryset)
    def fetch_rows(*arguments: Any) -> list[Row]:
        queryset, compiler, sql, parameters = compile_for_shapes(*map(_get_shape, arguments))
        values = [value for argument in arguments for value in _get_bound_values(argument)]
        queryset, compiler = queryset.all(), copy(compiler)
        compiler.connection = connections[DEFAULT_DB_ALIAS]  # each access to the `connection` proxy is a slow lookup
        compiler.as_sql = lambda: (
            sql,
            [values[parameter.index] if isinstance(parameter, Placeholder) else parameter for parameter in parameters],
        )
        queryset.query.get_compiler = lambda *_, **__: compiler
        try:
            return list(queryset)
        except OverflowError:  # an id from a URL that exceeds SQLite's integer range
            return []

    return fetch_rows  # type: ignore[return-value]


def _get_shape(argument: Any) -> bool | range | None:
    return argument if isinstance(argument, bool) else range(len(argument)) if isinstance(argument, list) else None


def _get_bound_values(argument: Any) -> list[Any]:
    return [] if isinstance(argument, bool) else argument if isinstance(argument, list) else [argument]
