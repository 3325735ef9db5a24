"""Replies that are too long for one rendering, and replies that continue one another."""

import re
from html import unescape

import pytest
from django.utils.html import strip_tags

from chat.conversations import continuations, transcript
from chat.llm.parts import Reasoning, ServerCall, Text, join_text_parts
from chat.llm.reply import Delta
from chat.models import Message
from chat.runs import lifecycle
from chat.web.pages import message_list
from chat.web.rendering.segments import SEGMENT_CHARACTERS
from chat.web.socket.page_frames import HtmlPresenter
from tests.web.pages.support import insert_conversation, write_turns

LAZY_URL = re.compile(r'hx-get="([^"]*/messages/\d+/[^"]*)"')


@pytest.fixture
def conversation(owner, client):
    client.force_login(owner)
    return insert_conversation(owner)


def write_replies(conversation, *replies):
    """Store a question and `replies`, each a tuple of parts. All but the last were stopped."""
    message = lifecycle.append_message(conversation.pk, None, "user", (Text("Question"),))
    for index, parts in enumerate(replies, 1):
        ending = "complete" if index == len(replies) else "stopped"
        message = lifecycle.append_message(conversation.pk, message.pk, "assistant", parts, ending=ending)
    conversation.refresh_from_db()


def fetch_fragments(client, url):
    """Return the page and every fragment that it loads lazily."""
    response = client.get(url)
    assert response.status_code == 200
    fragments = [response.text]
    for lazy_url in LAZY_URL.findall(response.text):
        fragments += fetch_fragments(client, unescape(lazy_url))
    return fragments


def test_long_reply_loads_in_bounded_segments_and_loses_no_text(conversation, client):
    write_replies(conversation, (Reasoning("think " * 50_000), Text("*ж " * 200_000)))
    fragments = fetch_fragments(client, f"/c/{conversation.pk}/")
    assert max(fragment.count("*ж") for fragment in fragments) <= SEGMENT_CHARACTERS // 3 + 1
    assert "*ж" in fragments[0] and sum(fragment.count("*ж") for fragment in fragments) == 200_000
    assert sum(len(re.findall(r"\bthink\b", fragment)) for fragment in fragments) == 50_000


def test_reply_with_many_blocks_loads_in_batches(conversation, client):
    write_replies(conversation, tuple(ServerCall(f"search_{index}", "{}") for index in range(1000)))
    fragments = fetch_fragments(client, f"/c/{conversation.pk}/")
    assert len(fragments) == 3
    assert re.findall(r">search_(\d+)<", "".join(fragments)) == [str(index) for index in range(1000)]


def test_older_messages_of_a_large_page_are_deferred(conversation, client, outsider):
    write_turns(conversation, [f"Question {index}" for index in range(10)], reply_text="payload " * 12_000)
    fragments = fetch_fragments(client, f"/c/{conversation.pk}/")
    assert fragments[0].count("payload") == 4 * 12_000 and "".join(fragments).count("payload") == 10 * 12_000
    assert len(re.findall(r">Question \d</div>", "".join(fragments))) == 10
    client.force_login(outsider)
    assert client.get(LAZY_URL.findall(fragments[0])[0]).status_code == 404


def test_api_pages_are_bounded_by_size(conversation, owner, create_api_client, monkeypatch):
    monkeypatch.setattr(transcript, "BATCH_BYTES", 25_000)
    write_turns(conversation, ["Question"] * 5, reply_text="a" * 10_000)
    client, url, page_sizes = create_api_client(owner), f"/api/conversations/{conversation.pk}/messages/", []
    while url:
        page = client.get(url).json()
        page_sizes.append(len(page["results"]))
        url = page["next"]
    assert page_sizes == [4, 4, 2]


@pytest.mark.parametrize("page_weight", [message_list.PAGE_WEIGHT, 2000])
def test_continued_reply_is_one_document(conversation, client, monkeypatch, page_weight):
    monkeypatch.setattr(message_list, "PAGE_WEIGHT", page_weight)
    chunks = ["```\n# one\n# Canb", "er", "r", "a\n```"]
    write_replies(conversation, *[(Reasoning("Hm."), Text(chunk)) for chunk in chunks])
    html = "".join(fetch_fragments(client, f"/c/{conversation.pk}/"))
    assert re.findall("<code>([^<]+)</code>", html) == ["# one\n# Canberra"]
    assert html.count("Hm.") == 4 and "Stopped." not in strip_tags(html)
    assert continuations.join_text(Message.objects.filter(role="assistant").order_by("pk")) == "".join(chunks)


def test_joining_moves_only_text_adjacent_to_the_truncation(conversation):
    search = ServerCall("search", "{}")
    write_replies(conversation, (Text("a"),), (Text("b"), search, Text("c")), (Text("d"),), (search, Text("e")))
    replies = list(Message.objects.filter(role="assistant").order_by("pk"))
    joined_parts = [list(parts) for _, parts in continuations.join_replies(replies)]
    assert [join_text_parts(parts) for parts in joined_parts] == ["", "ab", "cd", "e"]
    for reply, next_reply, parts in zip(replies, [*replies[1:], None], joined_parts, strict=True):
        is_continued = continuations.is_continued(reply, next_reply)
        assert list(continuations.load_joined_parts(reply, is_continued=is_continued)) == parts


def test_draft_of_a_continuation_starts_with_the_stopped_text(conversation):
    write_replies(conversation, (Text("Canb"),))
    Message.objects.filter(pk=conversation.leaf_id).update(ending="stopped")
    presenter = HtmlPresenter(conversation.pk)
    presenter.build_state_frame(conversation, None)
    for parent_id, expected_html in (conversation.leaf_id, "<p>Canberra</p>"), (0, "<p>erra</p>"):
        presenter.begin_draft(1, parent_id)
        assert presenter.build_delta_frame([Delta(0, "text", "erra")])["edits"] == [
            [0, [[0, expected_html]], "text", ""]
        ]


def test_log_joins_continuations_and_loads_the_rest_of_a_long_reply(conversation, client, reviewer):
    write_replies(conversation, (Text("Canb"),), (Text("erra " + "*ж " * 100_000),))
    client.force_login(reviewer)
    html = "".join(fetch_fragments(client, f"/dashboard/log/{conversation.pk}/"))
    assert "Canberra" in html and html.count("*ж") == 100_000
