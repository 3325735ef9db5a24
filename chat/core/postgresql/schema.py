"""Alters tables in spite of triggers, which PostgreSQL lets block an ALTER TABLE in two ways."""

from typing import Any, Self

from django.db import transaction
from django.db.backends.postgresql import schema
from django.db.models import Field, Model


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def __enter__(self) -> Self:
        # An upgrade is one transaction, and a table with an earlier migration's checks pending cannot be altered.
        if self.connection.in_atomic_block:
            self.connection.check_constraints()
        return super().__enter__()

    def alter_field(
        self, model: type[Model], old_field: Field[Any, Any], new_field: Field[Any, Any], strict: bool = False
    ) -> None:
        """Drop the table's triggers during the change: a column that one of them names cannot change its type."""
        table = self.quote_name(model._meta.db_table)
        with transaction.atomic(self.connection.alias), self.connection.cursor() as cursor:
            cursor.execute(
                "SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger"
                " WHERE tgrelid = %s::regclass AND NOT tgisinternal",
                [table],
            )
            triggers = cursor.fetchall()
            for name, _ in triggers:
                self.execute(f"DROP TRIGGER {self.quote_name(name)} ON {table}", None)
            super().alter_field(model, old_field, new_field, strict)
            for _, definition in triggers:
                self.execute(definition, None)
