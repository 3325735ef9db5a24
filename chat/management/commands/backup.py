import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.utils import timezone

from chat.core.errors import UploadsUnavailable
from chat.project import backup


class Command(BaseCommand):
    help = "Writes the database, the uploads and the key to one archive. Safe while the server runs."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "target", nargs="?", type=Path, default=Path(), help="a new file, or a directory to put it in"
        )

    def handle(self, *, target: Path, **options: Any) -> None:
        backup.require_embedded_database()
        if not (settings.DATA_DIR / backup.DATABASE_NAME).exists():
            raise CommandError(f"There is no database in {settings.DATA_DIR}. Is TOOLCHAT_DATA_DIR right?")
        if target.is_dir():
            target /= f"toolchat-{timezone.now():%Y%m%d-%H%M%S}.zip"
        if target.exists():
            raise CommandError(f"{target} already exists. Choose another name.")
        if not target.parent.is_dir():
            raise CommandError(f"There is no directory {target.parent}.")
        try:
            missing_uploads = backup.write_archive(target)
        except (OSError, sqlite3.Error, UploadsUnavailable) as error:
            raise CommandError(f"No backup was written: {error}") from None
        self.stdout.write(str(target))
        if missing_uploads:
            raise CommandError(f"The backup lacks uploads that are missing from storage: {', '.join(missing_uploads)}")
