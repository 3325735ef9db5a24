from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections
lazy import uvloop

from chat.project.apps import expose_metrics
from chat.project.handler_check import report_handler_mismatches
from chat.project.instance_lock import lock_instance
from chat.project.migration_runner import migrate_database
lazy from chat.project.worker import run_worker


class Command(BaseCommand):
    help = "Executes runs, when Toolchat is on several machines."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=int, default=500, help="runs at once (default: %(default)s)")

    def handle(self, *, concurrency: int, **options: Any) -> None:
        if not settings.TOOLCHAT_CLUSTER:
            raise CommandError("Workers need DATABASE_URL and REDIS_URL. Without them, `serve` executes runs itself.")
        if concurrency < 1:
            raise CommandError("--concurrency must be 1 or more.")

        with lock_instance():
            migrate_database()
            report_handler_mismatches()
            expose_metrics()
            connections.close_all()
            uvloop.run(run_worker(concurrency, on_ready=self.report_ready))

    def report_ready(self) -> None:
        self.stdout.write("The worker is ready.")
        self.stdout.flush()
