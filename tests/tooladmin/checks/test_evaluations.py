import json
from datetime import timedelta
from decimal import Decimal

import pytest
from django.test import Client
from django.utils import timezone

from chat.conversations import services
from chat.models import AssistantVersion, Message, ModelCall, ModelProfile, Provider, ToolCall
from chat.runs import actions
from tests.support.chat_fixtures import create_provider, wait_for_run
from tests.support.provider import BlockedReply, MockCall, MockError, MockReply, ToolResponse
from tests.support.subprocesses import wait_until
from tests.tooladmin.checks.conftest import build_weather_call
from tooladmin.checks import execution
from tooladmin.models.checks import Evaluation, Trial


def get_verdicts(result):
    return result["outcome"], [trial["verdict"] for trial in result["trials"]]


def test_a_trial_sends_the_same_request_as_the_logged_turn(create_chat, protocol, check_scenario):
    replies = [
        build_weather_call(reasoning="Hmm."),
        MockReply("Snow."),
        build_weather_call("Tomsk"),
        MockReply("Rain."),
        MockReply("Bye."),
    ]
    chat = create_chat(*replies, build_weather_call("Tomsk"), protocol=protocol)
    _, second, _ = [chat.send_and_wait(text) for text in ("Omsk?", "And Tomsk?", "Thanks.")]
    check_scenario.create_check(second)
    assert get_verdicts(check_scenario.run_evaluation()[0]) == ("passed", ["passed"])
    assert [request.raw for request in chat.script.requests[5:]] == [chat.script.requests[2].raw]


def test_a_draft_tool_is_compared_with_the_published_one(chat, check_scenario):
    check_scenario.create_check(chat.run)
    check_scenario.create_check(chat.run, expect="no_call")
    check_scenario.save_draft(chat.tool, name="forecast", description="Use this for every city.")
    call_reply = MockReply(calls=[MockCall("forecast", {"city": "Omsk"})])
    chat.script.default = lambda request: call_reply if b"every city" in request.raw else MockReply("No idea.")
    broken, fixed = check_scenario.run_evaluation(tool=chat.tool.pk)
    assert get_verdicts(broken) == ("broken", ["passed", "failed"]) and get_verdicts(fixed) == (
        "fixed",
        ["failed", "passed"],
    )
    assert fixed["trials"][0]["reason"] == "The tool was not called."


def test_a_draft_prompt_is_compared_and_other_assistants_are_excluded(chat, create_chat, check_scenario):
    check_scenario.create_check(chat.run, expect="text", text="celsius")
    check_scenario.create_check(create_chat(MockReply("Hi.")).send_and_wait())
    check_scenario.save_draft(chat.assistant, system_prompt="Say Celsius.")
    chat.script.default = lambda request: MockReply(request.system or "Cold.")
    [result] = check_scenario.run_evaluation(assistant=chat.assistant.pk, assistant_version=2)
    assert get_verdicts(result) == ("fixed", ["failed", "passed"])


def test_another_model_is_compared_and_costs_are_grouped_by_currency(chat, check_scenario, model_server):
    check_scenario.create_check(chat.run)
    Provider.objects.update(currency="USD")
    chat.script.add(build_weather_call(cost=0.5))
    other = create_provider(model_server.create_script(build_weather_call("Tomsk")), "messages", currency="EUR")
    ModelProfile.objects.create(provider=other, name="rival", input_price=Decimal(1000), output_price=Decimal(5000))
    pk = check_scenario.start_evaluation(provider=other.pk, model="rival")
    [result] = check_scenario.wait_for_results(pk)
    assert result["outcome"] == "broken" and result["trials"][1]["reason"] == "These arguments differ: city"
    assert check_scenario.get_evaluation(pk)["summary"] == {
        "trials": 2,
        "done": 2,
        "outcomes": {"broken": 1},
        "costs": {"USD": 0.5, "EUR": 0.2},
    }


def test_a_trial_uses_recorded_results_and_has_no_side_effects(create_chat, protocol, check_scenario):
    chat = create_chat(build_weather_call(), MockReply("Snow."), protocol=protocol, tool={"method": "POST"})
    chat.script.tool_responses["/weather"] = ToolResponse("RECORDED")
    run = wait_for_run(chat.send())
    actions.approve_call(chat.user, chat.calls[0])
    check_scenario.create_check(
        wait_for_run(run, ("queued", "running", "awaiting_approval")), expect="text", text="snow"
    )
    provider_tools = {"tools": [{"type": "mcp"}], "mcp_servers": [{}], "plugins": [{}], "seed": 7}
    AssistantVersion.objects.update(web_search=True, extra_body=provider_tools)
    Provider.objects.update(extra_body=provider_tools)
    rows = [model.objects.count() for model in (Message, ToolCall)]

    chat.script.add(
        MockReply(calls=[MockCall("weather", {"city": "Omsk"}), MockCall("weather", {"city": "Tomsk"})]),
        MockReply("Snow."),
    )
    [trial] = check_scenario.run_evaluation()[0]["trials"]
    assert trial["verdict"] == "passed" and chat.script.last.get_texts("result") == ["RECORDED"] * 2
    assert [call["source"] for call in trial["replies"][0]["calls"]] == ["same", "similar"]
    assert len(chat.script.tool_requests) == 1 and rows == [model.objects.count() for model in (Message, ToolCall)]
    assert list(ModelCall.objects.filter(purpose="check").values_list("run", "input_tokens")) == [(None, 100)] * 2
    body = chat.script.last.body
    assert len(body["tools"]) == 1 and body["seed"] == 7
    assert not {"mcp_servers", "plugins", "web_search_options"} & body.keys()


def test_a_call_without_a_recording_fails_and_is_not_made(create_chat, check_scenario):
    chat = create_chat(MockReply("No idea."), build_weather_call(), MockReply("Sorry."))
    check_scenario.create_check(chat.send_and_wait(), expect="text", text="snow")
    [trial] = check_scenario.run_evaluation()[0]["trials"]
    assert trial["replies"][0]["calls"][0]["source"] == "none" and not chat.script.tool_requests
    assert "error" in json.loads(chat.script.last.get_texts("result")[0])


def test_a_provider_error_gives_no_verdict_and_can_be_resumed(chat, check_scenario):
    check_scenario.create_check(chat.run)
    chat.script.add(MockError(400, "No such model"), build_weather_call())
    [result] = check_scenario.wait_for_results(pk := check_scenario.start_evaluation())
    assert result["outcome"] == "error" and "No such model" in result["trials"][0]["reason"]
    assert check_scenario.client.post(f"/api/evaluations/{pk}/resume/").status_code == 202
    assert check_scenario.wait_for_results(pk)[0]["outcome"] == "passed"
    assert check_scenario.client.post(f"/api/evaluations/{pk}/resume/").status_code == 409


def test_cancelling_disconnects_and_preserves_finished_trials(chat, check_scenario, monkeypatch):
    monkeypatch.setattr(execution, "HEARTBEAT_SECONDS", 0.05)
    for _ in range(2):
        check_scenario.create_check(chat.run)
    chat.script.add(build_weather_call(), blocked_reply := BlockedReply(build_weather_call()))
    pk = check_scenario.start_evaluation()
    wait_until(lambda: check_scenario.get_evaluation(pk)["summary"]["done"] == 1 and blocked_reply.reached.is_set())
    assert check_scenario.client.post(f"/api/evaluations/{pk}/resume/").status_code == 409
    assert check_scenario.client.post(f"/api/evaluations/{pk}/cancel/").json()["state"] == "cancelled"
    wait_until(blocked_reply.disconnected.is_set)
    assert check_scenario.get_evaluation(pk)["summary"]["outcomes"] == {"passed": 1, "pending": 1}


def test_erasing_a_conversation_during_its_trial_stores_only_usage(chat, check_scenario):
    check_scenario.create_check(chat.run)
    chat.script.add(blocked_reply := BlockedReply(build_weather_call()))
    pk = check_scenario.start_evaluation()
    wait_until(blocked_reply.reached.is_set)
    services.delete_conversation(chat.conversation)
    blocked_reply.release()
    assert [(result["name"], result["outcome"]) for result in check_scenario.wait_for_results(pk)] == [
        ("Deleted check", "error")
    ]
    assert list(Trial.objects.values_list("replies", "expectation", "input_tokens")) == [([], {}, 100)]
    assert check_scenario.client.post(f"/api/evaluations/{pk}/resume/").status_code == 409


def test_an_expired_heartbeat_is_reported_as_interrupted():
    assert Evaluation(heartbeat_at=timezone.now() - timedelta(seconds=3)).state == "running"
    assert Evaluation(heartbeat_at=timezone.now() - timedelta(minutes=1)).state == "interrupted"


@pytest.mark.parametrize(
    ("build_payload", "field"),
    [
        (lambda chat: {"model": "alone"}, "provider"),
        (lambda chat: {"assistant_version": 1}, "assistant"),
        (lambda chat: {"tool": chat.tool.pk, "tool_version": 9}, "tool_version"),
        (lambda chat: {"checks": [10**9]}, "checks"),
    ],
)
def test_a_bad_request_names_its_field(chat, check_scenario, build_payload, field):
    check_scenario.create_check(chat.run)
    assert list(check_scenario.client.post("/api/evaluations/", build_payload(chat)).json()) == [field]
    assert not Evaluation.objects.exists()


def test_the_form_reports_errors_and_starts_an_evaluation(chat, check_scenario, admin):
    client, url = Client(), "/dashboard/checks/evaluations/new/"
    client.force_login(admin)
    assert "No check applies" in client.post(url, {"model": ""}).text
    check = check_scenario.create_check(chat.run)
    form = {"assistant": chat.assistant.pk, "draft": "on", "checks": check["id"]}
    assert "that has a draft" in client.post(url, form).text
    check_scenario.save_draft(chat.assistant, system_prompt="Edited.")
    chat.script.default = build_weather_call()
    results = client.post(url, form).url
    wait_until(lambda: 'data-state="completed"' in client.get(results).text)
    assert "1 → 1 / 1" in client.get("/dashboard/checks/evaluations/").text
