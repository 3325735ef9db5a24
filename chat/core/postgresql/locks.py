"""Advisory locks that coordinate processes across machines. A lock is released when its connection closes."""

import logging
import os
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import psycopg
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from chat.core.outages import OutageLogger

logger = logging.getLogger(__name__)

type Session = psycopg.Connection[Any]
type Lock = tuple[int, int]

LOCK_NAMESPACE = int.from_bytes(b"chat")
DATABASE_LOCK, MIGRATION_LOCK, MEMBERSHIP_LOCK = ((LOCK_NAMESPACE, key) for key in (1, 2, 3))
SCHEMA_NAMESPACE = (
    LOCK_NAMESPACE + 2
)  # each server holds the lock in this namespace whose key is the hash of its migrations
PING_SECONDS = 1


def acquire_lock(session: Session, lock: Lock, *, shared: bool = False, timeout_seconds: float = float("inf")) -> bool:
    """Return False after `timeout_seconds`. Poll, since a blocking query deadlocks with CREATE INDEX CONCURRENTLY."""
    query = "SELECT pg_try_advisory_lock_shared(%s, %s)" if shared else "SELECT pg_try_advisory_lock(%s, %s)"
    deadline = time.monotonic() + timeout_seconds
    while session.execute(query, lock).fetchall() != [(True,)]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@contextmanager
def hold_lock(session: Session, lock: Lock) -> Iterator[None]:
    acquire_lock(session, lock)
    try:
        yield
    finally:
        session.execute("SELECT pg_advisory_unlock(%s, %s)", lock)


def get_locked_keys(session: Session, namespace: int) -> set[int]:
    query = """SELECT objid FROM pg_locks JOIN pg_database ON database = pg_database.oid
        WHERE locktype = 'advisory' AND datname = current_database() AND classid = %s"""
    return {key for (key,) in session.execute(query, [namespace])}


def is_other_version_running(session: Session) -> bool:
    """Return whether a server whose migrations differ from this process's is using the database."""
    holders_query = """SELECT pid FROM pg_locks JOIN pg_database ON database = pg_database.oid
        WHERE locktype = 'advisory' AND datname = current_database() AND classid = %s AND objid = %s"""
    return bool(
        session.execute(f"{holders_query} EXCEPT {holders_query}", [*DATABASE_LOCK, *_get_schema_lock()]).fetchall()
    )


@cache
def _get_schema_lock() -> Lock:
    return SCHEMA_NAMESPACE, zlib.crc32(repr(MigrationLoader(None).graph.leaf_nodes()).encode()) >> 1


def acquire_exclusive_access(session: Session) -> None:
    # The connection of a server that was just killed may still hold the lock.
    if not acquire_lock(session, DATABASE_LOCK, timeout_seconds=2):
        raise CommandError(
            "A Toolchat server is already using this database. Stop it first, or give every node REDIS_URL to share it."
        )


@contextmanager
def maintain_locks(acquire_locks: Callable[[Session], None]) -> Iterator[None]:
    """Hold the locks that `acquire_locks` takes, across database restarts. It raises `CommandError` on a conflict."""
    connection.ensure_connection()  # raises if the PostgreSQL version is unsupported
    parameters = connection.get_connection_params()

    def open_session() -> Session:
        session = psycopg.connect(**parameters, autocommit=True)
        try:
            acquire_lock(session, _get_schema_lock(), shared=True)
            acquire_locks(session)
            # A machine that lost power must not lock out its replacement.
            session.execute("SET idle_session_timeout = '30s'")
        except BaseException:
            session.close()
            raise
        return session

    try:
        session = open_session()
    except psycopg.OperationalError as error:
        raise CommandError(f"The database cannot be used: {error}") from None
    stop_event = threading.Event()
    monitor_thread = threading.Thread(
        target=_monitor_session, args=(session, open_session, stop_event), name="database-locks", daemon=True
    )
    monitor_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        monitor_thread.join()


def _monitor_session(session: Session, open_session: Callable[[], Session], stop_event: threading.Event) -> None:
    outage = OutageLogger("PostgreSQL")
    while not stop_event.wait(PING_SECONDS):
        try:
            if session.closed:
                session = open_session()
                outage.record_success()
            session.execute("SELECT 1")
        except psycopg.Error as error:
            session.close()
            outage.record_failure(error)
        except CommandError as error:
            logger.error("Stopping: another process acquired the locks while the database was unreachable: %s", error)
            os.kill(os.getpid(), signal.SIGTERM)
            break
    session.close()
