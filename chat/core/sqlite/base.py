"""Django's SQLite backend, extended with a write lock for threads and detection of a deleted database file."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from django.db import OperationalError, transaction
from django.db.backends.sqlite3 import base

from chat.core.ngrams import expand_ngrams
from chat.core.sqlite.schema import DatabaseSchemaEditor

CHECKPOINT_TIMEOUT_MS = 100

# SQLite's busy handler sleeps for increasing intervals, which adds latency and can starve a thread.
_write_lock = threading.Lock()
_inodes: dict[Path, int] = {}  # of each file when this process first opened it


class DatabaseWrapper(base.DatabaseWrapper):
    SchemaEditorClass = DatabaseSchemaEditor
    _holds_write_lock = _is_read_only = False

    @contextmanager
    def open_snapshot(self) -> Iterator[None]:
        self._is_read_only = True
        try:
            with transaction.atomic(self.alias):
                yield
        finally:
            self._is_read_only = False

    def truncate_wal(self, max_attempts: int = 1) -> None:
        """Empty the write-ahead log, which keeps old versions of pages and so erased text.

        An attempt blocks writers while it waits for readers, so it waits briefly. It cannot run in a transaction.
        """
        if self.in_atomic_block:
            return
        with self.cursor() as cursor:
            cursor.execute(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MS}")
            try:
                for _ in range(max_attempts):
                    cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")  # most of the copying, with nobody blocked
                    is_busy, *_counts = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                    if not is_busy:
                        return
                    time.sleep(CHECKPOINT_TIMEOUT_MS / 1000)
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {self.settings_dict['OPTIONS']['timeout'] * 1000}")

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._require_file()
        connection = super().get_new_connection(conn_params)
        connection.create_function("chat_search_ngrams", 1, expand_ngrams, deterministic=True)
        _inodes.setdefault(self._database_path, self._database_path.stat().st_ino)
        return connection

    def is_usable(self) -> bool:
        try:
            return (
                self._database_path not in _inodes or self._database_path.stat().st_ino == _inodes[self._database_path]
            )
        except OSError:
            return False

    @cached_property
    def _database_path(self) -> Path:
        return Path(self.settings_dict["NAME"])

    def _require_file(self) -> None:
        """Raise if the file was deleted or replaced: SQLite would write to the unlinked inode and lose the data."""
        if not self.is_usable():
            raise OperationalError("The database file was deleted or replaced while in use.")

    def _start_transaction_under_autocommit(self) -> None:
        self._require_file()
        if self._is_read_only:
            self.cursor().execute("BEGIN DEFERRED")
            return
        if not _write_lock.acquire(timeout=self.settings_dict["OPTIONS"]["timeout"]):
            raise OperationalError("The database is locked.")
        self._holds_write_lock = True
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self._release_write_lock()
            raise

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self._release_write_lock()  # if the commit fails, `_rollback` releases it

    def _rollback(self) -> None:
        try:
            super()._rollback()  # type: ignore[misc]
        finally:
            self._release_write_lock()

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self._release_write_lock()

    def _release_write_lock(self) -> None:
        if self._holds_write_lock:
            self._holds_write_lock = False
            _write_lock.release()
