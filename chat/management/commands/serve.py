import socket
from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections

from chat.core import disk_space, signals
from chat.project.instance_lock import lock_instance
from chat.project.migration_runner import migrate_database
from chat.project.scratch import create_scratch_directory
from chat.project.server import Server


class Command(BaseCommand):
    help = "Migrates the database, then serves the chat, the dashboard and the API."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        with lock_instance(), create_listener(host, port) as listener, ExitStack() as stack:
            with disk_space.use_reserve():
                # Django's temporary files for large uploads would otherwise outlive a crash.
                settings.FILE_UPLOAD_TEMP_DIR = str(stack.enter_context(create_scratch_directory(settings.DATA_DIR)))
                migrate_database()
                url = settings.PUBLIC_URL or f"http://127.0.0.1:{listener.getsockname()[1]}"
                self.write_line(f"Toolchat is at {url}")
                signals.server_starting.send(sender=type(self), url=url, write_line=self.write_line)
            disk_space.fill_reserve()
            connections.close_all()
            Server().run([listener])

    def write_line(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()


def create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another with --host or --port.") from None
