"""Losing access ends sessions, tokens, links and runs, and regaining it restores none of them."""

import re
import threading

import pytest
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from chat.models import Assistant
from tests.accounts.actions import get_signed_in_username, set_password_by_link, sign_in
from tests.support.chat_fixtures import build_weather_reply, wait_for_run
from tests.support.provider import BlockedReply, MockReply, ToolResponse
from tests.support.subprocesses import wait_until


@pytest.fixture
def issue_link(create_api_client):
    return lambda issuer, user: create_api_client(issuer).post(f"/api/users/{user.pk}/password-link/").json()["link"]


def is_link_valid(link):
    return "no longer works" not in Client().get(link, follow=True).text


def test_reactivation_restores_no_credential(client, owner, outsider, admin, create_api_client, issue_link):
    link = issue_link(admin, owner)
    owner.refresh_from_db()
    other_client, token_client = Client(), create_api_client(owner)
    other_client.force_login(outsider)
    client.force_login(owner)
    User.objects.update(last_login=None)  # signing in would invalidate the link by itself
    assert is_link_valid(link)
    for is_active in (False, True):
        create_api_client(admin).patch(f"/api/users/{owner.pk}/", {"is_active": is_active})
    assert (get_signed_in_username(client), get_signed_in_username(other_client)) == ("", "outsider")
    assert token_client.get("/api/me/").status_code == 401
    assert not is_link_valid(link)


@pytest.mark.parametrize("has_password", [True, False])
def test_admin_reset_revokes_credentials_at_once(client, owner, admin, create_api_client, issue_link, has_password):
    if not has_password:
        owner.set_unusable_password()
        owner.save()
    client.force_login(owner)
    token_client = create_api_client(owner)
    first_link, second_link = issue_link(admin, owner), issue_link(admin, owner)
    assert get_signed_in_username(client) == "" and token_client.get("/api/me/").status_code == 401
    assert "not correct" in sign_in(Client(), "owner").text
    assert (is_link_valid(first_link), is_link_valid(second_link)) == (False, True)


def test_changepassword_command_revokes_tokens(client, owner, create_api_client, monkeypatch):
    token_client = create_api_client(owner)
    monkeypatch.setattr("getpass.getpass", lambda prompt: "quite another password")
    call_command("changepassword", "OWNER")
    sign_in(client, "owner", "quite another password")
    assert get_signed_in_username(client) == "owner" and token_client.get("/api/me/").status_code == 401


def test_admin_keeps_access_after_making_their_own_link(client, admin, issue_link):
    client.force_login(admin)
    issue_link(admin, admin)
    assert get_signed_in_username(client) == "admin"


def test_mailed_reset_revokes_older_links_tokens_and_unproven_identities(
    client, owner, create_api_client, settings, mailoutbox
):
    settings.TOOLCHAT_SENDS_MAIL = True
    token_client = create_api_client(owner)
    SocialAccount.objects.create(user=owner, provider="sso", uid="impostor")
    for _ in range(2):
        client.post("/accounts/password/reset/", {"email": owner.email})
    first_link, second_link = (re.search(r"http\S+", mail.body)[0] for mail in mailoutbox)
    assert not is_link_valid(first_link) and token_client.get("/api/me/").status_code == 200
    set_password_by_link(client, second_link)
    assert token_client.get("/api/me/").status_code == 401 and not SocialAccount.objects.exists()


@pytest.mark.parametrize("change", [{"role": "member"}, {"is_active": False}, None])
def test_links_of_a_former_admin_stay_revoked(admin, owner, create_api_client, issue_link, change):
    former_admin = User.objects.create_superuser("former")
    link, invitation = (
        issue_link(former_admin, owner),
        create_api_client(former_admin).post("/api/invitations/", {"role": "admin"}).json(),
    )
    url = f"/api/users/{former_admin.pk}/"
    if change:
        create_api_client(admin).patch(url, change)
        create_api_client(admin).patch(url, {"role": "admin", "is_active": True})
    else:
        create_api_client(admin).delete(url)
    assert not is_link_valid(link) and Client().get(invitation["link"]).status_code == 404


@pytest.mark.parametrize("cause", ["group", "restriction", "retirement", "demotion", "deactivation", "reset"])
def test_losing_access_ends_a_streaming_run(create_chat, owner, admin, create_api_client, cause):
    chat = create_chat(blocked_reply := BlockedReply(MockReply("Once upon a time."), after="Once"))
    group, other_group = Group.objects.create(name="Staff"), Group.objects.create(name="Board")
    chat.assistant.groups.add(group)
    user_url, assistant_url = f"/api/users/{owner.pk}/", f"/api/assistants/{chat.assistant.pk}/"
    create_api_client(admin).patch(user_url, {"role": "admin"} if cause == "demotion" else {"groups": [group.pk]})
    owner.refresh_from_db()
    run = chat.send()
    assert blocked_reply.reached.wait(10)
    method, url, body = {
        "group": ("patch", f"/api/groups/{group.pk}/", {"members": []}),
        "restriction": ("patch", assistant_url, {"groups": [other_group.pk]}),
        "retirement": ("delete", assistant_url, None),
        "demotion": ("patch", user_url, {"role": "member"}),
        "deactivation": ("patch", user_url, {"is_active": False}),
        "reset": ("post", f"{user_url}password-link/", None),
    }[cause]
    assert getattr(create_api_client(admin), method)(url, body).status_code < 300
    run = wait_for_run(run)
    assert run.failure == ("" if cause in ("deactivation", "reset") else "no_assistant")
    assert run.status == ("failed" if run.failure else "cancelled") and blocked_reply.disconnected.wait(5)


def test_losing_access_ends_a_run_that_awaits_approval(create_chat):
    chat = create_chat(build_weather_reply("Omsk"), tool={"method": "POST"})
    run = wait_for_run(chat.send())
    chat.assistant.groups.add(Group.objects.create(name="Board"))
    assert (wait_for_run(run).failure, chat.statuses) == ("no_assistant", ["cancelled"])


def retire_without_signals():
    Assistant.objects.update(retired_at=timezone.now())


def test_access_is_checked_before_a_call(create_chat):
    chat = create_chat(blocked_reply := BlockedReply(build_weather_reply("Omsk")))
    run = chat.send()
    assert blocked_reply.reached.wait(10)
    retire_without_signals()
    blocked_reply.release()
    assert (wait_for_run(run).failure, chat.script.tool_requests) == ("no_assistant", [])


def test_access_is_checked_before_a_further_request(create_chat):
    chat = create_chat(build_weather_reply("Omsk"))
    chat.script.tool_responses["/weather"] = ToolResponse(until=(release_event := threading.Event()))
    run = chat.send()
    wait_until(lambda: chat.script.tool_requests)
    retire_without_signals()
    release_event.set()
    assert (wait_for_run(run).failure, len(chat.script.requests)) == ("no_assistant", 1)
