"""A tool that runs one read-only query with bound parameters."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Required, TypedDict, cast

import httpx
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.core import http_client, strict_json
from chat.core.field_errors import FieldError
from chat.llm.parts import Json
from chat.tools import capacity, http_transport
from chat.tools.call import Call, ToolError
from chat.tools.definition import ValidatedCall
from chat.tools.kinds.base import Kind
from chat.tools.kinds.sql import query as sql_query
from chat.tools.kinds.sql import sqlite
from chat.tools.kinds.sql.table import Table
from chat.tools.schema import traversal
lazy from chat.tools.kinds.sql import postgres
lazy from chat.tools.kinds.sql.postgres_parameters import BoundQuery

DEFAULT_MAX_ROWS = 100
MAX_ROWS = 10_000
CALLER_PARAMETERS = {"caller_id": "id", "caller_name": "name", "caller_email": "email"}
# Other options of libpq could pick another host, or read a password from the server's files.
POSTGRES_OPTIONS = ("sslmode", "sslrootcert", "channel_binding", "target_session_attrs")


class SqlConfig(TypedDict, total=False):
    database: Required[str]  # sqlite:////absolute/file.db or postgresql://user@host:5432/name, with no password
    query: Required[str]  # :name binds an argument; :caller_id, :caller_name and :caller_email bind the caller
    max_rows: int  # 100 by default
    secret: str  # the PostgreSQL password


class SqlKind(Kind):
    label = gettext_lazy("SQL query")
    config_type = SqlConfig

    def normalize_config(self, config: Json) -> Json:
        if not isinstance(database := config.get("database"), str):
            return config
        database = database.strip().replace("postgres://", "postgresql://", 1)
        return config | {"database": f"sqlite:///{database}" if database.startswith("/") else database}

    def validate_config(self, config: SqlConfig) -> Iterator[FieldError]:
        if message := _get_database_error(config["database"]):
            yield FieldError(("database",), message)
        if message := sql_query.get_query_error(config["query"]):
            yield FieldError(("query",), message)
        if not 1 <= config.get("max_rows", DEFAULT_MAX_ROWS) <= MAX_ROWS:
            yield FieldError(("max_rows",), _("Must be between 1 and %(limit)d.") % {"limit": MAX_ROWS})
        if config.get("secret") and _get_sqlite_path(config["database"]):
            yield FieldError(("secret",), _("SQLite takes no password."))

    def validate_parameters(self, config: SqlConfig, declared_parameters: Json) -> Iterator[FieldError]:
        for error in sql_query.validate_string_literals(config["query"], {*declared_parameters, *CALLER_PARAMETERS}):
            yield FieldError(("query",), error)
        for name in sql_query.get_parameter_names(config["query"]):
            if name not in declared_parameters and name not in CALLER_PARAMETERS:
                yield FieldError(("query",), _("No declared parameter fills :%(name)s.") % {"name": name})

    def is_read_only(self, config: SqlConfig) -> bool:
        return True

    def get_secret_origin(self, config: SqlConfig) -> str | None:
        return None if _get_sqlite_path(config["database"]) else http_client.get_origin(config["database"])

    def get_destination(self, validated_call: ValidatedCall) -> str:
        database = validated_call.tool.config["database"]
        path = _get_sqlite_path(database)
        return f"SQLite {path.name}" if path else http_client.get_origin(database) + httpx.URL(database).path

    async def execute_call(self, call: Call) -> str:
        config = cast(SqlConfig, call.tool.config)
        declared_parameters = traversal.get_declared_parameters(call.tool.parameters)
        # A version saved by an earlier release has not passed this validation, and would silently match no row.
        if error := next(
            sql_query.validate_string_literals(config["query"], {*declared_parameters, *CALLER_PARAMETERS}), None
        ):
            raise ToolError("The tool's query is invalid. An admin must correct it.", error)
        arguments = traversal.get_parameter_defaults(call.tool.parameters) | call.arguments
        values = {
            name: getattr(call.context.caller, CALLER_PARAMETERS[name])
            if name in CALLER_PARAMETERS
            else arguments.get(name)
            for name in sql_query.get_parameter_names(config["query"])
        }
        call.request = f"{config['query']}\n\n{strict_json.dumps(values)}"
        table = Table(config.get("max_rows", DEFAULT_MAX_ROWS))
        user_id = call.context.caller.id
        if path := _get_sqlite_path(config["database"]):
            await sqlite.fill_table(table, path, config["query"], values, user_id)
        elif find_spec("psycopg"):
            password = call.get_secret(self.get_secret_origin(config)) or ""
            query = BoundQuery(config["query"], values, declared_parameters)
            async with capacity.reserve_slot(capacity.postgres_pool, user_id):
                await postgres.fill_table(table, config["database"], password, query, call.timeout_seconds)
        else:
            raise ToolError("PostgreSQL support is not installed on this server.")
        call.response = table.to_json()
        return call.response


def _get_sqlite_path(database: str) -> Path | None:
    return Path(database.removeprefix("sqlite:///")) if database.startswith("sqlite:///") else None


def _get_database_error(database: str) -> str | None:
    if path := _get_sqlite_path(database):
        if not path.is_absolute():
            return _("Give the file's full path, after four slashes: sqlite:////srv/shop.db.")
        return _("Toolchat's own database cannot be queried.") if sqlite.is_own_file(path) else None
    if not database.startswith("postgresql://"):
        return _("Write postgresql://user@host:5432/name or sqlite:////path/to/file.db.")
    if message := http_transport.get_host_error(database):
        return message
    url = httpx.URL(database)
    if url.password:
        return _("Keep the password out of the address. Use a secret.")
    if not url.username or not url.path.strip("/"):
        return _("Name the user and the database, as in postgresql://user@host:5432/name.")
    if any(option not in POSTGRES_OPTIONS for option in url.params):
        return _("Only these options are allowed: %(choices)s.") % {"choices": ", ".join(POSTGRES_OPTIONS)}
    if sql_query.is_own_server(url):
        return _("Toolchat's own database cannot be queried.")
    return None if find_spec("psycopg") else _("PostgreSQL support is not installed. Install toolchat[postgres].")
