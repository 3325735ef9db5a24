"""Stores an invitation in the session, and applies it at sign-up."""

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

from chat.accounts import identity
from chat.accounts.models import Invitation, hash_token
from chat.accounts.roles import set_role
from chat.accounts.signals import account_changed

SESSION_KEY = "invitation"


def set_session_invitation(request: HttpRequest, token: str) -> None:
    request.session[SESSION_KEY] = hash_token(token)


def get_session_invitation(request: HttpRequest) -> Invitation | None:
    """Return the pending invitation whose link was opened in this session."""
    token_digest = request.session.get(SESSION_KEY)
    return Invitation.filter_pending().filter(digest=token_digest).first() if token_digest else None


def complete_signup(user: User, invitation: Invitation | None) -> None:
    """Consume `invitation` and apply it to `user`. Call inside the transaction that creates `user`."""
    if invitation:
        groups = list(invitation.groups.all())
        deleted_count, _ = Invitation.objects.filter(pk=invitation.pk).delete()
        if not deleted_count:  # a concurrent sign-up consumed the invitation
            raise PermissionDenied
        set_role(user, invitation.role)
        user.groups.set(groups)
        if invitation.email and invitation.email == user.email:
            identity.set_verified(user, ["email"])
    account_changed.send("user.joined", user=user, subject=user)


def find_user_by_email(email: str) -> User | None:
    return User.objects.filter(email__iexact=email).first() if email else None
