from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.core.management import CommandError

from chat.accounts.usernames import find_user
from chat.runs.revocation import revoke_credentials


class Command(changepassword.Command):
    help = "Resets a user's password, and revokes their sessions, tokens and links."

    def handle(self, *args: Any, username: str | None, **options: Any) -> str | None:
        if not (user := find_user(username or "")):
            raise CommandError(f"No user has the username {username!r}.")
        message = super().handle(*args, username=user.username, **options)
        revoke_credentials(user)
        return message
