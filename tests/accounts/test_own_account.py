from datetime import date

import pytest
from django.test import Client

from chat.accounts.models import ApiToken, today
from tests.accounts.actions import sign_in
from tooladmin.models.audit import AuditEntry


def get_current_user(token):
    return Client().get("/api/me/", headers={"Authorization": f"Bearer {token}"})


@pytest.mark.parametrize("path", ["/accounts/", "/accounts/security/", "/accounts/tokens/"])
def test_pages_need_a_sign_in(client, db, path):
    assert client.get(path).url.startswith("/accounts/login/")


@pytest.mark.parametrize("path", ["/api/me/", "/api/tokens/"])
def test_the_api_needs_a_token(client, db, path):
    assert client.get(path).status_code == 401


def test_a_token_is_shown_once_and_works_until_revoked(owner, create_api_client):
    created = create_api_client(owner).post("/api/tokens/", {"name": "Reports"}).json()
    assert get_current_user(created["token"]).json()["username"] == "owner"
    assert created["token"] not in create_api_client(owner).get("/api/tokens/").text + str(
        list(ApiToken.objects.values())
    )
    assert create_api_client(owner).delete(f"/api/tokens/{created['id']}/").status_code == 204
    assert get_current_user(created["token"]).status_code == 401
    assert [entry.action for entry in AuditEntry.objects.order_by("pk")] == ["token.created", "token.revoked"]


def test_tokens_are_private(client, owner, outsider, create_api_client):
    pk = create_api_client(owner).post("/api/tokens/", {"name": "Reports"}).json()["id"]
    client.force_login(outsider)
    assert "Reports" not in client.get("/accounts/tokens/").text + client.get("/api/tokens/").text
    assert client.post(f"/accounts/tokens/{pk}/revoke/").status_code == 404
    assert client.delete(f"/api/tokens/{pk}/").status_code == 404


def test_token_use_updates_last_active_date_once_a_day(owner, django_assert_num_queries):
    token = ApiToken.issue_token(owner, "Reports")
    ApiToken.objects.update(last_active_on=date(2020, 1, 1))
    ApiToken.find_owner(token)
    assert ApiToken.objects.get().last_active_on == today()
    with django_assert_num_queries(1):
        ApiToken.find_owner(token)


def test_users_cannot_promote_themselves(owner, create_api_client):
    body = create_api_client(owner).patch("/api/me/", {"role": "admin", "theme": "dark"}).json()
    assert (body["role"], body["theme"]) == ("member", "dark")


def test_profile_language_overrides_accept_language(owner):
    first_client, second_client = Client(headers={"Accept-Language": "ru"}), Client(headers={"Accept-Language": "ru"})
    sign_in(first_client, "owner")
    assert '<html lang="ru" data-theme="system">' in first_client.get("/accounts/").text
    first_client.post("/accounts/", {"language": "en", "theme": "dark"})
    sign_in(second_client, "owner")
    for client in (first_client, second_client):
        assert '<html lang="en" data-theme="dark">' in client.get("/accounts/").text
    first_client.post("/accounts/", {"language": "", "theme": ""})
    assert '<html lang="ru" data-theme="system">' in first_client.get("/accounts/").text


@pytest.mark.parametrize(
    ("timezone_name", "expected_day"),
    [("Asia/Tokyo", 2), ("Nowhere/Else", 1), ("../zone", 1), ("Asia", 1), ("", 1), ("x" * 300, 1)],
)
def test_timestamps_use_the_browser_time_zone(client, owner, timezone_name, expected_day):
    ApiToken.issue_token(owner, "Reports")
    ApiToken.objects.update(created_at="2020-03-01T20:00Z")
    client.force_login(owner)
    client.cookies["tz"] = timezone_name
    assert f"March {expected_day}, 2020" in client.get("/accounts/tokens/").text
