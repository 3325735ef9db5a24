import shutil
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections, transaction

from chat.models import Run, ToolCall
from chat.project import backup
from chat.project.instance_lock import lock_instance
from chat.project.migration_runner import migrate_database
from chat.project.scratch import create_scratch_directory
from chat.runs import lifecycle
from chat.tools import pipeline
from chat.tools.definition import Status

# The results for write calls that had not been sent when the backup was taken.
UNSENT_CALL_MESSAGES = {
    Status.AWAITING_APPROVAL: "This call was waiting for approval when the backup that this server was restored from "
    "was taken. There is no record of whether it was approved afterwards.",
    Status.READY: "This call had not started when the backup that this server was restored from was taken. "
    "There is no record of whether it ran afterwards.",
}


class Command(BaseCommand):
    help = "Puts a backup's data into the data directory. The server must be stopped."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("archive", type=Path)
        parser.add_argument("--replace", action="store_true", help="move the present data aside")

    def handle(self, *, archive: Path, replace: bool, **options: Any) -> None:
        backup.require_embedded_database()
        data_directory = settings.DATA_DIR
        with lock_instance(), create_scratch_directory(data_directory) as scratch_directory:
            has_data = any((data_directory / name).exists() for name in (backup.DATABASE_NAME, backup.UPLOADS_NAME))
            if has_data and not replace:
                raise CommandError(f"{data_directory} already holds data. Add --replace to move it aside.")
            try:
                is_key_matching = backup.extract_archive(archive, scratch_directory)
            except OSError as error:
                raise CommandError(f"Nothing was restored: {error}") from None
            connections.close_all()
            replaced_directory = backup.install_data(scratch_directory)
            if has_data:
                self.stdout.write(
                    f"The previous data is in {replaced_directory}. Delete it when you no longer need it."
                )
            else:
                shutil.rmtree(replaced_directory)
            # Migrations may encrypt values, and the key was read before the archive's replaced it.
            settings.SECRET_KEY = backup.read_effective_key(data_directory) or settings.SECRET_KEY
            migrate_database(check_key=False)
            stop_unfinished_runs()
        if not is_key_matching:
            self.stderr.write(
                "The backup was made with another key. Set TOOLCHAT_SECRET_KEY as it was then,"
                " or run: toolchat change_key"
            )
        self.stdout.write(f"Restored {archive}.")


@transaction.atomic
def stop_unfinished_runs() -> None:
    """Abort the runs. They may have continued after the backup, so resuming them could repeat a write."""
    for status, message in UNSENT_CALL_MESSAGES.items():
        outcome = pipeline.build_rejection(Status.OUTCOME_UNKNOWN, f"{message} {pipeline.UNKNOWN_OUTCOME_MESSAGE}")
        ToolCall.objects.filter(status=status, version__read_only=False).update(
            **lifecycle.build_outcome_fields(outcome)
        )
    for run in Run.objects.filter(finished_at=None):
        lifecycle.abort_run(run)
