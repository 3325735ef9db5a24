import pytest
from django.test import Client

from tests.support.provider import MockCall, MockReply
from tests.tooladmin.checks.conftest import build_weather_call
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check


@pytest.mark.parametrize(
    ("first_reply", "expect", "arguments"),
    [
        (build_weather_call(), "tool", {"city": "Omsk"}),
        (MockReply(calls=[MockCall("weather", {"town": "Omsk"})]), "tool", {}),
        (MockReply(calls=[MockCall("weather", {"city": "Omsk", "undeclared": 1})]), "tool", {}),
        (MockReply(calls=[MockCall("made_up")]), "no_call", {}),
        (MockReply("Hello."), "no_call", {}),
    ],
)
def test_a_new_check_expects_only_the_valid_part_of_the_logged_call(
    create_chat, check_scenario, first_reply, expect, arguments
):
    chat = create_chat(first_reply, MockReply("Done."))
    check = check_scenario.create_check(chat.send_and_wait("Weather in Omsk?"))
    assert (check["name"], check["expect"], check["arguments"]) == ("Weather in Omsk?", expect, arguments)
    assert check["tool"] == (chat.tool.pk if expect == "tool" else None)


@pytest.mark.parametrize("change", [{"text": " ", "expect": "text"}, {"tool": None}, {"arguments": []}, {"name": ""}])
def test_an_invalid_check_is_rejected(chat, check_scenario, change):
    assert list(check_scenario.client.post("/api/checks/", {"run": chat.run.pk, **change}).json()) == list(change)[:1]
    assert not Check.objects.exists()


def test_a_reviewer_creates_edits_and_deletes_a_check(chat, reviewer):
    client = Client()
    client.force_login(reviewer)
    url = client.post(f"/dashboard/checks/from-run/{chat.run.pk}/").url
    form = {"name": "Cities", "expect": "tool", "tool": chat.tool.pk, "arguments": '{"city": "Omsk'}
    error_page = client.post(url, form).text
    assert "not valid JSON" in error_page and 'value="Cities"' in error_page
    client.post(url, form | {"arguments": "", "expect": "text", "text": "snow"})
    assert "Answers with “snow”" in client.get("/dashboard/checks/").text
    client.post(f"{url}delete/")
    assert not Check.objects.exists()
    actions = AuditEntry.objects.order_by("pk").values_list("action", flat=True)
    assert list(actions) == ["check.created", "conversation.read", "check.changed", "check.deleted"]
