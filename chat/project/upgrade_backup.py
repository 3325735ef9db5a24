"""The copy of the SQLite database from before the last upgrade, for going back to the previous version."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection, transaction

from chat.project.scratch import create_scratch_directory

FILE_NAME = "before-upgrade.sqlite3"
LIFETIME_SECONDS = 7 * 24 * 3600


def copy_database(target: Path) -> None:
    """Copy the live database in one read transaction, which blocks no writer."""
    target.touch(mode=0o600)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as source, closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


def write_backup() -> None:
    with create_scratch_directory(settings.DATA_DIR) as directory:
        copy_database(directory / FILE_NAME)
        (directory / FILE_NAME).replace(settings.DATA_DIR / FILE_NAME)


def delete_backup() -> None:
    (settings.DATA_DIR / FILE_NAME).unlink(missing_ok=True)


def delete_backup_on_commit(**signal: Any) -> None:
    """The backup must not keep text that has been erased since."""
    transaction.on_commit(delete_backup, robust=True)


def delete_expired_backup() -> None:
    with suppress(FileNotFoundError):
        if (settings.DATA_DIR / FILE_NAME).stat().st_mtime < time.time() - LIFETIME_SECONDS:
            delete_backup()
