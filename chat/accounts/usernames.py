"""Case-insensitive usernames. The databases' own `iexact` handles only ASCII on SQLite and in a C locale."""

import re
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import EmptyResultSet
from django.db.models.lookups import Regex

MAX_USERNAME_LENGTH = 150


class UnicodeIExact(Regex):
    """Compiles "Ян" to the pattern `^(?:Я|я)(?:Н|н)$`."""

    def process_rhs(self, compiler: Any, connection: Any) -> Any:
        sql, (username,) = super().process_rhs(compiler, connection)
        if len(str(username)) > MAX_USERNAME_LENGTH:
            raise EmptyResultSet
        return sql, [f"^{''.join(map(_build_character_pattern, str(username)))}$"]


def _build_character_pattern(character: str) -> str:
    variants = {character, character.lower(), character.upper(), character.casefold()}
    return f"(?:{'|'.join(re.escape(variant) for variant in sorted(variants) if len(variant) == 1)})"


# Registered on the field, so that allauth's sign-in and sign-up queries use it too.
User._meta.get_field("username").register_lookup(UnicodeIExact, "iexact")


def find_user(username: str) -> User | None:
    """An exact match wins, since existing usernames may differ only in case."""
    users = list(User.objects.filter(username__iexact=username).order_by("pk"))
    return min(users, key=lambda user: user.username != username, default=None)
