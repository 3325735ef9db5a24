"""The log attributes each answer to its own assistant and time, and links to the row that matched."""

import csv
import io
import json
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from chat.conversations import services as conversations
from chat.models import Conversation, Feedback, Message, ModelCall, Run, ToolCall
from tests.support.chat_fixtures import create_assistant
from tests.support.provider import MockReply
from tooladmin.logs import transcript


def count_matches(client, **filters):
    return len(client.get("/api/logs/conversations/", filters).json()["results"])


def switch_assistant(chat):
    assistant = create_assistant(chat.provider, name="Successor")
    conversations.update_conversation(chat.conversation, assistant=assistant)
    return assistant


def test_earlier_answers_keep_their_assistant_after_a_switch(chat, reviewer_client):
    successor = switch_assistant(chat)
    assert [count_matches(reviewer_client, assistant=assistant.pk) for assistant in (chat.assistant, successor)] == [
        1,
        0,
    ]
    assert "Successor" not in reviewer_client.get("/dashboard/calls/?kind=runs").text
    assert (
        json.loads(reviewer_client.get("/dashboard/log/export.jsonl").getvalue())["metadata"]["assistant"]
        != "Successor"
    )

    chat.script.add(MockReply("Hello."))
    chat.send_and_wait()
    rows = csv.DictReader(io.StringIO(reviewer_client.get("/dashboard/log/export.csv").getvalue().decode("utf-8-sig")))
    assert [row["assistant"] for row in rows] == [chat.assistant.name] * 4 + ["Successor"] * 2
    assert f"{chat.assistant.name}, Successor" in reviewer_client.get("/dashboard/log/").text
    assert count_matches(reviewer_client, assistant=successor.pk) == 1
    assert count_matches(reviewer_client, assistant=successor.pk, tool=chat.tool.pk) == 0


def test_the_upgrade_takes_the_assistant_of_a_run_from_its_model_calls(chat):
    successor = switch_assistant(chat)
    Run.objects.create(conversation=chat.conversation, status="failed", finished_at=timezone.now())
    Run.objects.update(assistant=None)
    migration = import_module("chat.migrations.0011_backfill_run_assistant")
    migration.backfill_run_assistant(apps, SimpleNamespace(connection=connection))
    assert [run.assistant for run in Run.objects.order_by("pk")] == [chat.assistant, successor]


def test_a_conversation_without_runs_is_found_by_its_assistant(chat, reviewer_client):
    Run.objects.all().delete()
    assert count_matches(reviewer_client, assistant=chat.assistant.pk) == 1


@pytest.mark.parametrize("filters", [{"status": "timeout"}, {"model": "retired"}, {"feedback": "down"}])
def test_the_period_applies_to_the_matching_row(chat, reviewer_client, filters):
    past = timezone.now() - timedelta(days=50)
    Feedback.objects.create(conversation=chat.conversation, message=chat.messages[-1], helpful=False)
    ToolCall.objects.update(status="timeout")
    ModelCall.objects.update(model="retired", started_at=past)
    for model in (Conversation, Message, Run, ToolCall):
        model.objects.update(created_at=past)
    chat.script.add(MockReply("Hello."))
    chat.send_and_wait()
    assert count_matches(reviewer_client, since=timezone.localdate()) == 1
    assert count_matches(reviewer_client, since=timezone.localdate(), **filters) == 0
    assert count_matches(reviewer_client, since=past.date(), until=past.date(), **filters) == 1


def test_a_failure_filter_links_to_the_failure(chat, reviewer_client, monkeypatch):
    monkeypatch.setattr(transcript, "MESSAGES_PER_PAGE", 2)
    rated_message = chat.messages[-1]
    chat.script.add(MockReply("Later."))
    chat.send_and_wait()
    Feedback.objects.create(conversation=chat.conversation, message=rated_message, helpful=False)
    ToolCall.objects.update(status="timeout")
    Run.objects.filter(pk=chat.run.pk).update(status="failed")
    for query, name, row in [
        ("status=failure", "call", chat.calls[0]),
        ("status=timeout&q=later", "call", chat.calls[0]),
        ("run=failed", "run", chat.run),
        ("feedback=down", "message", rated_message),
    ]:
        url = f"/dashboard/log/{chat.conversation.pk}/?{name}={row.pk}#{name}-{row.pk}"
        assert url in reviewer_client.get(f"/dashboard/log/?{query}").text
        assert f'id="{name}-{row.pk}"' in reviewer_client.get(url).text


def test_erased_conversations_are_listed_only_on_request_and_never_exported(chat, reviewer_client):
    conversations.erase_conversations([chat.conversation.pk])
    assert (count_matches(reviewer_client), count_matches(reviewer_client, erased="yes")) == (0, 1)
    assert (
        "export.jsonl"
        not in reviewer_client.get("/dashboard/log/").text + reviewer_client.get("/dashboard/log/?erased=yes").text
    )
    response = reviewer_client.get("/dashboard/log/export.jsonl?erased=yes")
    assert response.status_code == 400 and "no content to export" in response.text


def test_all_matching_conversations_are_flagged_at_once(chat, reviewer_client):
    url = "/dashboard/log/bulk/"
    assert reviewer_client.post(f"{url}?q=tomsk", {"action": "flag", "all_matches": "on"}).status_code == 409
    dialog = reviewer_client.post(f"{url}?q=omsk", {"action": "flag", "all_matches": "on"})
    reviewer_client.post(url, {"action": "flag", "ids": dialog.context["row_ids"], "confirmed": "yes"})
    assert count_matches(reviewer_client, flagged="yes") == 1
