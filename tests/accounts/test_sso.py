"""Single sign-on against a real OpenID Connect provider on the loopback interface."""

import socket
from datetime import timedelta
from importlib import import_module

import httpx
import pytest
from allauth.socialaccount.models import SocialAccount
from django.apps import apps
from django.contrib.auth.models import User
from django.utils import timezone
lazy from oidc_provider_mock import run_server_in_thread

from chat.accounts import sso
from tests.accounts.actions import get_signed_in_username, get_verified_fields
from tests.support.oidc import build_sso_settings, register_identity

pytestmark = pytest.mark.django_db
SSO_LOGIN_PATH = "/accounts/oidc/sso/login/"


@pytest.fixture
def sign_in_with_sso(client, settings, oidc_issuer):
    settings.SOCIALACCOUNT_PROVIDERS = build_sso_settings(oidc_issuer)

    def sign_in(email="new@example.test", verified=True, process="login", action="", **claims):
        issuer = sso.get_server_url()
        subject = register_identity(
            issuer, email, **claims | ({} if verified is None else {"email_verified": verified})
        )
        authorization_url = client.post(SSO_LOGIN_PATH, {"process": process}).url
        assert "code_challenge=" in authorization_url
        callback_url = httpx.post(authorization_url, data={"sub": subject, "action": action}, trust_env=False).headers[
            "location"
        ]
        response = client.get(callback_url)
        return client.get(response.url) if response.status_code == 302 and response.url != "/" else response

    return sign_in


def test_unknown_identity_is_rejected_by_default(sign_in_with_sso):
    assert "You need an invitation" in sign_in_with_sso().text
    assert not User.objects.exists()


@pytest.mark.parametrize(
    ("domains", "email", "verified", "expects_sign_up"),
    [
        (["example.test"], "new@Example.test", True, True),
        (["example.test"], "new@example.test", False, False),
        (["example.test"], "new@notexample.test", True, False),
        (["*"], "new@other.test", False, True),
    ],
)
def test_sign_up_requires_a_verified_email_in_an_allowed_domain(
    client, sign_in_with_sso, settings, domains, email, verified, expects_sign_up
):
    settings.TOOLCHAT_OIDC_DOMAINS = domains
    sign_in_with_sso(email, verified)
    assert bool(get_signed_in_username(client)) == expects_sign_up


def test_new_identity_is_a_member_and_never_takes_an_existing_username(client, sign_in_with_sso, settings, admin):
    settings.TOOLCHAT_OIDC_DOMAINS = ["*"]
    sign_in_with_sso(preferred_username="admin", given_name="New")
    user = User.objects.get(username=get_signed_in_username(client))
    assert (user.first_name, user.is_superuser, user.has_usable_password()) == ("New", False, False)
    assert "has no password" in client.get("/accounts/security/").text
    client.logout()
    sign_in_with_sso()
    assert get_signed_in_username(client) == user.username


@pytest.mark.parametrize("by_link", [True, False])
def test_invitation_is_matched_by_link_or_email(client, sign_in_with_sso, admin, create_api_client, by_link):
    invitation = create_api_client(admin).post(
        "/api/invitations/", {"role": "admin", "email": "" if by_link else "new@example.test"}
    )
    if by_link:
        client.get(invitation.json()["link"])
    sign_in_with_sso()
    assert User.objects.get(username=get_signed_in_username(client)).is_superuser
    assert create_api_client(admin).get("/api/invitations/").json()["results"] == []


def test_an_account_in_use_is_connected_only_by_its_owner(client, sign_in_with_sso, settings, owner):
    settings.TOOLCHAT_OIDC_DOMAINS = ["*"]
    assert "Sign in with its password" in sign_in_with_sso(owner.email).text
    assert get_signed_in_username(client) == ""
    client.force_login(owner)
    assert "Connected" in sign_in_with_sso(owner.email, process="connect").text
    client.logout()
    sign_in_with_sso(owner.email)
    assert get_signed_in_username(client) == "owner"


@pytest.mark.parametrize("verified", [True, False])
def test_an_account_that_an_admin_prepared_needs_a_verified_address(
    client, sign_in_with_sso, admin, create_api_client, verified
):
    create_api_client(admin).post("/api/users/", {"username": "prepared", "email": "new@example.test"})
    sign_in_with_sso(verified=verified)
    assert get_signed_in_username(client) == ("prepared" if verified else "")
    assert sso.is_connected(User.objects.get(username="prepared")) == verified


def test_deactivated_user_is_rejected(client, sign_in_with_sso, settings):
    settings.TOOLCHAT_OIDC_DOMAINS = ["*"]
    sign_in_with_sso()
    client.logout()
    User.objects.update(is_active=False)
    assert "deactivated" in sign_in_with_sso().text
    assert get_signed_in_username(client) == ""


def test_denied_authorization_redirects_to_sign_in(sign_in_with_sso):
    assert "cancelled or did not succeed" in sign_in_with_sso(action="deny").text


def test_unreachable_provider_is_reported(client, settings):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        settings.SOCIALACCOUNT_PROVIDERS = build_sso_settings(f"http://127.0.0.1:{unused_socket.getsockname()[1]}")
        assert "cannot be reached" in client.post(SSO_LOGIN_PATH, follow=True).text


def test_without_a_provider_there_is_no_single_sign_on(client):
    assert client.post(SSO_LOGIN_PATH).status_code == 404
    assert SSO_LOGIN_PATH not in client.get("/accounts/login/").text


def test_connecting_requires_a_session_and_an_unconnected_identity(client, sign_in_with_sso, owner, outsider):
    sign_in_with_sso(process="connect")
    assert get_signed_in_username(client) == ""
    for user in (owner, outsider):
        client.force_login(user)
        sign_in_with_sso(process="connect")
    assert (sso.is_connected(owner), sso.is_connected(outsider)) == (True, False)


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"preferred_username": "new"}, ["username", "email"]),
        ({"preferred_username": "owner"}, ["email"]),
        ({}, ["email"]),
        ({"preferred_username": "new", "verified": False}, []),
        ({"verified": None}, []),
    ],
)
def test_only_values_that_the_provider_asserts_are_verified(
    client, sign_in_with_sso, settings, owner, claims, expected
):
    settings.TOOLCHAT_OIDC_DOMAINS = ["*"]
    sign_in_with_sso(**claims)
    assert get_verified_fields(User.objects.get(username=get_signed_in_username(client))) == expected


def test_later_sign_in_verifies_the_email(client, sign_in_with_sso, settings):
    settings.TOOLCHAT_OIDC_DOMAINS = ["*"]
    sign_in_with_sso(verified=False)
    sign_in_with_sso()
    assert get_verified_fields(User.objects.get()) == ["email"]


@pytest.mark.parametrize(
    ("id_token", "expected"),
    [
        ({"email": "Ada@corp.example", "xms_edov": True}, "ada@corp.example"),
        ({"email": "ada@corp.example", "xms_edov": "1"}, "ada@corp.example"),
        ({"email": "ada@corp.example", "xms_edov": False}, ""),
        ({"email": "ada@corp.example", "email_verified": "false"}, ""),
        ({"email": "ada@corp.example", "tid": "tenant"}, ""),
        ({"xms_edov": True}, ""),
        ({"email": "\N{KELVIN SIGN}im@corp.example", "email_verified": True}, ""),
    ],
)
def test_id_token_verifies_only_its_own_email(id_token, expected):
    assert sso.parse_verified_email({"userinfo": {"email": "ceo@corp.example"}, "id_token": id_token}) == expected


@pytest.mark.parametrize("is_domain_verified", [True, False])
def test_entra_user_joins_by_verified_domain(client, sign_in_with_sso, settings, is_domain_verified):
    settings.TOOLCHAT_OIDC_DOMAINS = ["example.test"]
    sign_in_with_sso(verified=None, xms_edov=is_domain_verified)
    assert bool(get_signed_in_username(client)) == is_domain_verified


def test_addressed_invitation_replaces_an_unverified_email(client, sign_in_with_sso, admin, create_api_client):
    client.get(create_api_client(admin).post("/api/invitations/", {"email": "invited@example.test"}).json()["link"])
    sign_in_with_sso("ceo@example.test", verified=None)
    user = User.objects.get(username=get_signed_in_username(client))
    assert (user.email, get_verified_fields(user)) == ("invited@example.test", ["email"])


def test_migrated_identity_signs_in_only_at_its_own_issuer(client, sign_in_with_sso, settings, oidc_issuer):
    user = User.objects.create_user("existing", "new@example.test", last_login="2026-01-01T00:00Z")
    id_token = {"iss": oidc_issuer, "sub": "new-example.test"}
    SocialAccount.objects.create(user=user, provider="sso", uid=id_token["sub"], extra_data={"id_token": id_token})
    import_module("chat.accounts.migrations.0003_key_identities_by_issuer").add_issuers(apps, None)
    assert sso.is_connected(user)
    sign_in_with_sso()
    assert get_signed_in_username(client) == "existing"
    client.logout()
    with run_server_in_thread() as server:
        settings.SOCIALACCOUNT_PROVIDERS = build_sso_settings(f"http://localhost:{server.server_port}")
        assert "Ask an admin for a password link" in sign_in_with_sso().text
    assert get_signed_in_username(client) == "" and not sso.is_connected(user)


def test_credentials_expire_without_a_new_sign_in_at_the_provider(
    client, sign_in_with_sso, settings, create_api_client
):
    settings.TOOLCHAT_OIDC_DOMAINS = ["*"]
    sign_in_with_sso()
    assert client.session.get_expiry_date() == client.session.get_expiry_date()  # absolute, not relative to now
    token_client = create_api_client(User.objects.get())
    User.objects.update(last_login=timezone.now() - timedelta(days=31))
    assert "single sign-on" in token_client.get("/api/me/").json()["detail"]
    client.logout()
    sign_in_with_sso()
    assert token_client.get("/api/me/").status_code == 200
