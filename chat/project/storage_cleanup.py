"""Removes from the disk what was erased or abandoned."""

from typing import Any

from django.db import connection

from chat.conversations.search.index_compaction import index_compactor
from chat.core import disk_space
from chat.project import scratch, upgrade_backup


def clean_storage(**signal: Any) -> None:
    scratch.remove_abandoned_directories()
    if connection.vendor != "sqlite":
        return
    upgrade_backup.delete_expired_backup()
    try:
        index_compactor.compact_index()
    finally:
        connection.truncate_wal(max_attempts=10)  # type: ignore[attr-defined]
        disk_space.fill_reserve()
