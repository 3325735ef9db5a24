"""Prevents a second server on the same data, which would treat the first one's runs as crashed.

The locks are released when their process exits.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from django.conf import settings
from django.core.management import CommandError
from django.db import connection
from filelock import FileLock, Timeout

lazy from chat.core.postgresql import locks
lazy from chat.project.membership import join_cluster


def lock_instance() -> AbstractContextManager[None]:
    """Lock the data for this process or, in a cluster, for all nodes with the same configuration."""
    if settings.TOOLCHAT_CLUSTER:
        return join_cluster()
    return lock_exclusively()


@contextmanager
def lock_exclusively() -> Iterator[None]:
    # A singleton is reentrant: a server that holds the lock takes it again to upgrade the database.
    lock = FileLock(settings.DATA_DIR / "server.lock", timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise CommandError(f"A Toolchat server is already using {settings.DATA_DIR}. Stop it first.") from None
    try:
        if connection.vendor == "sqlite":
            yield
        else:
            with locks.maintain_locks(locks.acquire_exclusive_access):
                yield
    finally:
        lock.release()
