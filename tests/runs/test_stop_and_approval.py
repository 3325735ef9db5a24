import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from chat.conversations import services
from chat.core.errors import Conflict, ServiceError
from chat.models import Provider, Run, ToolCall
from chat.runs import actions, decisions, local_queue, maintenance
from chat.web.pages.calls import CallCard
from tests.support.chat_fixtures import (
    build_weather_reply,
    create_assistant,
    create_http_tool,
    create_provider,
    wait_for_run,
)
from tests.support.provider import BlockedReply, MockCall, MockReply, ToolResponse
from tests.support.subprocesses import wait_until

WRITE_TOOL = {"method": "POST"}


def wait_for_finish(run):
    return wait_for_run(run, pending_statuses=("queued", "running", "awaiting_approval"))


def publish_version(versioned_object, **fields):
    version = versioned_object.versions.get()
    vars(version).update(fields, id=None, number=2)
    version.save()
    versioned_object.published = version
    versioned_object.save()


def start_streaming(chat, text="Once upon"):
    """Start a run, and wait until it has streamed its first text."""
    blocked_reply = BlockedReply(MockReply(f"{text} a time.", chunk_size=3), after=text)
    chat.script.replies.insert(0, blocked_reply)
    run = chat.send()
    wait_until(
        lambda: any(
            execution.live_reply and execution.live_reply.sequence
            for execution in list(local_queue.executor.executions)
        )
    )
    return run, blocked_reply


def test_stop_disconnects_from_provider_and_retains_partial_text(create_chat, protocol):
    chat = create_chat(MockReply("Ready."), protocol=protocol)
    run, blocked_reply = start_streaming(chat)
    with pytest.raises(Conflict):
        chat.send("Too soon")
    actions.stop_run(run)
    assert wait_for_run(run).status == "cancelled" and blocked_reply.disconnected.wait(5)
    assert (chat.texts[-1], chat.messages[-1].ending) == ("Once upon", "stopped")
    chat.send_and_wait("Never mind")


def test_checkpoint_saves_text_and_detects_a_lost_stop_event(create_chat, create_api_client):
    chat = create_chat()
    run, _ = start_streaming(chat)
    wait_until(lambda: create_api_client(chat.user).get(f"/api/runs/{run.pk}/").json()["partial_text"] == "Once upon")
    Run.objects.filter(pk=run.pk).update(cancel_requested=True)
    assert wait_for_run(run).status == "cancelled"


@pytest.mark.parametrize(("method", "status"), [("GET", "cancelled"), ("POST", "outcome_unknown")])
def test_stop_during_a_call_leaves_a_valid_history(create_chat, protocol, method, status):
    chat = create_chat(
        build_weather_reply("Omsk"),
        MockReply("Ready."),
        protocol=protocol,
        tool={"method": method, "needs_approval": False},
    )
    chat.script.tool_responses["/weather"] = ToolResponse(until=threading.Event())
    run = chat.send()
    wait_until(lambda: chat.script.tool_requests)
    actions.stop_run(run)
    assert wait_for_run(run).status == "cancelled" and chat.statuses == [status]
    chat.send_and_wait("Never mind")


def test_deleting_a_conversation_stops_its_run_and_retains_only_usage(create_chat):
    chat = create_chat(build_weather_reply("Secretville"), MockReply("Snow in Secretville."))
    chat.send_and_wait("Secretville?")
    run, blocked_reply = start_streaming(chat, "Secretville")
    services.delete_conversation(chat.conversation)
    assert blocked_reply.disconnected.wait(5) and wait_for_run(run).status == "cancelled"
    chat.conversation.refresh_from_db()
    rows = [chat.conversation, *chat.calls, *chat.conversation.model_calls.all(), *chat.conversation.runs.all()]
    assert "Secretville" not in repr([vars(row) for row in rows]) and not chat.conversation.messages.exists()
    assert sum(call.input_tokens for call in chat.conversation.model_calls.all()) > 0


def test_a_write_waits_for_approval_without_a_task_and_runs_once(create_chat):
    chat = create_chat(build_weather_reply("Omsk", "Riga"), MockReply("Done."), tool=WRITE_TOOL)
    run = wait_for_run(chat.send())
    wait_until(lambda: not local_queue.tasks)
    approved_call, denied_call = chat.calls
    assert (
        run.status == "awaiting_approval"
        and chat.script.tool_requests == []
        and chat.script.api_url in approved_call.destination
    )

    def try_approve(_):
        try:
            actions.approve_call(chat.user, approved_call)
        except Conflict:
            return False
        finally:
            connections.close_all()
        return True

    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(try_approve, range(4))) == 1
    wait_until(lambda: chat.statuses == ["ok", "awaiting_approval"])
    actions.deny_call(chat.user, denied_call, "Wrong city")
    assert wait_for_finish(run).status == "completed" and chat.statuses == ["ok", "denied"]
    [request] = chat.script.tool_requests
    assert request.headers["idempotency-key"].strip('"') == str(approved_call.key)
    assert "Wrong city" in json.loads(chat.script.last.get_texts("result")[1])["error"]
    assert chat.calls[0].decided_by == chat.user


def test_card_and_api_show_the_arguments_that_are_sent(create_chat, create_api_client):
    properties = {"ids[]": {"type": "integer"}, "note": {"type": "string"}, "dry_run": {"default": True}}
    tool = WRITE_TOOL | {"parameters": {"type": "object", "properties": properties}}
    chat = create_chat(
        MockReply(calls=[MockCall("weather", {"ids": 30.0, "note": None})]),
        MockReply("Done."),
        tool=tool,
        protocol="messages",
    )
    run = wait_for_run(chat.send())
    [call] = chat.calls
    expected = '{"ids[]": 30, "dry_run": true}'
    assert "dry_run" in CallCard(call, "").arguments and "note" not in CallCard(call, "").arguments
    assert (
        json.dumps(expected)
        in create_api_client(chat.user).get(f"/api/conversations/{chat.conversation.pk}/messages/").text
    )
    actions.approve_call(chat.user, call)
    assert wait_for_finish(run).status == "completed" and json.dumps(chat.script.tool_requests[0].arguments) == expected


def test_an_approved_call_starts_while_another_is_still_running(create_chat):
    chat = create_chat(
        MockReply(calls=[MockCall("weather", {"city": "A"}), MockCall("book", {"city": "B"})]), MockReply("Done.")
    )
    assistant = create_assistant(chat.provider, [chat.tool, create_http_tool(chat.script, "book", "POST")])
    services.update_conversation(chat.conversation, assistant=assistant)
    chat.script.tool_responses["/weather"] = ToolResponse(until=(release_event := threading.Event()))
    run = chat.send()
    wait_until(lambda: chat.statuses == ["running", "awaiting_approval"])
    actions.approve_call(chat.user, chat.calls[1])
    wait_until(lambda: chat.statuses == ["running", "ok"])
    release_event.set()
    assert wait_for_finish(run).status == "completed"


def test_approved_call_runs_the_recorded_tool_version(create_chat):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Done."), tool=WRITE_TOOL)
    run = wait_for_run(chat.send())
    publish_version(chat.tool, config={"method": "POST", "url": f"{chat.script.api_url}/other"})
    actions.approve_call(chat.user, chat.calls[0])
    wait_for_finish(run)
    assert [request.path for request in chat.script.tool_requests] == ["/weather"]


@pytest.mark.parametrize("change", ["prompt", "tool", "tools_off", "tool_access", "assistant"])
def test_prompt_and_tools_change_only_in_the_next_run(create_chat, change):
    chat = create_chat(
        build_weather_reply("Omsk"), MockReply("Done."), MockReply("Hi."), tool=WRITE_TOOL, system_prompt="Old"
    )
    run = wait_for_run(chat.send())
    match change:
        case "prompt":
            publish_version(chat.assistant, system_prompt="New")
        case "tool":
            publish_version(chat.tool, description="New")
        case "tools_off":
            services.update_conversation(chat.conversation, tools_off=[chat.tool.pk])
        case "tool_access":
            chat.tool.groups.create(name="Meteorologists")
        case "assistant":
            services.update_conversation(chat.conversation, assistant=create_assistant(chat.provider))
    actions.deny_call(chat.user, chat.calls[0])
    assert wait_for_finish(run).status == "completed"
    chat.send_and_wait()
    first, resumed, next_run = [(request.system, request.body.get("tools")) for request in chat.script.requests]
    assert first == resumed != next_run


def test_resumed_run_uses_the_published_models_if_its_provider_is_retired(create_chat, model_server):
    chat = create_chat(build_weather_reply("Omsk"), tool=WRITE_TOOL, system_prompt="Old")
    run = wait_for_run(chat.send())
    new_script = model_server.create_script(MockReply("Done."))
    publish_version(chat.assistant, system_prompt="New", provider_id=create_provider(new_script).pk)
    Provider.objects.filter(pk=chat.provider.pk).update(retired_at=timezone.now())
    actions.approve_call(chat.user, chat.calls[0])
    assert wait_for_finish(run).status == "completed" and new_script.last.system == "Old"


def test_permissions_are_checked_on_approval_and_again_at_call_time(create_chat):
    chat = create_chat(build_weather_reply("A", "B"), MockReply("Done."), tool=WRITE_TOOL, parallel_tool_calls=False)
    run = wait_for_run(chat.send())
    first_call, second_call = chat.calls
    actions.approve_call(chat.user, second_call)
    wait_for_run(run)
    chat.tool.groups.create(name="Meteorologists")
    with pytest.raises(ServiceError):
        actions.approve_call(chat.user, first_call)
    actions.deny_call(chat.user, first_call)
    assert wait_for_finish(run).status == "completed"
    assert (chat.statuses, chat.script.tool_requests) == (["denied", "denied"], [])


def test_expired_approval_is_denied_by_maintenance(create_chat):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Never mind."), tool=WRITE_TOOL)
    run = wait_for_run(chat.send())
    decisions.expire_approvals()
    assert chat.statuses == ["awaiting_approval"]
    ToolCall.objects.update(created_at=timezone.now() - timedelta(hours=24, seconds=1))
    maintenance.run_maintenance()
    assert wait_for_finish(run).status == "completed" and chat.statuses == ["denied"]


def test_approval_after_expiry_denies_the_call(create_chat):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Never mind."), tool=WRITE_TOOL)
    run = wait_for_run(chat.send())
    ToolCall.objects.update(created_at=timezone.now() - timedelta(hours=24, seconds=1))
    actions.approve_call(chat.user, chat.calls[0])
    assert wait_for_finish(run).status == "completed" and chat.statuses == ["denied"] and not chat.script.tool_requests


def test_stop_cancels_calls_that_await_approval(create_chat):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Ready."), tool=WRITE_TOOL)
    assert actions.stop_run(wait_for_run(chat.send())).status == "cancelled"
    with pytest.raises(Conflict):
        actions.approve_call(chat.user, chat.calls[0])
    chat.send_and_wait("Never mind")
    assert chat.statuses == ["cancelled"]
