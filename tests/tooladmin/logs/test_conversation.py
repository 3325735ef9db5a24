import html
import json
import os
import re
import subprocess

import pytest
from django.core.files.base import ContentFile

from chat.models import Attachment, Conversation, Message, Provider
from chat.runs import actions
from tests.support.chat_fixtures import API_KEY, wait_for_run
from tests.support.provider import MockCall, MockError, MockReply, ToolResponse, TruncatedReply
from tests.support.subprocesses import find_program
from tooladmin.logs import sent_requests, transcript

INJECTION_TEXT = """<img src=x onerror=alert(1)> <b hx-get="/x">'; touch owned; $(id) `id` \\ \r\n Ж 🙂"""


def get_transcript_html(reviewer_client, chat, **focus):
    return reviewer_client.get(f"/dashboard/log/{chat.conversation.pk}/", focus).text


def find_step_kinds(page):
    return re.findall(r'<details id="(attempt|call)-', page)


def test_the_request_shown_is_the_one_received_even_after_edits(
    create_chat, protocol, admin, create_api_client, reviewer_client
):
    call_reply = MockReply("Looking.", reasoning="Hmm.", calls=[MockCall("weather", {"city": INJECTION_TEXT})])
    chat = create_chat(MockError(503, headers={"Retry-After": "0"}), call_reply, MockReply("Snow."), protocol=protocol)
    chat.send_and_wait(INJECTION_TEXT)
    for url, change in [
        (f"tools/{chat.tool.pk}", {"name": "forecast", "description": "Edited."}),
        (f"assistants/{chat.assistant.pk}", {"system_prompt": "Edited.", "model": "another"}),
    ]:
        assert create_api_client(admin).patch(f"/api/{url}/", change).status_code == 200
    chat.script.add(MockReply("Still snow."))
    chat.send_and_wait("And now?")
    assert (
        create_api_client(admin).patch(f"/api/providers/{chat.provider.pk}/", {"extra_body": {"seed": 1}}).status_code
        == 200
    )

    attempts = chat.conversation.model_calls.order_by("pk")
    assert len(attempts) == 4
    for attempt, received in zip(attempts, chat.script.requests, strict=True):
        fragment = reviewer_client.get(f"/dashboard/log/attempts/{attempt.pk}/").text
        displayed_body = re.search(r'exact-body.*?<pre tabindex="0">\n(.*?)</pre>', fragment, re.S)[1]
        request = create_api_client(admin).get(f"/api/logs/attempts/{attempt.pk}/").json()["request"]
        assert html.unescape(displayed_body).encode() == request["body"].encode() == received.raw
        assert reviewer_client.get(f"/dashboard/log/attempts/{attempt.pk}/request.json").getvalue() == received.raw
        assert request["exact"] and API_KEY not in fragment + json.dumps(request)


@pytest.mark.parametrize("padding", [0, sent_requests.MAX_INLINE_BODY_BYTES], ids=["inline", "from a file"])
def test_the_curl_command_sends_the_same_request(create_chat, protocol, tmp_path, padding):
    find_program("curl")
    chat = create_chat(MockReply("One."), MockReply("Two."), protocol=protocol)
    request = sent_requests.rebuild_request(chat.send_and_wait(INJECTION_TEXT + "x" * padding).model_calls.get())
    (tmp_path / request.file_name).write_bytes(bytes(request.body) if padding else b"")
    environment = {"PATH": os.environ["PATH"], "API_KEY": API_KEY}
    subprocess.run(["sh", "-c", request.curl], cwd=tmp_path, env=environment, check=True, capture_output=True)
    original, replayed = chat.script.requests
    assert replayed.raw == original.raw
    assert all(replayed.headers[name] == original.headers[name] for name in request.headers)
    assert [path.name for path in tmp_path.iterdir()] == [request.file_name]


def test_a_key_in_the_provider_url_is_masked(create_chat):
    chat = create_chat(MockReply("Hi."))
    attempt = chat.send_and_wait().model_calls.get()
    attempt.recipe["base_url"] += "?api-version=1&api_key=hush"
    assert sent_requests.rebuild_request(attempt).url.endswith("?api-version=1&api_key=[secret]")


def test_a_credential_among_the_extra_fields_is_masked(create_chat, reviewer_client):
    chat = create_chat(
        MockReply("Hi."), extra_body={"servers": [{"authorization_token": "hush/hush"}], "max_tokens": 9}
    )
    url = f"/dashboard/log/attempts/{chat.send_and_wait().model_calls.get().pk}/"
    assert "hush" not in reviewer_client.get(url).text
    assert reviewer_client.get(f"{url}request.json").getvalue() == chat.script.last.raw.replace(
        b"hush/hush", b"[secret]"
    )


def test_a_request_includes_its_file_until_the_file_is_missing(create_chat, reviewer_client):
    chat = create_chat(MockReply("A photo."))
    photo = Attachment(owner=chat.user, name="photo.png", media_type="image/png", size=300_000)
    photo.file.save("photo.png", ContentFile(bytes(photo.size)))
    url = f"/dashboard/log/attempts/{chat.send_and_wait('What is this?', attachments=[photo]).model_calls.get().pk}/"
    assert reviewer_client.get(f"{url}request.json").getvalue() == chat.script.last.raw
    assert "What is this?" in (fragment := reviewer_client.get(url).text) and "only the start is shown" in fragment
    photo.file.delete(save=False)
    assert "missing from storage" in reviewer_client.get(url).text


def test_imported_messages_are_labelled(chat, reviewer_client):
    assert "Imported" not in get_transcript_html(reviewer_client, chat)
    Message.objects.filter(role="user").update(origin=Message.IMPORTED)
    Message.objects.update(run=None, model_call=None)
    assert get_transcript_html(reviewer_client, chat).count(">Imported<") == 3
    assert json.loads(reviewer_client.get("/dashboard/log/export.jsonl").getvalue())["metadata"]["imported"]


def test_a_digest_mismatch_is_reported(chat, reviewer_client):
    chat.conversation.model_calls.update(request_digest="other")
    assert "checksum differs" in reviewer_client.get(f"/dashboard/log/attempts/{chat.run.model_calls.first().pk}/").text


def test_the_timeline_has_retries_approvals_tokens_and_cost(create_chat, reviewer_client):
    call_reply = MockReply(calls=[MockCall("weather", {"city": "Omsk"})], cost=0.25)
    rate_limit_error = MockError(429, "Slow down", {"Retry-After": "0"})
    chat = create_chat(rate_limit_error, call_reply, MockReply("Done.", cost=0.5), tool={"method": "POST"})
    Provider.objects.update(currency="EUR")
    run = wait_for_run(chat.send())
    actions.approve_call(chat.user, chat.calls[0])
    wait_for_run(run, ("queued", "running", "awaiting_approval"))

    page = get_transcript_html(reviewer_client, chat)
    assert find_step_kinds(page) == ["attempt", "attempt", "call", "attempt"]
    for expected_text in ("Failed 429", ">Retry<", "owner decided in", "200 tokens in, 40 out · 0.75\xa0EUR"):
        assert expected_text in page
    assert "Slow down" in reviewer_client.get(f"/dashboard/log/attempts/{run.model_calls.earliest('pk').pk}/").text
    call = reviewer_client.get(f"/dashboard/log/calls/{chat.calls[0].pk}/").text
    assert "Approved by" in call and f"POST {chat.script.api_url}/weather" in call


def test_an_attempt_shows_its_reasoning_and_native_output_or_its_draft(
    create_chat, reviewer_client, reviewer, create_api_client
):
    chat = create_chat(
        TruncatedReply(MockReply("HALF and the rest", chunk_size=4), after="HALF"),
        MockReply("Whole.", reasoning="Ponder."),
    )
    truncated_attempt, complete_attempt = chat.send_and_wait().model_calls.order_by("pk")
    assert "HALF" in reviewer_client.get(f"/dashboard/log/attempts/{truncated_attempt.pk}/").text
    assert "Ponder." in reviewer_client.get(f"/dashboard/log/attempts/{complete_attempt.pk}/").text
    assert (
        create_api_client(reviewer).get(f"/api/logs/attempts/{complete_attempt.pk}/").json()["native"]
        == complete_attempt.reply.native
    )
    assert create_api_client(reviewer).get(f"/api/logs/attempts/{truncated_attempt.pk}/").json()["text"] == "HALF"


def test_focus_parameters_select_the_branch(chat, reviewer_client, reviewer, create_api_client):
    first_call = chat.calls[0]
    chat.script.add(MockReply("Second try."))
    wait_for_run(actions.regenerate_reply(chat.user, chat.messages[-1]))

    assert "Second try." in (current := get_transcript_html(reviewer_client, chat)) and "Snow in Omsk." not in current
    assert "2 / 2" in current
    focuses = {"call": first_call.pk, "run": chat.run.pk, "attempt": first_call.model_call_id}
    for name, pk in {**focuses, "message": first_call.message_id}.items():
        page = get_transcript_html(reviewer_client, chat, **{name: pk})
        assert "Snow in Omsk." in page and "Second try." not in page and f'id="{name}-{pk}"' in page
    response_body = create_api_client(reviewer).get(f"/api/logs/conversations/{chat.conversation.pk}/").json()
    assert [message["text"] for message in response_body["messages"]] == [
        "Weather in Omsk?",
        "",
        "Snow in Omsk.",
        "Second try.",
    ]
    assert [len(run["tool_calls"]) for run in response_body["runs"]] == [1, 0]


def test_a_run_that_failed_before_any_output_is_shown(create_chat, reviewer_client):
    chat = create_chat(MockError(400, "No such model"))
    wait_for_run(chat.send())
    assert (
        find_step_kinds(page := get_transcript_html(reviewer_client, chat)) == ["attempt"] and "No such model" in page
    )


def test_a_long_conversation_is_paginated(create_chat, reviewer_client, monkeypatch):
    monkeypatch.setattr(transcript, "MESSAGES_PER_PAGE", 2)
    chat = create_chat(*(MockReply(f"Answer {index}.") for index in range(3)))
    for _ in range(3):
        chat.send_and_wait()
    reply_numbers, query = [], ""
    while query is not None:
        page = reviewer_client.get(f"/dashboard/log/{chat.conversation.pk}/{query}")
        reply_numbers += re.findall(r"Answer (\d)\.", page.text)
        query = page.context["transcript_page"].previous_url.partition("#")[0] or None
    assert reply_numbers == ["2", "1", "0"]


def test_model_and_tool_output_is_html_escaped(create_chat, reviewer_client):
    malformed_text = INJECTION_TEXT + "\ud800\0"
    calls = [
        MockCall(INJECTION_TEXT, json.dumps(malformed_text)),
        MockCall("weather", json.dumps({"city": INJECTION_TEXT * 30})),
    ]
    chat = create_chat(MockReply(malformed_text, reasoning=INJECTION_TEXT, calls=calls), MockError(400, INJECTION_TEXT))
    chat.script.tool_responses["/weather"] = ToolResponse(INJECTION_TEXT)
    wait_for_run(chat.send(INJECTION_TEXT))
    urls = ["", "?q=onerror", f"{chat.conversation.pk}/"]
    urls += [f"attempts/{attempt.pk}/" for attempt in chat.conversation.model_calls.all()]
    urls += [f"calls/{call.pk}/{part}" for call in chat.calls for part in ("", "card/")]
    for url in urls:
        page = reviewer_client.get(f"/dashboard/log/{url}").text
        assert "onerror" in page and "<img" not in page and "<b hx-get" not in page, url


def test_flags_and_notes_are_added_and_deleted(chat, reviewer, admin, create_api_client, reviewer_client):
    client, url = create_api_client(reviewer), f"/api/logs/conversations/{chat.conversation.pk}/"
    assert client.put(f"{url}flag/").status_code == client.put(f"{url}flag/").status_code == 204
    note = client.post(f"{url}notes/", {"text": "Too <short>.", "message": chat.messages[-1].pk}).json()
    admin_note = create_api_client(admin).post(f"{url}notes/", {"text": "Agreed."}).json()
    assert client.get(url).json()["conversation"]["flagged"] and "Too &lt;short&gt;." in get_transcript_html(
        reviewer_client, chat
    )

    other = Conversation.objects.create(user=chat.user, assistant=chat.assistant)
    mismatch_response = client.post(
        f"/api/logs/conversations/{other.pk}/notes/", {"text": "?", "message": note["message"]}
    )
    assert list(mismatch_response.json()) == ["message"]
    assert client.delete(f"/api/logs/notes/{admin_note['id']}/").status_code == 403
    assert create_api_client(admin).delete(f"/api/logs/notes/{note['id']}/").status_code == 204
    client.delete(f"{url}flag/")
    response_body = client.get(url).json()
    assert not response_body["conversation"]["flagged"] and [note["text"] for note in response_body["notes"]] == [
        "Agreed."
    ]
