"""Migrates the database to this version's schema. An upgrade is atomic."""

import gc
import logging
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from filelock import FileLock

from chat.project import upgrade_backup
from chat.project.instance_lock import lock_exclusively
from chat.project.secret_key import require_matching_key
lazy from chat.core.postgresql import locks

logger = logging.getLogger(__name__)


def migrate_database(*, check_key: bool = True) -> None:
    """Apply pending migrations. Django's `migrate` is slow even with none, so it runs only if there are some."""
    with _lock_migrations():
        executor = MigrationExecutor(connection)
        applied_migrations = executor.loader.applied_migrations
        if has_unknown_migrations(applied_migrations, executor.loader):
            raise CommandError("The database was upgraded by a newer Toolchat. Update this one, or restore a backup.")
        if check_key:
            require_matching_key()
        if not applied_migrations:
            _apply_migrations()
        elif executor.migration_plan(executor.loader.graph.leaf_nodes()):
            _upgrade_database({app_label for app_label, _ in applied_migrations})


def has_unknown_migrations(applied_migrations: Collection[tuple[str, str]], loader: MigrationLoader) -> bool:
    replaced_migrations = {key for migration in loader.disk_migrations.values() for key in migration.replaces}
    unknown_migrations = set(applied_migrations) - set(loader.disk_migrations) - replaced_migrations
    return any(app_label in loader.migrated_apps for app_label, _ in unknown_migrations)


def _upgrade_database(installed_apps: set[str]) -> None:
    with _prepare_sqlite() if connection.vendor == "sqlite" else _prepare_postgresql(installed_apps):
        try:
            # SQLite's schema editor needs foreign keys off, and they cannot be switched inside a transaction.
            with connection.constraint_checks_disabled(), transaction.atomic():
                _apply_migrations()
        except Exception as error:
            logger.exception("A migration failed.")
            upgrade_backup.delete_backup()
            # SQLite's schema editor runs a query on exit, which fails in turn and hides the cause.
            cause = error.__context__ if isinstance(error, transaction.TransactionManagementError) else error
            raise CommandError(
                f"The upgrade failed, and the database is as it was: {type(cause).__name__}: {cause}"
            ) from None


@contextmanager
def _prepare_sqlite() -> Iterator[None]:
    with lock_exclusively():
        try:
            upgrade_backup.write_backup()
        except (OSError, sqlite3.Error) as error:
            raise CommandError(f"The database was not upgraded, as it could not be backed up first: {error}") from None
        yield


@contextmanager
def _prepare_postgresql(installed_apps: set[str]) -> Iterator[None]:
    if locks.is_other_version_running(connection.connection):
        raise CommandError("Another version of Toolchat is using this database. Stop every node, then upgrade.")
    if apps.is_installed("procrastinate.contrib.django") and "procrastinate" not in installed_apps:
        # Its early migrations add enum values and use them, which one transaction cannot do.
        _apply_migrations("procrastinate")
    with connection.execute_wrapper(_execute_without_concurrently):
        yield


def _execute_without_concurrently(execute: Callable[..., Any], sql: Any, *args: Any) -> Any:
    """A transaction cannot build or drop an index concurrently, and with every node stopped there is no need."""
    return execute(sql.replace(" INDEX CONCURRENTLY ", " INDEX ") if isinstance(sql, str) else sql, *args)


def _apply_migrations(*app_labels: str) -> None:
    call_command("migrate", *app_labels, interactive=False, verbosity=0)
    gc.collect()  # frees thousands of historical model classes, which the server would otherwise freeze


def _lock_migrations() -> AbstractContextManager[Any]:
    if connection.vendor == "sqlite":
        return FileLock(settings.DATA_DIR / "migrate.lock")
    connection.ensure_connection()
    return locks.hold_lock(connection.connection, locks.MIGRATION_LOCK)
