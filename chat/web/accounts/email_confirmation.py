"""Verifies an email address through a mailed link."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core import signing
from django.core.cache import cache
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_GET, require_POST

from chat.accounts import identity, public_urls
from chat.accounts.access import SignedInRequest
from chat.accounts.adapters import send_mail
from chat.accounts.signals import account_changed

SALT = "toolchat.email_confirmation"
LINK_LIFETIME_SECONDS = 24 * 3600
RESEND_INTERVAL_SECONDS = 300


@login_required
@require_POST
def send_confirmation(request: SignedInRequest) -> HttpResponse:
    user = request.user
    throttle_key = f"{SALT}:{user.pk}"
    if not (settings.TOOLCHAT_SENDS_MAIL and user.email):
        messages.error(request, _("Ask an admin to verify your account."))
    elif not cache.add(throttle_key, True, RESEND_INTERVAL_SECONDS):
        messages.info(request, _("A link was sent in the last five minutes. Check your email."))
    else:
        link = public_urls.build_public_url(
            request, "accounts:confirm_email", signing.dumps([user.pk, user.email], salt=SALT)
        )
        if send_mail(request, "accounts/mail/confirmation", user.email, {"username": user.username, "link": link}):
            messages.success(request, _("A confirmation link was sent to %(email)s.") % {"email": user.email})
        else:
            cache.delete(throttle_key)
    return redirect("accounts:preferences")


@login_required
@require_GET
def confirm_email(request: SignedInRequest, token: str) -> HttpResponse:
    """Requires the account's session: the address's real owner, or a mail scanner, may open an impostor's link."""
    user = request.user
    try:
        is_valid = signing.loads(token, salt=SALT, max_age=LINK_LIFETIME_SECONDS) == [user.pk, user.email]
    except signing.BadSignature:
        is_valid = False
    if not is_valid:
        messages.error(request, _("This link has expired or belongs to another account."))
    elif not identity.is_verified(user, "email"):
        identity.set_verified(user, ["email"])
        account_changed.send("user.email_confirmed", user=user, subject=user)
        messages.success(request, _("Your email address is verified."))
    return redirect("accounts:preferences")
