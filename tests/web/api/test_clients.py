"""The behaviour that API clients rely on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from chat.accounts.models import ApiToken
from chat.models import Conversation
from chat.web.api import openapi
from tests.support.provider import BlockedReply, MockCall, MockError, MockReply

SCRIPT = Path(__file__).parents[3] / "examples" / "ask.py"


def start_example_script(server, user):
    variables = {"TOOLCHAT_URL": server.url, "TOOLCHAT_TOKEN": ApiToken.issue_token(user, "script")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, SCRIPT, "Order?"], env=os.environ | variables, text=True, **pipes)


@pytest.mark.parametrize(("user_input", "expected_status"), [("y", "ok"), ("n", "denied")])
def test_example_script_streams_and_prompts_for_approval(create_chat, server, user_input, expected_status):
    blocked_reply = BlockedReply(
        MockReply("Let me order.", chunk_size=4, calls=[MockCall("weather", {"city": "Omsk"})]), after="Let "
    )
    chat = create_chat(blocked_reply, MockReply("All done."), tool={"method": "POST"})
    with start_example_script(server, chat.user) as script:
        assert os.read(script.stdout.fileno(), 4) == b"Let "
        blocked_reply.release()
        output, errors = script.communicate(f"{user_input}\n", timeout=60)
    assert (script.returncode, errors) == (0, "")
    assert output.startswith("me order.\nRun weather with {") and output.endswith("? [y/N] All done.\n")
    assert Conversation.objects.latest("pk").tool_calls.get().status == expected_status


def test_example_script_reports_a_failed_run(create_chat, server):
    with start_example_script(server, create_chat(MockError(401, "Bad key")).user) as script:
        _, errors = script.communicate(timeout=60)
    assert script.returncode == 1 and "refused the API key" in errors


def test_openapi_document_is_valid_and_complete(client):
    openapi.get_document.cache_clear()
    GENERATOR_STATS.reset()
    document = client.get("/api/schema/").json()
    assert not GENERATOR_STATS, "drf-spectacular has printed what it could not describe"
    validate_schema(document)
    assert "/api/tool-calls/{id}/approve/" in document["paths"]


def test_conversations_can_be_filtered(create_chat, create_api_client, owner):
    unflagged, pinned, archived = (create_chat().conversation for _ in range(3))
    create_api_client(owner).patch(f"/api/conversations/{pinned.pk}/", {"pinned": True})
    create_api_client(owner).patch(f"/api/conversations/{archived.pk}/", {"archived": True})

    def list_ids(query):
        return [row["id"] for row in create_api_client(owner).get(f"/api/conversations/?{query}").json()["results"]]

    assert list_ids("") == [archived.pk, pinned.pk, unflagged.pk]
    assert (list_ids("pinned=true"), list_ids("archived=true")) == ([pinned.pk], [archived.pk])
    assert list_ids("archived=false&pinned=false") == list_ids(f"assistant={unflagged.assistant_id}") == [unflagged.pk]


def test_deeply_nested_json_is_rejected(create_api_client, owner):
    response = create_api_client(owner).post("/api/conversations/", b"[" * 100_000, content_type="application/json")
    assert response.status_code == 400 and "nested" in response.json()["detail"]
