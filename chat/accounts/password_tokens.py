"""The signature of password links."""

from typing import Any

from django.contrib.auth.tokens import PasswordResetTokenGenerator

from chat.accounts.models import AccountState


class RevocableTokenGenerator(PasswordResetTokenGenerator):
    """Django signs the password hash, the email and the last sign-in. This adds `password_link_version`."""

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        version = AccountState.objects.filter(user=user).values_list("password_link_version", flat=True).first()
        return f"{super()._make_hash_value(user, timestamp)}|{version}"
