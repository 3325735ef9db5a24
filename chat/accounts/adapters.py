"""Configures allauth's password accounts."""

import logging
from datetime import timedelta
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from chat.accounts import invitations, preferences, public_urls

logger = logging.getLogger(__name__)

SUPPRESSED_MESSAGE_TEMPLATES = {"account/messages/logged_in.txt", "account/messages/logged_out.txt"}


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.TOOLCHAT_OPEN_SIGNUP or invitations.get_session_invitation(request) is not None

    @transaction.atomic
    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        super().save_user(request, user, form)
        invitations.complete_signup(user, form.invitation)
        return user

    def post_login(self, request: HttpRequest, user: User, **kwargs: Any) -> HttpResponse:
        response = super().post_login(request, user, **kwargs)
        if "sociallogin" in (kwargs.get("signal_kwargs") or {}):
            # An absolute expiry, since each write to the session would extend the default one.
            request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))
        preferences.set_preference_cookies(user, response)
        return response

    def add_message(self, request: HttpRequest, level: int, template: str = "", *args: Any, **kwargs: Any) -> None:
        if template not in SUPPRESSED_MESSAGE_TEMPLATES:
            super().add_message(request, level, template, *args, **kwargs)

    def send_password_reset_mail(self, user: User, email: str, context: dict[str, Any]) -> None:
        # A password would let an SSO-only user sign in after the identity provider removed them.
        if user.has_usable_password():
            link = public_urls.create_password_link(self.request, user)
            send_mail(self.request, "accounts/mail/password", email, {"username": user.username, "link": link})


def send_mail(request: HttpRequest, template: str, address: str, context: dict[str, Any]) -> bool:
    """Return whether the mail server accepted the message. On failure, log the cause and notify the user."""
    try:
        AccountAdapter().send_mail(template, address, context)
    except OSError as error:
        logger.error("Mail could not be sent: %r", error)
        messages.error(request, _("The email could not be sent. An admin can find the cause in the server's log."))
        return False
    return True
