"""Readers of a conversation hold a bounded part of it, and free it without the garbage collector."""

import gc
import logging
import tracemalloc

import httpx
import pytest

from chat.accounts.models import ApiToken
from chat.conversations import transcript
from chat.conversations.search import results
from chat.core.limits import MEGABYTE
from chat.models import Run, ToolCall
from chat.web.socket.api_frames import JsonPresenter
from tests.support.subprocesses import wait_until

LARGE_TEXT = "word " * 200_000


@pytest.fixture
def http(server, owner):
    headers = {"Authorization": f"Bearer {ApiToken.issue_token(owner, 'test')}"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60, verify=False) as client:
        yield client


@pytest.fixture
def measure_memory(server, monkeypatch):
    """`measure_memory(send_request)` returns the bytes that a request retains, and its peak."""
    monkeypatch.setattr(logging.getLogger("django.request"), "disabled", True)  # pytest keeps each record's request

    def measure_request(send_request):
        send_request()  # fills caches and imports modules
        gc.disable()
        tracemalloc.start()
        try:
            send_request()
            wait_until(lambda: not server.requests)
            return tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()

    return measure_request


@pytest.mark.parametrize("path", ["messages/", "export/json/", "export/markdown/"])
def test_reading_holds_few_messages_and_retains_none(http, create_conversation, measure_memory, path):
    conversation = create_conversation(*["Question", LARGE_TEXT] * 12)

    def download_response():
        with http.stream(
            "GET", f"/api/conversations/{conversation.pk}/{path}", headers={"Accept-Encoding": "identity"}
        ) as response:
            assert sum(map(len, response.iter_raw())) > len(LARGE_TEXT)

    retained_bytes, peak_bytes = measure_memory(download_response)
    assert retained_bytes < len(LARGE_TEXT) and peak_bytes < 10 * MEGABYTE


@pytest.mark.parametrize("path", ["/api/conversations/", "/api/conversations/{pk}/messages/"])
def test_rejected_body_is_not_retained(http, create_conversation, measure_memory, path):
    url, body = path.format(pk=create_conversation().pk), f'{{"text": "{LARGE_TEXT}"}}'.encode()

    def post():
        assert http.post(url, content=body, headers={"Content-Type": "application/json"}).status_code == 400

    assert measure_memory(post)[0] < len(LARGE_TEXT)


def test_api_page_counts_tool_results_in_full(create_conversation):
    conversation = create_conversation("Question", "First", "Question", "Second")
    for message in conversation.messages.filter(role="assistant"):
        ToolCall.objects.create(conversation=conversation, message=message, result="x" * 600_000)
    page = transcript.load_page(conversation)
    assert len(page.messages) == 2 and page.has_older


@pytest.mark.parametrize(("repeat_count", "expected_counts"), [(0, (2, 0)), (2, (0, 2))])
def test_json_socket_state_omits_messages_over_the_size_limit(create_conversation, repeat_count, expected_counts):
    conversation = create_conversation("Question", LARGE_TEXT * repeat_count)
    run = Run.objects.create(conversation=conversation, question=conversation.leaf.parent)
    state = JsonPresenter().build_state_frame(conversation, run)
    assert (len(state["messages"]), state["omitted_message_count"]) == expected_counts


def test_search_reads_only_the_start_of_a_long_message(create_conversation, owner):
    create_conversation("Question", f"Start {LARGE_TEXT} needle")
    [hit] = results.search_own_conversations(owner, "needle")
    assert hit.snippet[0].text.startswith("Start word")
