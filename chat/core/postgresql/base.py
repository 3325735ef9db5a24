"""Django's PostgreSQL backend, extended to detect a restarted server before a query fails."""

import select
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.backends.postgresql import base

from chat.core.postgresql.schema import DatabaseSchemaEditor


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = DatabaseSchemaEditor

    @contextmanager
    def open_snapshot(self) -> Iterator[None]:
        with transaction.atomic(self.alias):
            with self.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield

    def close_if_health_check_failed(self) -> None:
        """Called before every query. Django's own check costs a round trip and runs only at the start of a request."""
        is_idle = self.connection is not None and self.autocommit and not self.in_atomic_block
        if is_idle and (self.connection.closed or self._has_pending_input()) and not self.is_usable():
            self.close()

    def _has_pending_input(self) -> bool:
        """Return whether the socket is readable, which on an idle connection usually means that it was terminated."""
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(0))
