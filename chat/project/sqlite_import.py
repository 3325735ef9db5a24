"""Copies a SQLite database into an empty PostgreSQL one, streaming the stored values row by row."""

import sqlite3
from collections.abc import Iterator

import psycopg
from django.apps import apps
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management import CommandError
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

from chat.models import Conversation

# Migrations populate these tables, with ids that may differ from the source's.
PREPOPULATED_MODELS = (Permission, ContentType)
quote_name = connection.ops.quote_name


def copy_rows(source: sqlite3.Connection) -> Iterator[tuple[str, int]]:
    """Copy all tables in one transaction, and yield each table's name and row count."""
    models = [
        model for model in apps.get_models(include_auto_created=True) if model._meta.managed and not model._meta.proxy
    ]
    # The trigger that indexes a message for search looks up its conversation.
    models.sort(key=lambda model: model is not Conversation)
    _require_same_version(source, models)
    with transaction.atomic(), connection.cursor() as cursor:
        for model in models:
            if model in PREPOPULATED_MODELS:
                cursor.execute(f"DELETE FROM {quote_name(model._meta.db_table)}")
            elif model._base_manager.exists():
                raise CommandError(f"The PostgreSQL database must be empty, but {model._meta.db_table} has rows.")
        for model in models:
            yield model._meta.db_table, _copy_table(source, cursor.cursor, model)
            _copy_sequence(source, cursor.cursor, model)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")


def _require_same_version(source: sqlite3.Connection, models: list[type[Model]]) -> None:
    app_labels = {model._meta.app_label for model in models}
    target_migrations = {key for key in MigrationLoader(connection).applied_migrations if key[0] in app_labels}
    if target_migrations != {
        key for key in source.execute("SELECT app, name FROM django_migrations") if key[0] in app_labels
    }:
        raise CommandError("The SQLite database is of another version. Start this version on it once, then try again.")


def _copy_table(source: sqlite3.Connection, target: psycopg.Cursor, model: type[Model]) -> int:
    table = quote_name(model._meta.db_table)
    columns = ", ".join(quote_name(str(field.column)) for field in model._meta.local_concrete_fields)
    row = (None,)
    try:
        with target.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in source.execute(f"SELECT {columns} FROM {table}"):
                copy.write_row(row)
    except psycopg.DataError as error:
        # An error from the server, which has a SQLSTATE, already identifies the row.
        row_label = "" if error.sqlstate else f" (id {row[0]})"
        raise CommandError(f"Nothing was moved: PostgreSQL refuses a row of {table}{row_label}: {error}") from None
    return target.rowcount


def _copy_sequence(source: sqlite3.Connection, target: psycopg.Cursor, model: type[Model]) -> None:
    """Continue from the highest id ever allocated, so that the id of a deleted row is not reused."""
    table = model._meta.db_table
    for (highest_id,) in source.execute("SELECT seq FROM sqlite_sequence WHERE name = ? AND seq > 0", [table]):
        target.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table, model._meta.pk.column, highest_id])
