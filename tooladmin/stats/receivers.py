"""Updates the tallies during maintenance and when a user is deleted."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models.signals import post_delete
from django.dispatch import receiver

from chat.core import signals
from tooladmin.stats import rollups


@receiver(signals.maintenance_due)
def update_rollups(**_: Any) -> None:
    rollups.aggregate_finished_runs()


@receiver(post_delete, sender=User)
def anonymize_deleted_user(instance: User, **_: Any) -> None:
    rollups.anonymize_user(instance.pk)
