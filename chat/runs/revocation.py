"""Revokes the credentials and runs of a user who loses access. Restoring access does not restore them."""

from typing import Any

from allauth.account.signals import password_reset
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import F
from django.db.models.signals import m2m_changed, post_save
from django.dispatch import receiver
from django.utils import timezone

from chat.accounts import identity
from chat.accounts.models import AccountState, ApiToken, Invitation
from chat.core import events
from chat.models import Assistant, Run
from chat.runs import decisions


@transaction.atomic
def revoke_credentials(user: User) -> None:
    """End the sessions, tokens, links, sockets and unfinished runs of `user`."""
    _delete_sessions(user)
    ApiToken.objects.filter(user=user).delete()
    _revoke_password_links(user=user)
    revoke_issued_links(user)
    for run_id in Run.objects.filter(user=user, finished_at=None).values_list("pk", flat=True):
        decisions.stop_run(run_id)
    events.recheck_access(user.pk)


def revoke_issued_links(admin: User) -> None:
    """Revoke the invitations and password links that `admin` made, with which they could regain access."""
    Invitation.objects.filter(invited_by=admin).delete()
    _revoke_password_links(password_link_issuer=admin)


def _revoke_password_links(**filters: User) -> None:
    AccountState.objects.filter(**filters).update(password_link_version=F("password_link_version") + 1)


def _delete_sessions(user: User) -> None:
    # Django stores the user's id only inside the encoded session data.
    sessions = Session.objects.filter(expire_date__gt=timezone.now()).iterator()
    keys = [session.pk for session in sessions if session.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=keys).delete()


@receiver(password_reset)
def revoke_after_password_reset(user: User, **kwargs: Any) -> None:
    """The new password has already invalidated the sessions and links."""
    ApiToken.objects.filter(user=user).delete()
    was_mailed = AccountState.objects.filter(user=user, password_link_issuer=None).exists()
    if was_mailed and not identity.is_verified(user, "email"):
        # Someone else may have signed up with this address and connected their own identity.
        SocialAccount.objects.filter(user=user).delete()


@receiver(m2m_changed, sender=User.groups.through)
@receiver(m2m_changed, sender=Assistant.groups.through)
def stop_runs_after_group_change(action: str, **kwargs: Any) -> None:
    if action.startswith("post_"):
        transaction.on_commit(decisions.stop_unauthorized_runs)


@receiver(post_save, sender=Assistant)
def stop_runs_after_assistant_change(instance: Assistant, created: bool, **kwargs: Any) -> None:
    if not created:
        transaction.on_commit(lambda: decisions.stop_unauthorized_runs(assistant=instance))


@receiver(post_save, sender=User)
def stop_runs_after_user_change(instance: User, created: bool, update_fields: Any, **kwargs: Any) -> None:
    if not created and (update_fields is None or {"is_active", "is_superuser"} & update_fields):
        transaction.on_commit(lambda: decisions.stop_unauthorized_runs(user=instance.pk))
