"""The tool loop through a real server, on each wire format."""

import json
import threading
from decimal import Decimal
from itertools import permutations

import pytest

from chat.conversations import services
from chat.core.limits import limits
from chat.llm.request import PROTOCOLS
from chat.models import ModelProfile, SiteSettings
from chat.runs import actions
from chat.runs.request_replay import replay_request
from tests.support.chat_fixtures import build_weather_reply, create_provider, wait_for_run
from tests.support.provider import MockCall, MockReply, ToolResponse
from tests.support.subprocesses import wait_until


def test_tool_call_runs_and_its_result_is_sent_to_the_model(create_chat, protocol):
    chat = create_chat(build_weather_reply("Омск", text="Looking."), MockReply("Snow."), protocol=protocol)
    chat.send_and_wait("Weather?")
    assert [request.arguments for request in chat.script.tool_requests] == [{"city": "Омск"}]
    assert chat.script.last.kinds == ["user", "assistant", "call", "result"]
    assert "Омск" in chat.script.last.get_texts("result")[0]
    assert chat.script.requests[0].body["tools"] == chat.script.last.body["tools"]
    assert (chat.texts, chat.statuses) == (["Weather?", "Looking.", "Snow."], ["ok"])


def test_reasoning_is_resent_in_the_same_run_and_in_later_turns(create_chat, protocol):
    chat = create_chat(
        build_weather_reply("Omsk", reasoning="First."),
        MockReply("Snow.", reasoning="Second."),
        MockReply("Yes."),
        protocol=protocol,
    )
    chat.send_and_wait()
    chat.send_and_wait("Sure?")
    assert [request.get_texts("reasoning") for request in chat.script.requests] == [
        [],
        ["First."],
        ["First.", "Second."],
    ]


@pytest.mark.parametrize(("old_protocol", "new_protocol"), list(permutations(PROTOCOLS, 2)))
def test_history_is_converted_when_the_protocol_changes(create_chat, old_protocol, new_protocol):
    old_chat = create_chat(build_weather_reply("Omsk", reasoning="Private."), MockReply("Snow."), protocol=old_protocol)
    new_chat = create_chat(MockReply("Still snow."), protocol=new_protocol)
    old_chat.send_and_wait()
    services.update_conversation(old_chat.conversation, assistant=new_chat.assistant)
    old_chat.send_and_wait("And now?")
    assert new_chat.script.last.kinds == ["user", "call", "result", "assistant", "user"]
    assert b"Private" not in new_chat.script.last.raw


def test_calls_run_concurrently_and_results_are_in_call_order(create_chat, protocol):
    chat = create_chat(build_weather_reply("A", "B", "C"), MockReply("Done."), protocol=protocol)
    release_event = threading.Event()
    chat.script.tool_responses["/weather"] = ToolResponse(until=release_event)
    run = chat.send()
    wait_until(lambda: len(chat.script.tool_requests) == 3)
    release_event.set()
    assert wait_for_run(run).status == "completed"
    assert [json.loads(text)["city"] for text in chat.script.last.get_texts("result")] == ["A", "B", "C"]


def test_calls_run_sequentially_when_parallel_calls_are_disabled(create_chat):
    chat = create_chat(build_weather_reply("A", "B"), MockReply("Done."), parallel_tool_calls=False)
    chat.script.tool_responses["/weather"] = ToolResponse(delay=0.05)
    chat.send_and_wait()
    first_request, second_request = chat.script.tool_requests
    assert first_request.arguments == {"city": "A"} and first_request.ended <= second_request.started


def test_forced_tool_choice_applies_only_to_the_first_request(create_chat):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Snow."), MockReply("Bye."))
    chat.send_and_wait(required_tool="weather")
    chat.send_and_wait()
    forced_choice = {"type": "function", "function": {"name": "weather"}}
    assert [request.body.get("tool_choice", "auto") for request in chat.script.requests] == [
        forced_choice,
        "auto",
        "auto",
    ]


def test_call_is_denied_when_tool_choice_is_none(create_chat, protocol):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Fine."), protocol=protocol, tool_choice="none")
    chat.send_and_wait()
    assert (chat.script.tool_requests, chat.statuses) == ([], ["denied"])


def test_mistakes_and_failures_are_results_for_the_model(create_chat, protocol):
    calls = [
        MockCall("nothing", {}),
        MockCall("weather", {"city": 7}),
        MockCall("weather", {"city": "X"}),
        MockCall("weather", '{"ci'),
    ]
    chat = create_chat(MockReply(calls=calls), MockReply("Sorry."), protocol=protocol)
    chat.script.tool_responses["/weather"] = ToolResponse({"error": "city_not_found"}, 404)
    run = chat.send_and_wait()
    assert chat.statuses == ["unknown_tool", "schema_mismatch", "failed", "invalid_json"]
    assert all("error" in json.loads(text) for text in chat.script.last.get_texts("result"))
    assert list(run.model_calls.order_by("pk").values_list("calls", "bad_calls")) == [(4, 3), (0, 0)]


def test_calls_are_denied_after_max_steps(create_chat, protocol):
    chat = create_chat(*[build_weather_reply("Omsk")] * 3, MockReply("Hello."), protocol=protocol, max_steps=2)
    chat.send_and_wait()
    assert chat.statuses == ["ok", "ok", "denied"]
    assert chat.messages[-1].notices == ["step_limit", "no_answer"]
    chat.send_and_wait("Still there?")


def test_calls_past_the_limit_for_one_step_are_denied(create_chat, monkeypatch):
    monkeypatch.setattr(limits, "calls_per_step", 2)
    chat = create_chat(build_weather_reply("A", "B", "C"), MockReply("Done."))
    chat.send_and_wait()
    assert chat.statuses == ["ok", "ok", "denied"]


def test_disabled_or_restricted_tool_is_not_declared(create_chat):
    chat = create_chat(MockReply("One."), MockReply("Two."))
    services.update_conversation(chat.conversation, tools_off=[chat.tool.pk])
    chat.send_and_wait()
    services.update_conversation(chat.conversation, tools_off=[])
    chat.tool.groups.create(name="Meteorologists")
    chat.send_and_wait()
    assert ["tools" in request.body for request in chat.script.requests] == [False, False]


def test_nul_surrogates_and_whitespace_are_preserved(create_chat, protocol):
    chat = create_chat(MockReply(" page\0two "), MockReply("Again."), protocol=protocol)
    chat.send_and_wait("  nul\0 and half \ud83d\n")
    chat.send_and_wait()
    assert chat.texts[:2] == ["  nul\0 and half \ud83d\n", " page\0two "]
    assert chat.script.last.get_texts("assistant") == [" page\0two "]


def test_cost_comes_from_prices_when_the_provider_reports_none(create_chat, create_api_client):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Snow."))
    ModelProfile.objects.create(provider=chat.provider, name="scripted", input_price=2, output_price=10)
    usage = create_api_client(chat.user).get(f"/api/runs/{chat.send_and_wait().pk}/").json()["usage"]
    expected = Decimal(usage["input_tokens"] * 2 + usage["output_tokens"] * 10) / 10**6
    assert usage["input_tokens"] > 0 and usage["cost"] == pytest.approx(float(expected))


def test_every_request_can_be_rebuilt(create_chat, protocol):
    chat = create_chat(
        build_weather_reply("Omsk", reasoning="Hm."),
        MockReply("Snow."),
        MockReply("Rain."),
        protocol=protocol,
        system_prompt="Hi",
    )
    chat.send_and_wait(required_tool="weather")
    wait_for_run(actions.regenerate_reply(chat.user, chat.messages[-1]))
    replays = [
        replay_request(call)
        for call in chat.conversation.model_calls.select_related("assistant_version").order_by("pk")
    ]
    assert [bytes(replayed.body) for replayed in replays] == [request.raw for request in chat.script.requests]
    assert all(replayed.exact for replayed in replays)


def test_the_title_is_the_start_of_the_first_message(create_chat):
    chat = create_chat(MockReply("Hello."))
    chat.send_and_wait("  Will it\nsnow? " + "x" * 500)
    chat.conversation.refresh_from_db()
    assert chat.conversation.title.startswith("Will it snow? x") and len(chat.conversation.title) == 80


def test_title_is_generated_when_a_title_model_is_configured(create_chat, model_server):
    title_provider = create_provider(model_server.create_script(MockReply('"Snow forecast."')))
    SiteSettings.objects.create(pk=1, title_provider=title_provider, title_model="scripted")
    chat = create_chat(MockReply("Hello."))
    chat.send_and_wait("Will it snow?")
    wait_until(chat.user.conversations.filter(title="Snow forecast").exists)
