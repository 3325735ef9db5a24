"""Signal receivers for setup. Imports are lazy because forms and serializers would slow every start."""

import os
from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from chat.core.signals import server_starting
from chat.models import Provider
from tooladmin.models.setup import EmbeddedModel
from tooladmin.setup import first_admin
lazy from tooladmin.setup import environment_setup
lazy from tooladmin.setup.embedded import provider_records
lazy from tooladmin.setup.embedded.model_manager import manager

SETUP_PATH = "/dashboard/setup/"  # `reverse` would import every page


@receiver(server_starting)
def run_startup_setup(url: str, write_line: Callable[[str], None], **kwargs: Any) -> None:
    if any(name.startswith(("TOOLCHAT_ADMIN_", "TOOLCHAT_PROVIDER_")) for name in os.environ):
        environment_setup.apply_environment(os.environ)
    if token := first_admin.issue_token():
        write_line(
            f"To create the first admin, open this link. It works once.\n\n    {url}{SETUP_PATH}admin/{token}/\n"
        )
    if EmbeddedModel.objects.exists():
        manager.resume_model()


@receiver(post_save, sender=Provider)
def stop_retired_model(instance: Provider, **kwargs: Any) -> None:
    if instance.retired_at and (record := EmbeddedModel.objects.filter(provider=instance).first()):
        provider_records.delete_model(None, record)
        transaction.on_commit(manager.stop)
