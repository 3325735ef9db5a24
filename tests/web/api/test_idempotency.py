from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from chat.accounts.models import ApiToken
from chat.conversations import services
from chat.models import Assistant, Conversation, Run
from tests.support.chat_fixtures import wait_for_run
from tests.support.provider import BlockedReply, MockReply


@pytest.fixture
def post_json(server, owner):
    headers = {"Authorization": f"Bearer {ApiToken.issue_token(owner, 'test')}"}
    with httpx.Client(base_url=f"{server.url}/api/", headers=headers, timeout=30) as client:
        yield lambda path, key="key-1", **body: client.post(path, json=body, headers={"Idempotency-Key": key})


def post_concurrently(post_json, path, **body):
    with ThreadPoolExecutor(6) as executor:
        return [response.json() for response in executor.map(lambda _: post_json(path, **body), range(6))]


@pytest.mark.parametrize("action", ["send", "edit", "regenerate", "continue"])
def test_concurrent_and_late_repeats_return_the_same_run(create_chat, post_json, action):
    blocked_reply = BlockedReply(MockReply("Second", stop="length"))
    chat = create_chat(MockReply("First", stop="length"), blocked_reply)
    question_id = chat.send_and_wait().question_id
    prefix = f"conversations/{chat.conversation.pk}"
    path, body = {
        "send": (f"{prefix}/messages/", {"text": "Pay"}),
        "edit": (f"{prefix}/messages/", {"text": "Pay", "replacing": question_id}),
        "regenerate": (f"messages/{question_id}/regenerate/", {}),
        "continue": (f"{prefix}/resume/", {}),
    }[action]
    bodies = post_concurrently(post_json, path, **body)
    blocked_reply.release()
    run = wait_for_run(Run.objects.latest("pk"))
    texts = chat.texts
    late_response = post_json(path, **body)
    assert late_response.status_code == 202 and [*bodies, late_response.json()] == [{"run": run.pk}] * 7
    assert (Run.objects.count(), len(chat.script.requests), chat.texts) == (2, 2, texts)


def test_repeat_succeeds_after_the_assistant_is_unpublished(create_chat, post_json):
    path = f"conversations/{create_chat(MockReply('Paid.')).conversation.pk}/messages/"
    run_id = post_json(path, text="Pay").json()["run"]
    wait_for_run(Run.objects.get())
    Assistant.objects.update(published=None)
    assert post_json(path, text="Pay", attachments=[]).json() == {"run": run_id}


def test_key_is_bound_to_its_accepted_request_and_conversation(create_chat, post_json):
    chat, other_chat = create_chat(MockReply("Paid.")), create_chat(MockReply("Paid."))
    path = f"conversations/{chat.conversation.pk}/messages/"
    assert post_json(path, text="Pay", key="x" * 256).status_code == 400
    assert [post_json(path, text=text).status_code for text in (" ", "Pay", "Refund")] == [400, 202, 422]
    assert post_json(f"conversations/{other_chat.conversation.pk}/messages/", text="Refund").status_code == 202
    services.erase_conversations([chat.conversation.pk])
    assert list(chat.conversation.runs.values_list("idempotency_key", "idempotency_digest")) == [("", "")]


def test_repeats_create_one_conversation_per_user(create_chat, post_json, create_api_client, outsider):
    body = {"assistant": create_chat().assistant.pk}
    (conversation_id,) = {created["id"] for created in post_concurrently(post_json, "conversations/", **body)}
    other_response = create_api_client(outsider).post("/api/conversations/", body, headers={"Idempotency-Key": "key-1"})
    assert other_response.json()["id"] != conversation_id
    services.delete_conversation(Conversation.objects.get(pk=conversation_id))
    assert post_json("conversations/", **body).status_code == 404
