import re
import socket

import pytest
from django.core.mail import mailers
from django.test import Client

from tests.accounts.actions import (
    NEW_PASSWORD,
    NEW_PASSWORD_FIELDS,
    get_signed_in_username,
    set_password_by_link,
    sign_in,
)
from tests.conftest import PASSWORD
from tests.support.oidc import load_account_settings
from tooladmin.models.audit import AuditEntry


@pytest.fixture
def outbox(settings, mailoutbox):
    settings.TOOLCHAT_SENDS_MAIL = True
    return mailoutbox


def request_password_reset(client, email):
    return client.post("/accounts/password/reset/", {"email": email}, follow=True)


@pytest.mark.parametrize("login", ["owner", "Owner ", "OWNER@example.test"])
def test_sign_in_accepts_username_or_email(client, owner, login):
    assert sign_in(client, login).url == "/"
    assert get_signed_in_username(client) == "owner"


def test_failed_sign_ins_are_throttled(client, owner):
    for _ in range(5):
        assert "not correct" in sign_in(client, "owner", "a guess").text
    assert "Too many failed login attempts" in sign_in(client, "owner").text
    assert get_signed_in_username(client) == ""


def test_sign_in_ignores_an_external_redirect(client, owner):
    form = {"login": "owner", "password": PASSWORD, "next": "https://elsewhere.test/"}
    assert client.post("/accounts/login/", form).url == "/"


def test_deactivated_user_sees_the_reason(client, owner):
    owner.is_active = False
    owner.save()
    assert "deactivated" in client.get(sign_in(client, "owner").url).text
    assert get_signed_in_username(client) == ""


def test_password_change_ends_other_sessions(client, owner):
    other_client = Client()
    other_client.force_login(owner)
    client.force_login(owner)
    assert (
        "oldpassword"
        in client.post("/accounts/security/", {"oldpassword": "no", **NEW_PASSWORD_FIELDS}).context["form"].errors
    )
    client.post("/accounts/security/", {"oldpassword": PASSWORD, **NEW_PASSWORD_FIELDS})
    assert (get_signed_in_username(client), get_signed_in_username(other_client)) == ("owner", "")
    assert AuditEntry.objects.get().action == "user.password_changed"


def test_without_mail_the_reset_page_points_to_an_admin(client, owner, mailoutbox):
    assert "Ask an admin" in request_password_reset(client, owner.email).text
    assert mailoutbox == []


def test_a_mailed_link_works_once(client, owner, outbox, settings):
    settings.PUBLIC_URL = "http://localhost:1234"
    request_password_reset(client, owner.email)
    link = re.search(r"http://localhost:1234(\S+)", outbox[0].body)[1]
    set_password_by_link(client, link)
    owner.refresh_from_db()
    assert owner.check_password(NEW_PASSWORD)
    assert get_signed_in_username(client) == "owner"
    assert "no longer works" in set_password_by_link(Client(), link).text


def test_reset_email_skips_unknown_replaced_and_passwordless_addresses(client, owner, outsider, outbox):
    request_password_reset(client, owner.email)
    outbox.clear()
    owner.email = "moved@example.test"
    owner.save()
    outsider.set_unusable_password()
    outsider.save()
    for address in ("nobody@example.test", "owner@example.test", outsider.email):
        assert "Check your email" in request_password_reset(client, address).text
    assert outbox == []


def test_unreachable_mail_server_is_reported(client, owner, outbox, settings):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        settings.MAILERS = load_account_settings(EMAIL_URL=f"smtp://127.0.0.1:{unused_socket.getsockname()[1]}")[
            "MAILERS"
        ]
        assert "could not be sent" in request_password_reset(client, owner.email).text


def test_an_admin_issues_a_link_for_a_new_user(client, admin, create_api_client):
    created = create_api_client(admin).post("/api/users/", {"username": "newcomer"}).json()
    set_password_by_link(
        client, create_api_client(admin).post(f"/api/users/{created['id']}/password-link/").json()["link"]
    )
    assert get_signed_in_username(client) == "newcomer"


def test_email_url_configures_the_mailer(settings):
    account_settings = load_account_settings(EMAIL_URL="smtp+tls://chat%40example.test:p%2Fw@mail.example.test:587")
    assert account_settings["TOOLCHAT_SENDS_MAIL"]
    settings.MAILERS = account_settings["MAILERS"]
    mailer = mailers.default
    assert (mailer.host, mailer.port, mailer.use_tls, mailer.use_ssl) == ("mail.example.test", 587, True, False)
    assert (mailer.username, mailer.password) == ("chat@example.test", "p/w")


@pytest.mark.parametrize(("fields", "expected_status"), [({}, 401), ({"keep_tokens": "on"}, 200)])
def test_password_change_revokes_tokens_by_default(client, owner, create_api_client, fields, expected_status):
    token_client = create_api_client(owner)
    client.force_login(owner)
    assert "Keep my API tokens" in client.post("/accounts/security/", {"oldpassword": "no", **NEW_PASSWORD_FIELDS}).text
    assert token_client.get("/api/me/").status_code == 200
    client.post("/accounts/security/", {"oldpassword": PASSWORD, **NEW_PASSWORD_FIELDS, **fields})
    assert token_client.get("/api/me/").status_code == expected_status
