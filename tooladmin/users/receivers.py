"""Audits users' changes to their own accounts, and deletes expired invitations."""

from typing import Any

from allauth.account.signals import password_changed, password_reset
from django.contrib.auth.models import User
from django.dispatch import receiver
from django.utils import timezone

from chat.accounts.models import Invitation
from chat.accounts.signals import account_changed
from chat.core.signals import maintenance_due
from tooladmin.models.audit import AuditEntry


@receiver(account_changed)
def record_account_change(sender: str, user: User, subject: object, **kwargs: Any) -> None:
    AuditEntry.record(user, sender, subject)


@receiver([password_changed, password_reset])
def record_new_password(user: User, **kwargs: Any) -> None:
    AuditEntry.record(user, "user.password_changed", user)


@receiver(maintenance_due)
def delete_expired_invitations(**kwargs: Any) -> None:
    Invitation.objects.filter(expires_at__lte=timezone.now()).delete()
