"""Personal API tokens. The account page and the REST API share these functions."""

from django.contrib.auth.models import User
from django.db.models import QuerySet

from chat.accounts.models import ApiToken, hash_token
from chat.accounts.signals import account_changed


def get_user_tokens(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(user=user).order_by("-pk")


def create_token(user: User, name: str) -> tuple[ApiToken, str]:
    """Return the new row and the plaintext token, which is not stored."""
    secret = ApiToken.issue_token(user, name)
    account_changed.send("token.created", user=user, subject=name)
    return ApiToken.objects.get(digest=hash_token(secret)), secret


def revoke_token(token: ApiToken) -> None:
    token.delete()
    account_changed.send("token.revoked", user=token.user, subject=token.name)
