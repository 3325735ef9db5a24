"""Builds the absolute URLs that are sent to users by email or shown to an admin."""

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import F
from django.http import HttpRequest
from django.urls import reverse

from chat.accounts.models import AccountState


def build_public_url(request: HttpRequest, url_name: str, *args: str) -> str:
    path = reverse(url_name, args=args)
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def create_password_link(request: HttpRequest, user: User, issuer: User | None = None) -> str:
    """Return a single-use password reset URL, and revoke earlier ones. An emailed link has no `issuer`."""
    AccountState.objects.get_or_create(user=user)
    AccountState.objects.filter(user=user).update(
        password_link_version=F("password_link_version") + 1, password_link_issuer=issuer
    )
    token = default_token_generator.make_token(user)
    return build_public_url(request, "account_reset_password_from_key", user_pk_to_url_str(user), token)
