"""SQLite needs free space even to delete rows. A reserve file allocates that space and is truncated when needed."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from django.conf import settings
from django.db import DatabaseError, connection

RESERVE_NAME = "disk-reserve"
RESERVE_BYTES = 32 * 2**20
MINIMUM_FREE_BYTES = 256 * 2**10  # about what one question and its answer write

_reserve_lock = threading.Lock()
_reserve_user_count = 0


def is_writable(directory: Path) -> bool:
    """Write a temporary file, since free space does not reflect quotas, inodes or a read-only mount."""
    try:
        with TemporaryFile(dir=directory) as file:
            file.write(bytes(MINIMUM_FREE_BYTES))
    except OSError:
        return False
    return True


@contextmanager
def use_reserve(below_free_bytes: int = RESERVE_BYTES) -> Iterator[None]:
    """Release the reserve for the duration of the block, if the disk has less than `below_free_bytes` free."""
    global _reserve_user_count
    if connection.vendor != "sqlite" or not (_reserve_user_count or _get_free_bytes() < below_free_bytes):
        yield
        return
    with _reserve_lock, suppress(OSError):
        _reserve_user_count += 1
        os.truncate(settings.DATA_DIR / RESERVE_NAME, 0)
    try:
        yield
    finally:
        with _reserve_lock:
            _reserve_user_count -= 1
        with suppress(DatabaseError):
            connection.truncate_wal()  # type: ignore[attr-defined]
        fill_reserve()


def fill_reserve() -> None:
    """Grow the reserve to its size, or as far as the disk allows."""
    if connection.vendor != "sqlite" or not hasattr(os, "posix_fallocate"):
        return
    with _reserve_lock, suppress(OSError, DatabaseError), (settings.DATA_DIR / RESERVE_NAME).open("ab") as file:
        if _reserve_user_count or file.tell() >= RESERVE_BYTES:
            return
        # Deleting frees pages but does not shrink the database. Counting them leaves the WAL room to fill them again.
        size_bytes = RESERVE_BYTES - min(_get_free_page_bytes(), RESERVE_BYTES // 4)
        os.posix_fallocate(file.fileno(), 0, min(size_bytes, file.tell() + _get_free_bytes()))


def _get_free_bytes() -> int:
    return shutil.disk_usage(settings.DATA_DIR).free


def _get_free_page_bytes() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
        return int(cursor.fetchone()[0])
