import asyncio
import json
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import psycopg
import pytest
from django.apps import apps
from django.conf import settings

from chat.core.limits import limits
from chat.tools.definition import Status
from chat.tools.kinds.sql import query as sql_query
from tests.tools.support import ALICE, build_object_schema, build_tool, call_tool, get_definition_errors

ROOMS_SQL = "CREATE TABLE rooms (id int, name text); INSERT INTO rooms VALUES (1, 'Зал'), (7, 'Attic');"
INFINITE_CTE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@dataclass
class Database:
    url: str
    execute_script: object  # with write access

    def create_tool(self, query, parameters=None, timeout_seconds=None, **config):
        """Bypass validation of `query`, so that the test exercises the database's own restrictions."""
        tool = build_tool(
            "sql", parameters, config={"database": self.url, "query": "SELECT 1"}, timeout_seconds=timeout_seconds
        )
        return replace(tool, config=tool.config | {"query": query} | config)


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "rooms #1?.db")) as connection:
        connection.executescript(ROOMS_SQL)
        yield Database(f"sqlite:///{path}", connection.executescript)


@pytest.fixture
def postgres(postgres_url):
    name = f"rooms_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    url = urlsplit(postgres_url)._replace(path=name).geturl()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(ROOMS_SQL)
        yield Database(url, connection.execute)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


async def query_rows(tool, arguments=None):
    outcome = await call_tool(tool, arguments)
    assert outcome.status == Status.OK, outcome.result
    return json.loads(outcome.result)["rows"]


async def test_arguments_are_bound_as_parameters(database):
    query = "SELECT id, ':no' AS \"a:b\" FROM rooms WHERE name = :name AND name LIKE '%' LIMIT :n; -- :not"
    tool = database.create_tool(query, build_object_schema("name", n={"default": 5}))
    result = json.loads((await call_tool(tool, {"name": "Зал"})).result)
    assert result == {"columns": ["id", "a:b"], "rows": [[1, ":no"]], "truncated": False}
    assert await query_rows(tool, {"name": "' OR '1'='1"}) == await query_rows(tool) == []


async def test_caller_cannot_be_replaced_by_an_argument(database):
    tool = database.create_tool("SELECT name FROM rooms WHERE id = :caller_id", build_object_schema("caller_id"))
    assert await query_rows(tool, {"caller_id": 1}) == [["Attic"]]


async def test_rows_are_limited_and_the_json_stays_valid(database):
    row_limited = json.loads(
        (await call_tool(database.create_tool(INFINITE_CTE + "SELECT i FROM n", max_rows=3))).result
    )
    assert row_limited["rows"] == [[1], [2], [3]] and row_limited["truncated"]
    size_limited = (await call_tool(database.create_tool(INFINITE_CTE + f"SELECT '{'x' * 999}' FROM n"))).result
    assert json.loads(size_limited)["truncated"] and len(size_limited) <= limits.result_characters


async def test_infinite_query_times_out(database):
    assert (
        await call_tool(database.create_tool(INFINITE_CTE + "SELECT max(i) FROM n", timeout_seconds=0.3))
    ).status == Status.TIMEOUT


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM rooms",
        "WITH a AS (SELECT 1) DELETE FROM rooms",
        "WITH a AS (DELETE FROM rooms RETURNING id) SELECT * FROM a",
        "SELECT 1; COMMIT; DELETE FROM rooms",
        "CREATE TEMP TABLE a (b int)",
    ],
)
async def test_database_rejects_writes(database, query):
    assert (await call_tool(database.create_tool(query))).status == Status.FAILED
    assert await query_rows(database.create_tool("SELECT count(*) FROM rooms")) == [[2]]


async def test_postgres_function_cannot_write(postgres):
    postgres.execute_script("CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM rooms'")
    assert "read-only" in (await call_tool(postgres.create_tool("SELECT wipe()"))).result


async def test_postgres_converts_column_and_parameter_types(postgres):
    query = (
        "SELECT 1.10::numeric, '2030-01-02'::date, 'ab'::bytea, :doc ->> 'a', $$:x$$ FROM rooms WHERE id = ANY(:ids)"
    )
    rows = await query_rows(
        postgres.create_tool(query, build_object_schema("ids", "doc")), {"ids": [7, 8], "doc": {"a": "b"}}
    )
    assert rows == [["1.10", "2030-01-02", "[2 bytes]", "b", ":x"]]


async def test_optional_postgres_filter_needs_no_cast(postgres):
    schema = build_object_schema(name={"type": "string"}, id={"type": "integer"})
    tool = postgres.create_tool(
        "SELECT id FROM rooms WHERE (:name IS NULL OR name = :name) AND (:id is null OR id = :id)", schema
    )
    assert await query_rows(tool) == [[1], [7]]
    assert await query_rows(tool, {"name": "Attic"}) == await query_rows(tool, {"id": 7}) == [[7]]


async def test_sqlite_cannot_access_another_file(sqlite, tmp_path):
    for query in (f"ATTACH '{tmp_path}/b.db' AS b", f"VACUUM INTO '{tmp_path}/b.db'", "PRAGMA soft_heap_limit = 0"):
        assert (await call_tool(sqlite.create_tool(query))).status == Status.FAILED
    assert (
        await call_tool(sqlite.create_tool("SELECT 1", database=f"sqlite:///{tmp_path}/b.db"))
    ).status == Status.FAILED
    assert not (tmp_path / "b.db").exists()


async def test_sqlite_supports_list_arguments_and_full_text_search(sqlite):
    sqlite.execute_script("CREATE VIRTUAL TABLE notes USING fts5(text); INSERT INTO notes VALUES ('warm attic')")
    query = "SELECT text FROM notes, json_each(:words) WHERE notes MATCH value"
    assert await query_rows(sqlite.create_tool(query, build_object_schema("words")), {"words": ["attic"]}) == [
        ["warm attic"]
    ]


async def test_own_database_is_detected_by_its_tables(database):
    assert set(sql_query.OWN_TABLES) <= {model._meta.db_table for model in apps.get_models()}
    database.execute_script("".join(f"CREATE TABLE {table} (id int);" for table in sql_query.OWN_TABLES))
    assert "own database" in (await call_tool(database.create_tool("SELECT 1"))).result


def test_hard_link_to_own_database_is_rejected_on_save(tmp_path, monkeypatch):
    (own_path := tmp_path / "own.db").touch()
    (tmp_path / "alias.db").hardlink_to(own_path)
    monkeypatch.setitem(settings.DATABASES["default"], "NAME", own_path)
    config = {"database": f"sqlite:///{tmp_path}/alias.db", "query": "SELECT 1"}
    assert "own database" in get_definition_errors("sql", config=config)["config"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"database": "mysql://db.test/a"}, "database: Write"),
        ({"database": "sqlite:///a.db"}, "full path"),
        ({"database": "postgres://me:pass@db.test/a"}, "Use a secret"),
        ({"database": "postgresql://me@db.test/a?host=other.test"}, "Only these options"),
        ({"query": "DROP TABLE rooms"}, "query: Write a query that reads"),
        ({"query": "SELECT 1; SELECT 2"}, "single statement"),
        ({"query": "SELECT :city"}, "fills :city"),
        ({"max_rows": 0}, "max_rows: "),
    ],
)
def test_invalid_config_is_rejected(config, message):
    assert (
        message
        in get_definition_errors("sql", config={"database": "sqlite:////a.db", "query": "SELECT 1"} | config)["config"]
    )


@pytest.mark.parametrize(
    ("condition", "correction"),
    [
        ("name LIKE '%:value%'", "'%' || :value || '%'"),
        ("name LIKE ':undeclared%'", ":undeclared || '%'"),
        ("name = ':value'", ":value"),
        ('name = ":value"', ":value"),
        ("name = ':caller_email'", ":caller_email"),
        ("name LIKE '%{value}%'", "'%' || :value || '%'"),
        ("id = :value OR name = 'it''s :value'", "'it''s ' || :value"),
        ("day > now() - interval ':value days'", "CAST(:value || ' days' AS interval)"),
    ],
)
def test_placeholder_in_string_literal_is_rejected_with_its_correction(condition, correction):
    config = {"database": "sqlite:////a.db", "query": f"SELECT * FROM rooms WHERE {condition}"}
    assert f" with {correction}." in get_definition_errors("sql", build_object_schema("value"), config=config)["config"]


def test_colon_in_ordinary_string_literal_is_accepted():
    query = "SELECT to_char(now(), 'HH24:MI'), doc #>> '{MI}', 'a::MI', ':other' FROM rooms WHERE id = :MI"
    assert (
        build_tool("sql", build_object_schema("MI"), config={"database": "sqlite:////a.db", "query": query}).config[
            "query"
        ]
        == query
    )


async def test_stored_query_with_quoted_placeholder_fails(sqlite):
    outcome = await call_tool(
        sqlite.create_tool("SELECT * FROM rooms WHERE name LIKE '%:value%'", build_object_schema("value")),
        {"value": "A"},
    )
    assert outcome.status == Status.FAILED and "|| :value ||" in outcome.result


async def test_postgres_values_are_unchanged(postgres):
    postgres.execute_script("CREATE TYPE mood AS ENUM ('calm')")
    expected = {
        "interval '1 month'": "1 mon",
        "interval '-1 year 2 days'": "-1 years +2 days",
        "'infinity'::timestamptz": "infinity",
        "'-infinity'::date": "-infinity",
        "'0044-03-15 BC'::date": "0044-03-15 BC",
        "'24:00'::time": "24:00:00",
        "12345678901234567.89": "12345678901234567.89",
        "0.0000001": "0.0000001",
        "'-Infinity'::float8": "-Infinity",
        "0.1::float4": 0.1,
        "9007199254740993": 9007199254740993,
        "daterange('2030-01-01', 'infinity')": "[2030-01-01,infinity)",
        "ARRAY[interval '1 month', NULL]": ["1 mon", None],
        "'10.0.0.1'::inet": "10.0.0.1",
        "'calm'::mood": "calm",
        "ROW(NULL, NULL)": "(,)",
        "NULL::date": None,
        "true": True,
    }
    assert await query_rows(postgres.create_tool(f"SELECT {', '.join(expected)}")) == [list(expected.values())]
    outcome = await call_tool(postgres.create_tool("""SELECT '{"total": 12345678901234567.89}'::jsonb"""))
    assert '[[{"total": 12345678901234567.89}]]' in outcome.result


@pytest.mark.parametrize(
    ("query", "value", "expected"),
    [
        ("SELECT id FROM rooms WHERE name LIKE concat('%', :value, '%')", "tti", [[7]]),
        ("SELECT concat('я', :value), date '2030-01-02' = :value", "2030-01-02", [["я2030-01-02", True]]),
        ("SELECT date '2030-01-02' = :value, format('%s!', :value)", "2030-01-02", [[True, "2030-01-02!"]]),
        ("SELECT concat(:value, id > 0), count(*) FROM rooms GROUP BY concat(:value, id > 0)", "a", [["at", 2]]),
        ("SELECT to_jsonb(:value)", "a", [["a"]]),
        ("SELECT unnest(:value)", ["a", "b"], [["a"], ["b"]]),
        ("SELECT :value * :value", 200, [[40000]]),
        ("SELECT id FROM rooms WHERE id > :value ORDER BY id DESC; -- comment", 0, [[7], [1]]),
    ],
)
async def test_postgres_parameter_needs_no_cast(postgres, query, value, expected):
    assert await query_rows(postgres.create_tool(query, build_object_schema("value")), {"value": value}) == expected


async def test_postgres_truncates_large_cells_before_sending_them(postgres):
    query = "SELECT id, repeat('x', id * 1000000), to_jsonb(repeat('y', 90000)), repeat('z', 99999)::bytea FROM rooms"
    result = json.loads((await call_tool(postgres.create_tool(query + " WHERE id = 7"))).result)
    [[room_id, text, document, binary]] = result["rows"]
    assert result["truncated"] and (room_id, binary) == (7, "[99999 bytes]") and "[Cut" in text and "[Cut" in document


async def test_sqlite_truncates_a_long_cell_and_rejects_one_over_the_size_limit(sqlite):
    tool = sqlite.create_tool("SELECT hex(zeroblob(:size))", build_object_schema("size"))
    assert json.loads((await call_tool(tool, {"size": 10**5})).result)["truncated"]
    assert "a value exceeds 5,242,880 bytes" in (await call_tool(tool, {"size": 300 * 10**6})).result


async def test_infinite_queries_of_one_user_do_not_delay_another(database):
    tasks = [
        asyncio.create_task(call_tool(database.create_tool(INFINITE_CTE + "SELECT max(i) FROM n"))) for _ in range(40)
    ]
    await asyncio.sleep(0)
    outcome = await call_tool(database.create_tool("SELECT 1", timeout_seconds=10), caller=replace(ALICE, id=8))
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert outcome.status == Status.OK


async def test_connection_error_text_is_recorded_only_for_reviewers(unused_tcp_port):
    pytest.importorskip("psycopg")
    config = {"database": f"postgresql://reader@127.0.0.1:{unused_tcp_port}/shop", "query": "SELECT 1"}
    outcome = await call_tool(build_tool("sql", config=config))
    assert outcome.result == '{"error": "The database is unavailable. An admin can find the cause in the log."}'
    assert "127.0.0.1" in outcome.response
