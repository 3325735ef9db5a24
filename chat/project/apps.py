import logging
from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.conf import settings

from chat.core import signals
from chat.core.log_formatters import RUN_LOGGER_NAME

# Modules that define or use models cannot load before the app registry does.
lazy from chat.conversations import attachments, pending_files
lazy from chat.conversations.archive.importer import delete_incomplete_imports
lazy from chat.project import handler_check, storage_cleanup, upgrade_backup
lazy from chat.runs import metrics
lazy from chat.runs.lifecycle import abort_conversation_runs
lazy from chat.runs.monitoring import report_on_commit
lazy from chat.web.socket.watcher import Watcher


class ChatConfig(AppConfig):
    name = "chat"

    def ready(self) -> None:
        import_module("chat.runs.revocation")  # connects its receivers
        signals.maintenance_due.connect(attachments.delete_expired_attachments)
        signals.maintenance_due.connect(delete_incomplete_imports)
        signals.maintenance_due.connect(pending_files.delete_due_files)
        signals.maintenance_due.connect(storage_cleanup.clean_storage)
        signals.conversations_deleting.connect(abort_conversation_runs)
        signals.conversations_erased.connect(upgrade_backup.delete_backup_on_commit)
        signals.server_starting.connect(pending_files.expire_interrupted_writes)
        signals.server_starting.connect(pending_files.record_orphaned_files)
        signals.server_starting.connect(handler_check.report_handler_mismatches)
        signals.server_starting.connect(expose_metrics)
        if settings.TOOLCHAT_METRICS_ADDRESS or logging.getLogger(RUN_LOGGER_NAME).isEnabledFor(logging.INFO):
            signals.run_ended.connect(report_on_commit)


def expose_metrics(**signal: Any) -> None:
    if settings.TOOLCHAT_METRICS_ADDRESS:
        metrics.start_metrics_server(settings.TOOLCHAT_METRICS_ADDRESS, count_sockets=lambda: Watcher.open_count)
