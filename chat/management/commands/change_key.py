import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from chat.project.instance_lock import lock_exclusively
from chat.project.secret_key import reencrypt_secrets
from chat.project.settings.environment import KEY_FILE


class Command(BaseCommand):
    help = (
        "Encrypts the stored secrets with the current key. The old key is TOOLCHAT_PREVIOUS_SECRET_KEY, "
        "or else the data directory's secret.key. The server must be stopped."
    )
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--discard", action="store_true", help="delete the secrets that neither key decrypts")

    def handle(self, *, discard: bool, **options: Any) -> None:
        stored_key = KEY_FILE.read_text() if KEY_FILE.exists() else ""
        previous_key = (os.environ.get("TOOLCHAT_PREVIOUS_SECRET_KEY") or stored_key).strip()
        with lock_exclusively():
            reencrypted_count, discarded_count = reencrypt_secrets(previous_key, discard)
            if stored_key and stored_key.strip() != settings.SECRET_KEY:
                KEY_FILE.replace(KEY_FILE.with_suffix(".previous"))  # only older backups need it
        self.stdout.write(f"Secrets encrypted with the current key: {reencrypted_count}.")
        if discarded_count:
            self.stdout.write(f"Secrets discarded: {discarded_count}. Enter them again in the dashboard.")
