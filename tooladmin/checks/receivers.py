"""Removes a deleted check's content from its trials."""

from typing import Any

from django.db.models.signals import pre_delete
from django.dispatch import receiver

from tooladmin.models.checks import Check, Trial


@receiver(pre_delete, sender=Check)
def clear_trial_content(instance: Check, **kwargs: Any) -> None:
    # The first update locks every row, so a trial that finishes concurrently cannot store its replies afterwards.
    instance.trials.update(detail="", expectation={}, replies=[])
    instance.trials.filter(verdict=Trial.Verdict.PENDING).update(verdict=Trial.Verdict.ERROR)
