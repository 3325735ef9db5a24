"""Signal receivers for accounts. A change that may revoke access makes the user's open sockets reauthorize."""

from typing import Any

from allauth.account.models import EmailAddress
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_out
from django.db.models.signals import post_delete, post_save
from django.dispatch import Signal, receiver

from chat.accounts import identity
from chat.accounts.models import ApiToken
from chat.core import events

# For the audit log. `sender` is the action, such as "token.created". Arguments: `user` and `subject`.
account_changed = Signal()


@receiver(user_logged_out)
def recheck_access_on_logout(request: Any, user: User | None, **kwargs: Any) -> None:
    if user:
        # Django flushes the session only after this signal, so a socket could still find it valid.
        request.session.delete()
        events.recheck_access(user.pk)


@receiver([post_save, post_delete], sender=User)
def recheck_access_on_user_change(
    instance: User, created: bool = False, update_fields: Any = None, **kwargs: Any
) -> None:
    if not created and update_fields != {"last_login"}:
        events.recheck_access(instance.pk)


@receiver(post_delete, sender=ApiToken)
def recheck_access_on_token_deletion(instance: ApiToken, **kwargs: Any) -> None:
    events.recheck_access(instance.user_id)


@receiver(post_save, sender=User)
def delete_previous_emails(instance: User, created: bool, update_fields: Any, **kwargs: Any) -> None:
    """Delete replaced addresses from allauth's table, or it would keep sending reset links to them."""
    if not created and (update_fields is None or "email" in update_fields):
        EmailAddress.objects.filter(user=instance).exclude(email__iexact=instance.email).delete()


@receiver(post_save, sender=User)
def verify_created_superuser(instance: User, created: bool, **kwargs: Any) -> None:
    """Only `createsuperuser` inserts a row with `is_superuser`, so the operator supplied its values."""
    if created and instance.is_superuser:
        identity.set_verified(instance, identity.VERIFIABLE_FIELDS)
