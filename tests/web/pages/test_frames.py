import json
import random
import re

import pytest

from chat.conversations import services, transcript
from chat.llm.parts import Text
from chat.llm.reply import Delta
from chat.runs import lifecycle
from chat.web.pages import message_list
from chat.web.pages.branch_index import format_cursor
from chat.web.pages.message_list import MessageList
from chat.web.socket.page_frames import HtmlPresenter
from tests.web.pages.support import insert_conversation, write_turns


class FakeTab:
    """Stores elements as the page does, and applies frames to them."""

    def __init__(self, conversation):
        self.conversation = conversation
        loaded_list = MessageList.from_conversation(conversation)
        items = loaded_list.list_newest_items()
        self.elements = dict(zip((item.id for item in items), loaded_list.render_items(items), strict=True))
        self.cursor = format_cursor(loaded_list.branch_index)
        self.connect()

    def connect(self):
        self.presenter = HtmlPresenter(self.conversation.pk, *map(int, re.findall(r"\d+", self.cursor)))

    def read_frame(self):
        self.conversation.refresh_from_db()
        return self.presenter.build_state_frame(self.conversation, transcript.get_current_run(self.conversation))

    def apply_next_frame(self):
        frame = self.read_frame() or {}
        self.cursor = frame.get("cursor", self.cursor)
        if "items" in frame:
            element_ids = list(self.elements)
            unchanged = {
                element_id: self.elements[element_id]
                for element_id in element_ids[: element_ids.index(frame["from"]) if frame["from"] else 0]
            }
            self.elements = unchanged | {
                element_id: html or self.elements[element_id] for element_id, html in frame["items"]
            }


@pytest.mark.parametrize("seed", range(8))
def test_patched_tab_equals_a_reload_after_any_history(owner, seed, monkeypatch):
    monkeypatch.setattr(message_list, "PAGE_TURNS", 100)
    rng, conversation = random.Random(seed), insert_conversation(owner)
    write_turns(conversation, ["First"])
    tab = FakeTab(conversation)
    for step in range(25):
        random_message = rng.choice(list(conversation.messages.all()))
        match rng.choice(["ask", "reply", "edit", "regenerate", "switch"]):
            case "ask":
                lifecycle.append_message(conversation.pk, conversation.leaf_id, "user", (Text(f"Question {step}"),))
            case "reply":
                lifecycle.append_message(conversation.pk, conversation.leaf_id, "assistant", (Text(f"Reply {step}"),))
            case "edit":
                lifecycle.append_message(
                    conversation.pk, random_message.parent_id, random_message.role, (Text(f"Again {step}"),)
                )
            case "regenerate":
                services.update_conversation(conversation, leaf_id=random_message.pk)
            case "switch":
                services.switch_branch(random_message)
        conversation.refresh_from_db()
        if rng.random() < 0.2:
            tab.connect()
        if rng.random() < 0.6:
            tab.apply_next_frame()
            assert list(tab.elements.items()) == list(FakeTab(conversation).elements.items())
            assert tab.read_frame() is None


def test_frame_contains_only_changed_items(owner, django_assert_max_num_queries):
    conversation = insert_conversation(owner)
    write_turns(conversation, [f"Question {index}" for index in range(30)])
    tab = FakeTab(conversation)
    tab.apply_next_frame()
    lifecycle.append_message(conversation.pk, conversation.leaf_id, "user", (Text("One more"),))
    with django_assert_max_num_queries(7):
        sent_html = [html for _, html in tab.read_frame()["items"] if html]
    assert len(sent_html) == 1 and "One more" in sent_html[0]


def test_plain_text_delta_frame_is_minimal(db):
    presenter = HtmlPresenter(1)
    presenter.build_delta_frame([Delta(0, "text", "Hello")])
    assert (
        json.dumps(presenter.build_delta_frame([Delta(0, "text", " world")]), separators=",:") == '[[0,[[1," world"]]]]'
    )


def test_text_split_by_a_citation_stays_one_block(db):
    deltas = [Delta(0, "text", "It"), Delta(1, "text", " rains"), Delta(2, "call", "<", "weather")]
    presenter = HtmlPresenter(1)
    presenter.begin_draft(7, parent_id=1)
    assert presenter.build_delta_frame(deltas)["edits"] == [
        [0, [[0, "<p>It</p>"]], "text", ""],
        [0, [[1, " rains"]]],
        [1, [[0, "&lt;"]], "call", "weather"],
    ]
