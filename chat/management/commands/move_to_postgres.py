import sqlite3
from contextlib import closing
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from chat.project.backup import UPLOADS_NAME, copy_uploads
from chat.project.instance_lock import lock_exclusively
from chat.project.migration_runner import migrate_database
from chat.project.settings.environment import KEY_FILE
from chat.project.settings.infrastructure import SQLITE
lazy from chat.project.sqlite_import import copy_rows


class Command(BaseCommand):
    help = "Copies the SQLite database to the empty one at DATABASE_URL, and the uploads to their configured storage."
    requires_system_checks: list[str] = []

    def handle(self, **options: Any) -> None:
        database_path = SQLITE["NAME"]
        if connection.vendor != "postgresql":
            raise CommandError("Set DATABASE_URL to the PostgreSQL database to move to.")
        if not database_path.exists():
            raise CommandError(f"There is no {database_path}. Set TOOLCHAT_DATA_DIR to the directory to move from.")
        if KEY_FILE.exists() and KEY_FILE.read_text().strip() != settings.SECRET_KEY:
            raise CommandError(f"TOOLCHAT_SECRET_KEY must be the key in {KEY_FILE}, which encrypts the stored secrets.")

        with lock_exclusively(), closing(sqlite3.connect(database_path)) as source:
            migrate_database()
            # Files are copied first: that step is idempotent, and no row then refers to a missing file.
            self.stdout.write(f"{copy_uploads(settings.DATA_DIR / UPLOADS_NAME):>12,}  uploads")
            source.execute("BEGIN")  # one snapshot for all tables
            for table, row_count in copy_rows(source):
                self.stdout.write(f"{row_count:>12,}  {table}")
        self.stdout.write(f"Done. {database_path} is unchanged, and is not used while DATABASE_URL is set.")
