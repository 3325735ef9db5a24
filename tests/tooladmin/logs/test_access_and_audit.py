import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from chat.conversations import search, uploads
from chat.conversations import services as conversations
from chat.core import signals
from chat.models import Conversation, SiteSettings
from tests.support.provider import MockReply
from tooladmin.checks import evaluations, services
from tooladmin.checks import urls as check_urls
from tooladmin.logs import notes
from tooladmin.logs import urls as log_urls
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check, Trial
from tooladmin.models.review import Annotation, Flag
from tooladmin.users import services as users

METHODS = ("get", "post", "put", "patch", "delete")


def list_urls(kind, prefix):
    routes = (
        str(route_pattern.pattern) for module in (log_urls, check_urls) for route_pattern in getattr(module, kind)
    )
    return [prefix + re.sub(r"\(\?P<pk>.*?\)|<int:pk>", "1", route).strip("^$") for route in routes]


def list_transcript_urls(chat):
    attempt, call = chat.run.model_calls.latest("pk").pk, chat.calls[0].pk
    page_paths = [f"{chat.conversation.pk}/", f"attempts/{attempt}/", f"attempts/{attempt}/request.json"]
    page_paths += [f"calls/{call}/", f"calls/{call}/card/"]
    endpoints = [f"conversations/{chat.conversation.pk}/", f"attempts/{attempt}/", f"tool-calls/{call}/"]
    return [f"/dashboard/log/{path}" for path in page_paths] + [f"/api/logs/{path}" for path in endpoints]


def create_review_data(chat, reviewer):
    notes.set_flag(reviewer, chat.conversation, True)
    notes.add_note(reviewer, chat.conversation, "Omsk again.")
    services.create_check(reviewer, chat.run)
    return evaluations.create_evaluation(None, evaluations.NO_CHANGE)


def test_all_routes_reject_anonymous_users_and_non_reviewers(owner, create_api_client):
    client = Client()
    client.force_login(owner)
    for method in METHODS:
        for url in list_urls("pages", "/dashboard/"):
            assert getattr(client, method)(url).status_code == 403, url
            assert "/login/" in getattr(Client(), method)(url).url, url
        for url in list_urls("api", "/api/"):
            assert getattr(create_api_client(owner), method)(url).status_code == 403, url
            assert getattr(Client(), method)(url).status_code == 401, url


def test_a_reviewer_cannot_change_configuration_or_run_evaluations(chat, reviewer, create_api_client, reviewer_client):
    evaluation, tool, client = create_review_data(chat, reviewer), chat.tool, create_api_client(reviewer)
    for url in (f"tools/{tool.pk}", f"assistants/{chat.assistant.pk}", f"providers/{chat.provider.pk}", "settings"):
        assert client.patch(f"/api/{url}/", {}).status_code == client.delete(f"/api/{url}/").status_code == 403
    for url in ("evaluations", f"evaluations/{evaluation.pk}/resume", f"evaluations/{evaluation.pk}/cancel"):
        assert client.post(f"/api/{url}/", {}).status_code == 403
    for url in ("evaluations/new", f"evaluations/{evaluation.pk}/control", f"tool-versions/{tool.published_id}"):
        assert reviewer_client.post(f"/dashboard/checks/{url}/").status_code == 403
    assert reviewer_client.post(f"/dashboard/tools/{tool.pk}/versions/1/").status_code == 403


def test_each_transcript_url_is_audited_once_per_deduplication_window(chat, reviewer_client):
    entry = ("reviewer", "conversation.read", f"#{chat.conversation.pk}")
    for number, url in enumerate(list_transcript_urls(chat), 1):
        for _ in range(2):
            assert b"Omsk" in reviewer_client.get(url).getvalue()
        assert list(AuditEntry.objects.values_list("actor_name", "action", "subject")) == [entry] * number
        AuditEntry.objects.update(created_at=timezone.now() - timedelta(minutes=11))


def test_opening_another_users_file_is_audited_as_a_read(chat, reviewer, create_api_client):
    file = uploads.create_attachment(chat.user, SimpleUploadedFile("notes.txt", b"Private."))
    file.messages.add(chat.messages[0])
    for user in (chat.user, reviewer):
        assert create_api_client(user).get(f"/api/attachments/{file.pk}/content/").getvalue() == b"Private."
    assert str(AuditEntry.objects.get()) == f"reviewer conversation.read #{chat.conversation.pk}"


def test_searches_and_exports_are_audited_and_can_be_looked_up(chat, reviewer_client, admin, create_api_client):
    reviewer_client.get("/dashboard/log/?q=omsk")
    reviewer_client.get("/dashboard/log/export.csv?status=ok")
    create_api_client(admin).get("/api/logs/export.jsonl", headers={"Accept": "application/jsonl"})

    def find_entries(query):
        entries = create_api_client(admin).get(f"/api/audit/?{query}").json()["results"]
        return [(entry["actor_name"], entry["subject"], entry["detail"]) for entry in entries]

    assert find_entries("action=log.exported") == [("admin", "jsonl", {}), ("reviewer", "csv", {"status": "ok"})]
    assert find_entries("actor=reviewer&action=log.searched") == [("reviewer", "omsk", {})]
    assert find_entries("until=2020-01-01") == []
    page = reviewer_client.get("/dashboard/audit/?actor=admin").text
    assert "jsonl" in page and "csv" not in page


@pytest.mark.parametrize("cause", ["its user deletes it", "its user is deleted", "retention"])
def test_erasure_removes_content_from_every_page(chat, reviewer, admin, reviewer_client, create_api_client, cause):
    evaluation, urls = create_review_data(chat, reviewer), list_transcript_urls(chat)
    if cause == "retention":
        SiteSettings(pk=1, retention_days=1).save()
        Conversation.objects.update(updated_at=timezone.now() - timedelta(days=2))
        signals.maintenance_due.send(None)
    elif cause == "its user is deleted":
        users.delete_user(admin, chat.user)
    else:
        conversations.delete_conversation(chat.conversation)

    assert not any(model.objects.exists() for model in (Annotation, Flag, Check))
    assert list(Trial.objects.values_list("of_check", "detail", "expectation", "replies")) == [(None, "", {}, [])]
    assert not Conversation.objects.filter(search.build_search_filter("omsk")).exists()
    other_paths = [
        "log/",
        "log/export.csv",
        "log/export.jsonl",
        "audit/",
        "checks/",
        f"checks/evaluations/{evaluation.pk}/",
    ]
    for url in urls + [f"/dashboard/{path}" for path in other_paths]:
        response = reviewer_client.get(url)
        assert response.status_code == (404 if url.endswith("request.json") else 200), url
        assert b"Omsk" not in response.getvalue(), url
    assert "200 tokens in, 40 out" in reviewer_client.get(urls[0]).text
    assert create_api_client(reviewer).post("/api/checks/", {"run": chat.run.pk}).status_code == 409
    assert (
        create_api_client(reviewer)
        .post(f"/api/logs/conversations/{chat.conversation.pk}/notes/", {"text": "?"})
        .status_code
        == 409
    )


def test_retention_is_off_by_default_and_counts_from_the_last_message(create_chat):
    old, recent = create_chat(MockReply("Old.")), create_chat(MockReply("Recent."))
    for chat, days in [(old, 31), (recent, 29)]:
        chat.send_and_wait()
        dates = {"created_at": timezone.now() - timedelta(400), "updated_at": timezone.now() - timedelta(days)}
        Conversation.objects.filter(pk=chat.conversation.pk).update(**dates)
    signals.maintenance_due.send(None)
    assert old.messages
    SiteSettings(pk=1, retention_days=30).save()
    signals.maintenance_due.send(None)
    signals.maintenance_due.send(None)
    assert not old.messages and recent.messages
    assert AuditEntry.objects.get(action="conversations.expired").detail == {"count": 1, "retention_days": 30}


def test_the_audit_page_shows_labels_and_details(reviewer_client, admin):
    AuditEntry.record(admin, "group.changed", "Sales", added=["ann", "bob"], removed=[])
    page = reviewer_client.get("/dashboard/audit/?action=group.changed").text
    assert page.count("Group: changed") == 2  # in the filter and in the row
    assert "added: ann, bob" in page and "removed: —" in page
