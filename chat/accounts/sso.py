"""Single sign-on through OpenID Connect: sign-up rules, and the mapping of identities to users."""

import logging
from typing import Any, NoReturn

from allauth.account.models import EmailAddress
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from requests import RequestException

from chat.accounts import identity, invitations
from chat.accounts.models import Invitation, hash_token
from chat.accounts.signals import account_changed

logger = logging.getLogger(__name__)


def get_provider_name() -> str:
    """Return an empty string if single sign-on is disabled."""
    provider = settings.SOCIALACCOUNT_PROVIDERS.get("openid_connect")
    return provider["APP"]["name"] if provider else ""


def is_connected(user: User) -> bool:
    """Whether `user` has an identity at the configured issuer."""
    return SocialAccount.objects.filter(user=user, extra_data__server_url=get_server_url()).exists()


def get_server_url() -> str:
    provider = settings.SOCIALACCOUNT_PROVIDERS.get("openid_connect")
    return provider["APP"]["settings"]["server_url"] if provider else ""


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: dict[str, Any]) -> User:
        """allauth calls this before it looks up the identity, which it would key by subject alone."""
        account = sociallogin.account
        id_token = account.extra_data.get("id_token", {})
        if str(id_token.get("sub")) != account.uid:
            raise OAuth2Error("The ID token is missing, or its sub differs from that of the UserInfo response.")
        account.uid = hash_token(f"{id_token['iss']}\n{account.uid}")
        account.extra_data["server_url"] = get_server_url()
        email = parse_verified_email(account.extra_data)
        sociallogin.email_addresses = [EmailAddress(email=email, verified=True, primary=True)] if email else []
        if email:
            data = data | {"email": email}
        elif "tid" in id_token and "xms_edov" not in id_token:
            logger.warning("Entra ID verified no email. Add the optional claims email and xms_edov to the ID token.")
        return super().populate_user(request, sociallogin, data)

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        if sociallogin.is_existing:
            verify_from_claims(sociallogin.user, sociallogin)
        elif sociallogin.state.get("process") == "connect":
            if isinstance(request.user, User):
                verify_from_claims(request.user, sociallogin)
                account_changed.send("user.sso_connected", user=request.user, subject=request.user)
        elif existing_user := invitations.find_user_by_email(sociallogin.user.email):
            # A matching email does not prove ownership. Connect only an account that was never used.
            if existing_user.has_usable_password():
                abort_login(
                    request, _("An account has this email already. Sign in with its password, then connect it.")
                )
            if not get_verified_email(sociallogin) or existing_user.last_login:
                abort_login(request, _("An account has this email already. Ask an admin for a password link to it."))
            sociallogin.connect(request, existing_user)
            account_changed.send("user.sso_connected", user=existing_user, subject=existing_user)

    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        domains = settings.TOOLCHAT_OIDC_DOMAINS
        email = get_verified_email(sociallogin)
        is_domain_allowed = "*" in domains or (email and email.rpartition("@")[2] in domains)
        return bool(is_domain_allowed or find_invitation(request, sociallogin))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: SocialLogin, form: Any = None) -> User:
        invitation = find_invitation(request, sociallogin)
        if invitation and invitation.email and not get_verified_email(sociallogin):
            if invitations.find_user_by_email(invitation.email):
                raise PermissionDenied
            sociallogin.user.email = invitation.email
        user = super().save_user(request, sociallogin, form)
        verify_from_claims(user, sociallogin)
        invitations.complete_signup(user, invitation)
        return user

    def get_connect_redirect_url(self, request: HttpRequest, socialaccount: SocialAccount) -> str:
        return reverse("accounts:security")

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        logger.warning("Single sign-on failed: %r", exception or request.GET.get("error") or error)
        abort_login(request, _("Single sign-on was cancelled or did not succeed. Try again."))


def parse_verified_email(responses: dict[str, Any]) -> str:
    """Entra ID sends no `email_verified`. Its ID token has `xms_edov` if the email's domain is verified."""
    for claims in (responses.get("userinfo", {}), responses["id_token"]):
        email, verified_claim = str(claims.get("email") or ""), claims.get("email_verified", claims.get("xms_edov"))
        # The lower case of some non-ASCII letters, such as the Kelvin sign, is ASCII: another person's address.
        if email and email.isascii() == email.lower().isascii() and str(verified_claim).lower() in ("true", "1"):
            return email.lower()
    return ""


def verify_from_claims(user: User, sociallogin: SocialLogin) -> None:
    """A username that allauth generated, or that belongs to an identity with an unverified email, is not verified."""
    if user.email and user.email.lower() == get_verified_email(sociallogin):
        responses = sociallogin.account.extra_data
        claims = responses.get("userinfo", {}) | responses["id_token"]
        has_username = claims.get("preferred_username") == user.username
        identity.set_verified(user, ["email", "username"] if has_username else ["email"])


def get_verified_email(sociallogin: SocialLogin) -> str:
    return next((address.email.lower() for address in sociallogin.email_addresses if address.verified), "")


def find_invitation(request: HttpRequest, sociallogin: SocialLogin) -> Invitation | None:
    email = get_verified_email(sociallogin)
    return (
        invitations.get_session_invitation(request)
        or Invitation.filter_pending().exclude(email="").filter(email=email).first()
    )


def redirect_with_error(request: HttpRequest, message: str) -> HttpResponse:
    messages.error(request, message)
    return redirect("accounts:security" if request.user.is_authenticated else "account_login")


def abort_login(request: HttpRequest, message: str) -> NoReturn:
    raise ImmediateHttpResponse(redirect_with_error(request, message))


@require_POST
def start_login(request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        return views.login(request, provider_id)
    except RequestException as error:
        logger.error("The single sign-on provider did not answer: %r", error)
        return redirect_with_error(request, _("The single sign-on provider cannot be reached. Try again shortly."))
