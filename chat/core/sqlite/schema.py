"""SQLite alters a table by copying it. This schema editor keeps what Django's own loses in the copy."""

from typing import Any

from django.db import transaction
from django.db.backends.sqlite3 import schema
from django.db.models import Model


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def _remake_table(self, model: type[Model], *args: Any, **kwargs: Any) -> None:
        """Preserve all triggers, and the table's highest id, so that a deleted row's id is not used again.

        Dropping the old table drops its triggers, and a trigger on another table that names it fails the rename.
        Triggers are absent only during the copy, which changes no row: the search index needs no rebuild.
        """
        table = model._meta.db_table
        with transaction.atomic(self.connection.alias), self.connection.cursor() as cursor:
            triggers = cursor.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
            sequence = cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [table]).fetchone()
            for name, _ in triggers:
                self.execute(f"DROP TRIGGER {self.quote_name(name)}", None)
            super()._remake_table(model, *args, **kwargs)  # type: ignore[misc]
            for _, definition in triggers:
                self.execute(definition, None)
            if sequence:
                self.execute("UPDATE sqlite_sequence SET seq = %s WHERE name = %s", [*sequence, table])
