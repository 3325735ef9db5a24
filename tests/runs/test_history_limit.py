"""A run loads only the newest part of a long history."""

import pytest

from chat.agent.context_window import UNLOADED_TURN
from chat.core.limits import limits
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.runs import history, request_replay
from tests.support.provider import MockReply


def test_oldest_turns_are_omitted_with_a_notice_and_a_stable_prefix(create_chat, protocol, monkeypatch):
    monkeypatch.setattr(limits, "history_text_bytes", 65_000)
    chat = create_chat(*[MockReply("Noted.")] * 7, protocol=protocol)
    runs = [chat.send_and_wait(f"Question {index}. " + "x" * 10_000) for index in range(7)]

    sent_indexes = [
        [i for i in range(7) if f"Question {i}.".encode() in request.raw] for request in chat.script.requests
    ]
    assert sent_indexes[4:] == [[0, 1, 2, 3, 4], [3, 4, 5], [3, 4, 5, 6]]
    assert [message.notices for message in chat.messages[9::2]] == [[], ["shortened"], []]
    monkeypatch.setattr(limits, "history_text_bytes", 20_000)
    assert all(request_replay.replay_request(run.model_calls.get()).exact for run in runs)


def test_omitted_turns_are_not_loaded(create_conversation, monkeypatch):
    monkeypatch.setattr(limits, "history_text_bytes", 10_000)
    conversation = create_conversation("First", "x" * 20_000, "Second")
    *omitted_turns, question = history.load_turns(conversation.pk, conversation.leaf_id)
    assert (omitted_turns, question.text) == ([UNLOADED_TURN] * 2, "Second")


def test_last_turn_over_the_limit_is_too_long(create_conversation, monkeypatch):
    monkeypatch.setattr(limits, "history_text_bytes", 10_000)
    conversation = create_conversation("First", "x" * 20_000)
    with pytest.raises(ProviderError) as raised:
        history.load_turns(conversation.pk, conversation.leaf_id)
    assert raised.value.kind is ProviderErrorKind.TOO_LONG
