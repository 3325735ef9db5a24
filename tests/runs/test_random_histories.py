"""Under random user actions and provider errors, every outgoing history passes strict validation."""

import random
import time
from contextlib import suppress

import pytest

from chat.conversations import services
from chat.core.errors import Conflict
from chat.llm import client as model_client
from chat.llm.request import PROTOCOLS
from chat.runs import actions
from chat.runs.request_replay import replay_request
from chat.tools.definition import OPEN_STATUSES
from tests.support.chat_fixtures import create_assistant, create_http_tool, create_provider, wait_for_run
from tests.support.provider import MockCall, MockError, MockReply, ThrottledReply, ToolResponse, TruncatedReply

TOO_LONG = {"error": {"code": "context_length_exceeded", "message": "Too long"}}


def build_random_reply(rng):
    calls = [
        MockCall("weather", {"city": "Omsk"}),
        MockCall("book", {"city": "Riga"}),
        MockCall("book", {"city": "Oslo"}, id="same"),
        MockCall("weather", '{"city": "Om', id="same"),
        MockCall("no<|such|>tool", ""),
    ]
    reply = MockReply(
        rng.choice(["", " ", "Some words. " * 5]),
        calls=rng.choices(calls, k=rng.choice([0, 0, 1, 3])),
        reasoning=rng.choice(["", "Thinking it over."]),
    )
    errors = [TruncatedReply(reply), MockError(503), MockError(400), MockError(400, TOO_LONG), b""]
    return rng.choice([reply, ThrottledReply(reply, 0.002)]) if rng.random() < 0.75 else rng.choice(errors)


@pytest.mark.parametrize("seed", range(6))
def test_every_outgoing_history_is_valid(create_chat, monkeypatch, seed):
    monkeypatch.setattr(model_client, "FIRST_DELAY_SECONDS", 0.001)
    user_rng, model_rng = random.Random(seed), random.Random(-seed - 1)
    chat = create_chat()
    chat.script.default = lambda request: build_random_reply(model_rng)
    chat.script.tool_responses["/book"] = ToolResponse("booked " * 100, delay=0.01)
    tools = [chat.tool, create_http_tool(chat.script, "book", "POST")]
    providers = [create_provider(chat.script, protocol) for protocol in PROTOCOLS]
    assistants = [
        create_assistant(
            provider, assistant_tools, max_steps=3, fallbacks=[{"provider": providers[0].pk, "model": "spare"}]
        )
        for provider in providers
        for assistant_tools in (tools, tools, [])
    ]
    runs = [chat.send()]

    def get_pending_calls():
        return [call for call in chat.calls if call.status == "awaiting_approval"]

    def choose_question():
        return user_rng.choice([message for message in chat.messages if message.role == "user"])

    user_actions = [
        lambda: runs.append(chat.send()),
        lambda: runs.append(chat.send()),
        lambda: runs.append(chat.send("Edited", replacing=choose_question())),
        lambda: runs.append(actions.regenerate_reply(chat.user, choose_question())),
        lambda: runs.append(actions.resume_conversation(chat.user, chat.conversation)),
        lambda: actions.stop_run(runs[-1]),
        lambda: [actions.approve_call(chat.user, call) for call in get_pending_calls()[:2]],
        lambda: [actions.deny_call(chat.user, call, "No") for call in get_pending_calls()[-1:]],
        lambda: services.update_conversation(chat.conversation, assistant=user_rng.choice(assistants)),
        lambda: services.switch_branch(user_rng.choice(list(chat.conversation.messages.all()))),
        lambda: wait_for_run(runs[-1]),
    ]
    for _ in range(120):
        with suppress(Conflict):
            user_rng.choice(user_actions)()
        time.sleep(user_rng.choice([0, 0.005, 0.02]))
    actions.stop_run(runs[-1])

    assert {wait_for_run(run).failure for run in runs} <= {"", "refused", "too_long", "overloaded", "broken_stream"}
    assert chat.script.validation_errors == [] and len(chat.script.requests) > 10
    assert not set(chat.statuses) & set(OPEN_STATUSES)
    idempotency_keys = [
        request.headers["idempotency-key"] for request in chat.script.tool_requests if request.method == "POST"
    ]
    assert (
        len(idempotency_keys) == len(set(idempotency_keys)) <= sum(call.decided_at is not None for call in chat.calls)
    )
    assert all(replay_request(call).exact for call in chat.conversation.model_calls.select_related("assistant_version"))
