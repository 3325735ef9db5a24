"""Only a verified username or email reaches a tool."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from django.contrib.auth.models import User
from django.test import Client

from chat.accounts import identity
from chat.tools import handlers, pipeline
from chat.tools.definition import CallContext, Caller, Status
from tests.accounts.actions import NEW_PASSWORD_FIELDS, get_signed_in_username, get_verified_fields, sign_in
from tests.support.chat_fixtures import build_weather_reply
from tests.support.provider import MockReply
from tests.tools.support import build_tool, run_recording_server, validate_call
from tooladmin.models.audit import AuditEntry


def sign_up(client, username="ceo", email="ceo@corp.example"):
    client.post("/accounts/signup/", {"username": username, "email": email, **NEW_PASSWORD_FIELDS})
    return User.objects.get(username=username)


@pytest.fixture
def member(client, settings, db):
    settings.TOOLCHAT_OPEN_SIGNUP = True
    return sign_up(client)


async def execute_tool(caller, tool):
    return await pipeline.execute_call(validate_call(tool, {}), CallContext(caller, "key"))


@pytest.mark.parametrize(("address", "expected"), [("", []), ("ceo@corp.example", ["email"])])
def test_invitation_verifies_only_its_own_address(client, admin, create_api_client, address, expected):
    client.get(create_api_client(admin).post("/api/invitations/", {"email": address}).json()["link"])
    assert get_verified_fields(sign_up(client)) == expected


def test_admin_verifies_only_the_values_that_they_enter(member, admin, create_api_client):
    url = f"/api/users/{member.pk}/"
    create_api_client(admin).patch(url, {"username": "ceo", "email": "CEO@corp.example", "first_name": "Edited"})
    assert get_verified_fields(member) == []
    create_api_client(admin).patch(url, {"email": "intern@corp.example"})
    assert get_verified_fields(member) == ["email"]
    created = create_api_client(admin).post("/api/users/", {"username": "new", "email": "new@corp.example"}).json()
    assert created["username_verified"] and created["email_verified"]


def test_value_changed_by_another_path_is_unverified(admin):
    assert get_verified_fields(admin) == ["username", "email"]
    User.objects.update(email="other@corp.example")
    assert get_verified_fields(admin) == ["username"]


def test_only_an_admin_sets_the_flags_and_each_change_is_audited(member, admin, create_api_client):
    assert create_api_client(member).patch("/api/me/", {"email_verified": True}).json()["email_verified"] is False
    assert [user["id"] for user in create_api_client(admin).get("/api/users/?unverified=true").json()["results"]] == [
        member.pk
    ]
    create_api_client(admin).patch(f"/api/users/{member.pk}/", {"username_verified": True, "email_verified": True})
    assert create_api_client(admin).get("/api/users/?unverified=true").json()["results"] == []
    create_api_client(admin).patch(f"/api/users/{member.pk}/", {"username_verified": False})
    assert get_verified_fields(member) == ["email"]
    actions = AuditEntry.objects.filter(actor=admin).order_by("pk").values_list("action", flat=True)
    assert list(actions) == ["user.verified", "user.verified", "user.unverified"]


def test_confirmation_link_needs_the_session_of_its_account(client, member, outsider, settings, mailoutbox):
    settings.TOOLCHAT_SENDS_MAIL = True
    for _ in range(2):
        client.post("/accounts/email/confirm/")
    [mail] = mailoutbox
    link = re.search(r"http\S+", mail.body)[0]
    other_client = Client()
    other_client.get(link)
    other_client.force_login(outsider)
    other_client.get(link)
    client.get(link.replace("confirm/", "confirm/x"))
    assert get_verified_fields(member) == get_verified_fields(outsider) == []
    client.get(link)
    assert get_verified_fields(member) == ["email"]


@pytest.mark.parametrize(("attribute", "field"), [("name", "username"), ("email", "email")])
def test_call_is_denied_until_an_admin_verifies_the_value(create_chat, client, admin, owner, attribute, field):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("No."), build_weather_reply("Omsk"), MockReply("Yes."))
    chat.tool.published.config["filled"] = [{"place": "query", "name": "user", "caller": attribute}]
    chat.tool.published.save()
    chat.send_and_wait()
    assert chat.statuses == ["denied"] and chat.script.tool_requests == []
    client.force_login(owner)
    assert "This tool needs your verified" in client.get(f"/c/{chat.conversation.pk}/").text
    client.force_login(admin)
    client.post(f"/dashboard/users/{owner.pk}/verify/", {"field": field})
    chat.send_and_wait()
    assert [hit.arguments["user"] for hit in chat.script.tool_requests] == [getattr(owner, field)]


def test_missing_email_is_never_verified(admin):
    admin.email = ""
    identity.set_verified(admin, ["email"])
    assert not identity.is_verified(admin, "email")


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [("caller_id", Status.OK), ("caller_name", Status.DENIED), ("caller_email", Status.DENIED)],
)
async def test_sql_binds_no_unverified_value(tmp_path, parameter, expected):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (email)")
    tool = build_tool("sql", config={"database": str(path), "query": f"SELECT :{parameter}"})
    assert (await execute_tool(Caller(7, "", ""), tool)).status == expected


@pytest.mark.parametrize("location", ["path", "query", "header", "body"])
async def test_http_sends_no_unverified_value(location):
    async with run_recording_server() as server:
        url = server.url + ("/{user}" if location == "path" else "/")
        tool = build_tool(
            config={"method": "POST", "url": url, "filled": [{"place": location, "name": "user", "caller": "email"}]}
        )
        assert (await execute_tool(Caller(7, "name", ""), tool)).status == Status.DENIED
    assert server.requests == []


@pytest.mark.parametrize(("attribute", "expected"), [("id", "7"), ("name", "ada"), ("email", None)])
async def test_handler_is_denied_only_if_it_reads_an_unverified_value(monkeypatch, attribute, expected):
    monkeypatch.setattr(handlers, "_handlers", dict(handlers.get_handlers()))

    @handlers.tool()
    def read_caller(context: CallContext):
        return getattr(context.caller, attribute)

    outcome = await execute_tool(Caller(7, "ada", ""), build_tool("python", config={"handler": "read_caller"}))
    if expected:
        assert outcome.result == expected
    else:
        assert (outcome.status, json.loads(outcome.result)["details"]) == (Status.DENIED, {"unverified": "email"})


def test_cyrillic_username_ignores_case_everywhere(client, settings, admin, create_api_client):
    settings.TOOLCHAT_OPEN_SIGNUP = True
    user = sign_up(client, "Пётр.1")
    client.logout()
    assert "already exists" in client.post("/accounts/signup/", {"username": "пЁтр.1", **NEW_PASSWORD_FIELDS}).text
    assert create_api_client(admin).post("/api/users/", {"username": "ПЁТР.1"}).status_code == 400
    assert create_api_client(admin).post("/api/users/", {"username": "ПЁТРx1"}).status_code == 201
    sign_in(client, "пётр.1", NEW_PASSWORD_FIELDS["password1"])
    assert get_signed_in_username(client) == "Пётр.1"
    for name in ("actor", "subject"):
        assert len(create_api_client(admin).get("/api/audit/", {name: "ПЁТР.1"}).json()["results"]) == 1
    client.force_login(admin)
    client.post("/dashboard/quotas/new/", {"user": "пётр.1", "tokens_per_day": 5})
    assert create_api_client(admin).get("/api/quotas/").json()["results"][0]["user"] == user.pk


def test_log_filter_ignores_case(create_chat, admin, create_api_client):
    create_chat(MockReply("Hello."), user=User.objects.create_user("Пётр")).send_and_wait()
    for query, expected_count in [("username=пЁТР", 1), ("username=пЁТР&q=Hello", 1), ("username=nobody", 0)]:
        assert (
            len(create_api_client(admin).get(f"/api/logs/conversations/?{query}").json()["results"]) == expected_count
        )


@pytest.mark.parametrize("username", ["Ян", "ян"])
def test_existing_usernames_that_differ_in_case_both_sign_in(client, db, username):
    for name in ("Ян", "ян"):
        User.objects.create_user(name, password="the same password")
    sign_in(client, username, "the same password")
    assert get_signed_in_username(client) == username
