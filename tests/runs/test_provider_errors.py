"""Retries, failover, and recovery from rejected requests."""

import pytest

from chat.llm import client as model_client
from chat.models import ModelProfile
from chat.runs import actions
from chat.runs.error_messages import format_failure_message
from chat.runs.request_replay import replay_request
from tests.support.chat_fixtures import API_KEY, build_weather_reply, create_provider, wait_for_run
from tests.support.provider import MockError, MockReply, ToolResponse, TruncatedReply

UNAVAILABLE_ERROR = MockError(503, "Down")
CONTEXT_LENGTH_ERROR = MockError(
    400, {"error": {"code": "context_length_exceeded", "message": "maximum context length exceeded"}}
)


@pytest.fixture(autouse=True)
def short_retry_delay(monkeypatch):
    monkeypatch.setattr(model_client, "FIRST_DELAY_SECONDS", 0.001)


def create_fallback(model_server, *replies, protocol="messages"):
    script = model_server.create_script(*replies)
    return script, [{"provider": create_provider(script, protocol).pk, "model": "spare"}]


def test_transient_errors_are_retried_without_duplicating_text(create_chat, protocol):
    reply = MockReply("A fairly long answer that arrives in several pieces.")
    chat = create_chat(MockError(529), b"", TruncatedReply(reply, after="long"), reply, protocol=protocol)
    run = chat.send_and_wait("Go")
    assert chat.texts == ["Go", reply.text]
    assert list(run.model_calls.order_by("pk").values_list("status", flat=True)) == ["failed"] * 3 + ["ok"]


@pytest.mark.parametrize("empty_reply", [MockReply(), MockReply(" \n"), MockReply(reasoning="Nothing to add.")])
def test_empty_reply_is_not_retried(create_chat, protocol, empty_reply):
    chat = create_chat(build_weather_reply("Omsk"), empty_reply, MockReply("Snow."), protocol=protocol)
    chat.send_and_wait()
    assert chat.messages[-1].notices == ["no_answer"] and len(chat.script.requests) == 2
    chat.send_and_wait("Well?")
    assert chat.script.last.get_texts("assistant") == []


def test_retry_waits_for_retry_after_header(create_chat):
    chat = create_chat(MockError(429, "Slow down", {"Retry-After": "1"}), MockReply("Hello."))
    chat.send_and_wait()
    first_call, second_call = chat.conversation.model_calls.order_by("pk")
    assert (second_call.started_at - first_call.started_at).total_seconds() >= 1


@pytest.mark.parametrize(
    "rejection",
    [
        MockError(401, f"Key {API_KEY} is revoked"),
        MockError(400, "The request is revoked"),
        MockError(429, {"error": {"code": "insufficient_quota", "message": "Your credit is revoked"}}),
        MockError(429, "Access is revoked for an hour", {"Retry-After": "3600"}),
    ],
)
def test_permanent_error_is_reported_and_the_question_can_be_retried(create_chat, rejection):
    chat = create_chat(rejection, MockReply("Hello."))
    error_message = format_failure_message(wait_for_run(chat.send("First")))
    assert "revoked" in error_message and API_KEY not in error_message and len(chat.script.requests) == 1
    assert wait_for_run(actions.resume_conversation(chat.user, chat.conversation)).status == "completed"
    assert chat.texts == ["First", "Hello."]


def test_failed_run_retains_longest_draft_and_retry_repeats_no_call(create_chat):
    truncated_reply = TruncatedReply(MockReply("It is snowing hard today.", chunk_size=5), after="snowing")
    chat = create_chat(
        build_weather_reply("Omsk"),
        truncated_reply,
        UNAVAILABLE_ERROR,
        UNAVAILABLE_ERROR,
        UNAVAILABLE_ERROR,
        MockReply("Snow."),
    )
    assert wait_for_run(chat.send()).failure == "overloaded"
    assert chat.texts[-1].startswith("It is snowing") and chat.messages[-1].ending == "failed"
    wait_for_run(actions.resume_conversation(chat.user, chat.conversation))
    assert chat.texts[1:] == ["", "Snow."] and len(chat.script.tool_requests) == 1


def test_failover_in_the_middle_of_a_tool_loop_runs_nothing_again(create_chat, model_server):
    fallback_script, fallbacks = create_fallback(
        model_server, build_weather_reply("Riga"), MockReply("Snow."), MockReply("Again.")
    )
    chat = create_chat(
        build_weather_reply("Omsk", reasoning="Private."), UNAVAILABLE_ERROR, UNAVAILABLE_ERROR, fallbacks=fallbacks
    )
    chat.send_and_wait()
    assert [request.arguments["city"] for request in chat.script.tool_requests] == ["Omsk", "Riga"]
    replies = [(message.model, message.notices) for message in chat.messages[1:]]
    assert replies == [("scripted", []), ("spare", ["fallback"]), ("spare", [])]
    chat.send_and_wait("The first provider is resting now.")
    assert len(chat.script.requests) == 3 and fallback_script.validation_errors == []


def test_costs_without_currency_are_not_summed_across_providers(create_chat, model_server, create_api_client):
    _, fallbacks = create_fallback(model_server, MockReply("Snow.", cost=76))
    chat = create_chat(build_weather_reply("Omsk", cost=0.5), UNAVAILABLE_ERROR, UNAVAILABLE_ERROR, fallbacks=fallbacks)
    usage = create_api_client(chat.user).get(f"/api/runs/{chat.send_and_wait().pk}/").json()["usage"]
    assert usage["cost"] is None and sorted(usage["costs"].values()) == [0.5, 76]


def test_a_bad_request_does_not_fail_over(create_chat, model_server):
    fallback_script, fallbacks = create_fallback(model_server)
    chat = create_chat(MockError(400, "No"), fallbacks=fallbacks)
    assert wait_for_run(chat.send()).failure == "refused" and fallback_script.requests == []


def test_rejected_reasoning_is_omitted_from_later_requests(create_chat):
    signature_error = MockError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    chat = create_chat(
        MockReply("One.", reasoning="Old."),
        signature_error,
        MockReply("Two.", reasoning="New."),
        MockReply("Three."),
        protocol="messages",
    )
    for _ in range(3):
        chat.send_and_wait()
    assert [request.get_texts("reasoning") for request in chat.script.requests] == [[], ["Old."], [], ["New."]]
    assert chat.messages[1].typed_parts[0].text == "Old."


def test_dialect_setting_is_learned_from_a_rejection_and_stored(create_chat):
    reasoning_error = MockError(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    chat = create_chat(MockReply("One."), reasoning_error, MockReply("Two."), MockReply("Three."))
    for _ in range(3):
        chat.send_and_wait()
    assert ["reasoning_content" in request.items[1] for request in chat.script.requests[1:]] == [False, True, True]
    assert all(replay_request(call).exact for call in chat.conversation.model_calls.select_related("assistant_version"))


def test_contradictory_rejections_fail_the_run(create_chat):
    missing_error, unsupported_error = (
        MockError(400, f"reasoning_content is {word}") for word in ("missing", "unsupported")
    )
    chat = create_chat(missing_error, unsupported_error, missing_error)
    assert wait_for_run(chat.send()).failure == "refused" and len(chat.script.requests) == 3


def test_retry_and_continue_do_not_force_a_second_call(create_chat):
    chat = create_chat(
        build_weather_reply("Omsk"),
        MockError(400),
        MockReply("It is", stop="length"),
        MockReply(" snowing."),
        tool_choice="required",
    )
    wait_for_run(chat.send())
    for _ in range(2):
        wait_for_run(actions.resume_conversation(chat.user, chat.conversation))
    assert [request.body.get("tool_choice") for request in chat.script.requests] == ["required", None, None, None]


def test_rejected_forced_choice_becomes_auto_with_a_notice(create_chat):
    chat = create_chat(
        MockError(400, "Thinking mode does not support this tool_choice"), MockReply("Hi."), tool_choice="required"
    )
    chat.send_and_wait()
    assert chat.script.last.body.get("tool_choice", "auto") == "auto"
    assert chat.messages[-1].notices == ["choice_relaxed"]


def test_context_length_error_truncates_old_results_first(create_chat, protocol):
    chat = create_chat(
        build_weather_reply("Omsk"),
        MockReply("Snow."),
        CONTEXT_LENGTH_ERROR,
        MockReply("Yes."),
        MockReply("Bye."),
        protocol=protocol,
    )
    chat.script.tool_responses["/weather"] = ToolResponse("snow " * 2000)
    for question in ("Weather?", "Sure?", "Thanks"):
        chat.send_and_wait(question)
    truncated_request, next_request = chat.script.requests[-2:]
    assert (
        truncated_request.get_texts("user") == ["Weather?", "Sure?"]
        and "snow snow" not in truncated_request.get_texts("result")[0]
    )
    assert next_request.history[: len(truncated_request.history)] == truncated_request.history
    assert [message.notices for message in chat.messages[-3:]] == [["shortened"], [], []]
    assert chat.calls[0].result == "snow " * 2000


def test_history_is_truncated_to_known_context_size_in_batches(create_chat):
    chat = create_chat()
    chat.script.default = MockReply("answer " * 30)
    ModelProfile.objects.create(provider=chat.provider, name="scripted", context_tokens=3000)
    for index in range(40):
        chat.send_and_wait(f"{index} " + "question " * 20)
    first_questions = [request.get_texts("user")[0] for request in chat.script.requests]
    assert 2 <= len(set(first_questions)) <= 4 and len(chat.messages) == 80
    assert max(sum(len(entry.text) for entry in request.history) for request in chat.script.requests) < 3000 * 3.5


def test_question_over_context_size_fails_as_too_long(create_chat):
    chat = create_chat(CONTEXT_LENGTH_ERROR)
    assert wait_for_run(chat.send("word " * 1000)).failure == "too_long"


def test_reply_truncated_by_token_limit_can_be_continued(create_chat, protocol):
    chat = create_chat(MockReply("Once upon", stop="length"), MockReply(" a time."), protocol=protocol)
    chat.send_and_wait("A story")
    assert chat.messages[-1].ending == "length"
    wait_for_run(actions.resume_conversation(chat.user, chat.conversation))
    assert chat.texts == ["A story", "Once upon", " a time."]
