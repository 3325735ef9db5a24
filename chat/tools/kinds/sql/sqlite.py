"""Runs a tool's query on an SQLite file."""

import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from django.conf import settings

from chat.core import strict_json
from chat.core.limits import limits
from chat.llm.parts import Json
from chat.tools import capacity
from chat.tools.call import ToolError
from chat.tools.kinds.sql.query import OWN_DATABASE_MESSAGE, OWN_TABLES
from chat.tools.kinds.sql.table import Table

PROGRESS_INTERVAL_STEPS = 10_000


def is_own_file(path: Path) -> bool:
    for database in settings.DATABASES.values():
        with suppress(OSError):
            if path.samefile(str(database["NAME"])):
                return True
    return False


async def fill_table(table: Table, path: Path, query: str, values: Json, user_id: int) -> None:
    cancel_event = threading.Event()
    bound_values = {
        name: strict_json.dumps(value) if isinstance(value, dict | list) else value for name, value in values.items()
    }
    try:
        await capacity.sqlite_pool.run(user_id, _read_rows, table, path, query, bound_values, cancel_event)
    except sqlite3.DataError as error:
        raise ToolError(f"The query failed: a value exceeds {limits.response_bytes:,} bytes.") from error
    except (sqlite3.Error, OverflowError) as error:
        raise ToolError(f"The query failed: {error}.") from error
    finally:
        cancel_event.set()


def _read_rows(table: Table, path: Path, query: str, values: Json, cancel_event: threading.Event) -> None:
    if is_own_file(path):
        raise ToolError(OWN_DATABASE_MESSAGE)
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        connection.execute("PRAGMA query_only = ON")
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.response_bytes)
        connection.set_authorizer(_authorize_action)
        connection.set_progress_handler(cancel_event.is_set, PROGRESS_INTERVAL_STEPS)
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        own_tables = connection.execute("SELECT name FROM sqlite_master WHERE name IN (?, ?)", OWN_TABLES).fetchall()
        if len(own_tables) == len(OWN_TABLES):
            raise ToolError(OWN_DATABASE_MESSAGE)
        cursor = connection.execute(query, values)
        table.set_columns([column[0] for column in cursor.description or ()])
        for row in cursor:
            if not table.add_row(row):
                break


def _authorize_action(action: int, name: str | None, *_: str | None) -> int:
    """Some pragmas affect the whole process. Allow only those that read metadata; FTS needs `data_version`."""
    is_allowed = name in ("data_version", "page_size", "table_info", "table_list", "foreign_key_list")
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_PRAGMA and not is_allowed else sqlite3.SQLITE_OK
