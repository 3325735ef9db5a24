"""Which of a user's username and email are verified, and so may reach a tool."""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db.models import F, Q

from chat.accounts.models import AccountState
from chat.tools.definition import Caller

VERIFIABLE_FIELDS = ("username", "email")
# A user without an email has none to verify.
HAS_UNVERIFIED_FIELD = ~Q(state__verified_username__iexact=F("username")) | (
    ~Q(state__verified_email__iexact=F("email")) & ~Q(email="")
)


def get_verified_value(user: User, field: str) -> str:
    """Return the value of `field`, or an empty string if it is not the value that was verified."""
    value = getattr(user, field)
    verified_value = getattr(user.state, f"verified_{field}") if hasattr(user, "state") else ""
    return value if value.lower() == verified_value.lower() else ""


def is_verified(user: User, field: str) -> bool:
    return bool(get_verified_value(user, field))


def set_verified(user: User, fields: Iterable[str], verified: bool = True) -> None:
    if values := {f"verified_{field}": getattr(user, field) if verified else "" for field in fields}:
        user.state, _ = AccountState.objects.update_or_create(user=user, defaults=values)


def build_caller(user: User) -> Caller:
    return Caller(user.pk, get_verified_value(user, "username"), get_verified_value(user, "email"))
