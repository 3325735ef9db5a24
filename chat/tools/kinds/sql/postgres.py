"""Runs a tool's query on PostgreSQL. Imported on first use, since psycopg is optional."""

import math
import os
from contextlib import aclosing, suppress
from typing import Any

import httpx
import psycopg
from psycopg.postgres import types

from chat.core import http_client
from chat.core.exact_json import parse_exact_json
from chat.llm.parts import Json
from chat.tools.call import ToolError
from chat.tools.kinds.sql.postgres_parameters import TYPE_ERRORS, BoundQuery
from chat.tools.kinds.sql.query import OWN_DATABASE_MESSAGE, OWN_TABLES
from chat.tools.kinds.sql.table import Table

SUBQUERY_PREFIX = "SELECT * FROM ("
NATIVE_TYPES = {"bool", "int2", "int4", "int8", "float4", "float8", "oid"}
SETUP_SQL = """
    SELECT count(DISTINCT relname), set_config('statement_timeout', $1, true),
        set_config('DateStyle', 'ISO', true), set_config('extra_float_digits', '1', true)
    FROM pg_catalog.pg_class WHERE relname = ANY($2)
"""


async def fill_table(table: Table, database: str, password: str, query: BoundQuery, timeout_seconds: float) -> None:
    try:
        connection = await _open_connection(httpx.URL(database), password)
        try:
            await _begin_read_only(connection, timeout_seconds)
            await _read_rows(connection, table, query)
        finally:
            await connection.close()  # never committed
    except psycopg.errors.QueryCanceled as error:
        raise TimeoutError from error
    except (psycopg.OperationalError, OSError) as error:
        # Its text names the host, the addresses and the role.
        raise ToolError("The database is unavailable. An admin can find the cause in the log.") from error
    except psycopg.Error as error:
        # The full text quotes the query, and can quote rows that the query does not select.
        raise ToolError(f"The query failed: {error.diag.message_primary or 'an argument is not valid'}.") from error


async def _open_connection(url: httpx.URL, password: str) -> psycopg.AsyncConnection:
    host = url.raw_host.decode()
    addresses = await http_client.resolve_host(host)
    options: Json = dict(url.params)
    return await psycopg.AsyncConnection.connect(
        host=",".join([host] * len(addresses)),
        hostaddr=",".join(addresses),  # already validated, so libpq must not resolve the host again
        port=url.port or 5432,
        dbname=url.path.lstrip("/"),
        user=url.username,
        password=password,
        passfile=f"{os.devnull}/none",  # the server's own ~/.pgpass is not for tools
        application_name="Toolchat tool",
        client_encoding="utf8",
        cursor_factory=psycopg.AsyncRawCursor,
        **options,
    )


async def _begin_read_only(connection: psycopg.AsyncConnection, timeout_seconds: float) -> None:
    """Start a read-only transaction. After this first query, PostgreSQL lets nothing make it writable."""
    await connection.set_read_only(True)
    cursor = await connection.execute(SETUP_SQL, [str(math.ceil(timeout_seconds * 1000)), list(OWN_TABLES)])
    [(own_table_count, *_)] = await cursor.fetchall()
    if own_table_count == len(OWN_TABLES):
        raise ToolError(OWN_DATABASE_MESSAGE)


async def _describe_columns(connection: psycopg.AsyncConnection, query: BoundQuery) -> list[psycopg.Column]:
    """A subquery cannot be a command, and the extended protocol, which `binary` selects, takes a single statement."""
    first_error = None
    while True:
        try:
            async with connection.transaction(force_rollback=True):
                # With "WHERE false" the planner skips the subquery, and does not evaluate its constants.
                statement = f"{SUBQUERY_PREFIX}{_limit_rows(query, 0)}) AS t WHERE false"
                cursor = await connection.execute(statement, query.values, binary=True)
                return cursor.description or []
        except TYPE_ERRORS as error:
            first_error = first_error or error
            if not query.add_casts(error, 2 * len(SUBQUERY_PREFIX)):
                raise first_error from None


def _limit_rows(query: BoundQuery, row_count: int) -> str:
    return f"{SUBQUERY_PREFIX}{query.sql}\n) AS result LIMIT {row_count}"


async def _read_rows(connection: psycopg.AsyncConnection, table: Table, query: BoundQuery) -> None:
    """libpq buffers a row whole, so the server truncates its cells, and sends one row at a time."""
    columns = await _describe_columns(connection, query)
    table.set_columns([column.name for column in columns])
    if not columns:
        return
    max_length = table.max_cell_characters
    aliases = [f"c{index}" for index in range(len(columns))]
    type_names = [_get_type_name(column.type_code) for column in columns]
    cells = [_build_cell_sql(alias, name, max_length + 1) for alias, name in zip(aliases, type_names, strict=True)]
    statement = f"SELECT {', '.join(cells)} FROM ({_limit_rows(query, table.max_rows + 1)}) AS t ({', '.join(aliases)})"
    rows: Any = connection.cursor().stream(statement, query.values)
    async with aclosing(rows):
        async for row in rows:
            if not table.add_row(
                [_parse_cell(cell, name, max_length) for cell, name in zip(row, type_names, strict=True)]
            ):
                break


def _get_type_name(oid: int) -> str:
    """Return "json" for an array too, and an empty string for a user-defined type."""
    if (type_info := types.get(oid)) is None:
        return ""
    return "json" if oid == type_info.array_oid or type_info.name == "jsonb" else type_info.name


def _build_cell_sql(alias: str, type_name: str, max_length: int) -> str:
    """Most types arrive in PostgreSQL's own notation, since Python's lack months, infinity, BC and 24:00."""
    if type_name in NATIVE_TYPES:
        return alias
    if type_name == "bytea":
        return f"'[' || octet_length({alias}) || ' bytes]'"
    if type_name in ("text", "varchar"):
        return f"left({alias}, {max_length})"
    if type_name == "json":
        return f"left(to_json({alias})::text, {max_length})"
    return f"CASE WHEN num_nulls({alias}) = 0 THEN left(concat({alias}), {max_length}) END"


def _parse_cell(cell: Any, type_name: str, max_length: int) -> Any:
    if type_name == "json" and cell and len(cell) <= max_length:
        with suppress(ValueError):  # too deep
            return parse_exact_json(cell)
    return cell
