"""Recovery of runs when a real server process is killed or its storage fails."""

import resource
import signal
import threading

import pytest

from tests.benchmarks import chaos
from tests.support.chat_fixtures import build_weather_reply
from tests.support.process import ACTIVE_STATUSES, ApiClient, Node
from tests.support.provider import BlockedReply, MockCall, MockReply, ThrottledReply, ToolResponse
from tests.support.subprocesses import find_free_port, wait_until


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path, TOOLCHAT_MAX_RUN_CRASHES="2") as node:
        yield node


@pytest.fixture
def api(node):
    return ApiClient(node)


def start_run(api, script, *tools, **options):
    chat = api.create_conversation(api.add_assistant(script.base_url, tools, **options))
    return chat, api.send(chat)


def get_call_statuses(api, chat):
    return [call["status"] for call in api.get_calls(chat)]


def test_after_a_crash_each_run_continues_from_its_last_finished_step(node, api, model_server):
    blocked_reply = BlockedReply(MockReply("It is snowing.", chunk_size=4), after="It is")
    streaming_script = model_server.create_script(
        build_weather_reply("Omsk", reasoning="Look it up."), blocked_reply, MockReply("It is snowing.")
    )
    calling_script = model_server.create_script(
        MockReply(calls=[MockCall("read", {"city": "A"}), MockCall("write", {"city": "B"})]), MockReply("Done.")
    )
    calling_script.tool_responses = dict.fromkeys(
        ["/read", "/write"], ToolResponse(until=(release_event := threading.Event()))
    )
    approval_script = model_server.create_script(
        MockReply(calls=[MockCall("book", {"city": "C"})]), MockReply("Booked.")
    )
    first_chat, first_run = start_run(api, streaming_script, api.add_tool(streaming_script), protocol="messages")
    second_chat, second_run = start_run(
        api, calling_script, api.add_tool(calling_script, "read", "GET"), api.add_tool(calling_script, "write")
    )
    third_chat, third_run = start_run(api, approval_script, api.add_tool(approval_script, "book", needs_approval=True))
    wait_until(lambda: len(calling_script.tool_requests) == 2 and api.get(f"runs/{first_run}/")["partial_text"])
    assert api.wait_for_run(third_run)["status"] == "awaiting_approval"

    node.kill()
    release_event.set()
    node.start()
    api.post(f"tool-calls/{api.get_calls(third_chat)[0]['id']}/approve/")

    assert {api.wait_for_run(run, ACTIVE_STATUSES)["status"] for run in (first_run, second_run, third_run)} == {
        "completed"
    }
    assert [message["text"] for message in api.get_messages(first_chat)] == ["Go", "", "It is snowing."]
    assert len(streaming_script.tool_requests) == 1 and streaming_script.last.raw == streaming_script.requests[-2].raw
    assert streaming_script.last.get_texts("reasoning") == ["Look it up."]
    assert sorted(request.path for request in calling_script.tool_requests) == ["/read", "/read", "/write"]
    assert (
        get_call_statuses(api, second_chat) == ["ok", "outcome_unknown"]
        and "may or may not" in calling_script.last.get_texts("result")[1]
    )
    assert len(approval_script.tool_requests) == 1


def test_repeatedly_crashing_run_fails_and_retains_partial_text(node, api, model_server):
    script = model_server.create_script(
        BlockedReply(MockReply("Once upon a time", chunk_size=3), after="Once upon"), BlockedReply(MockReply("…"))
    )
    chat, run = start_run(api, script)
    wait_until(lambda: api.get(f"runs/{run}/")["partial_text"])
    node.restart()
    wait_until(lambda: len(script.requests) == 2)
    node.restart()
    assert "kept crashing" in api.wait_for_run(run)["error"]
    assert api.get_messages(chat)[-1]["text"] == "Once upon"


def test_sigterm_lets_a_running_call_finish(node, api, model_server):
    script = model_server.create_script(build_weather_reply("Omsk"), MockReply("Done."))
    script.tool_responses["/weather"] = ToolResponse(delay=1.5)
    chat, run = start_run(api, script, api.add_tool(script))
    wait_until(lambda: script.tool_requests)
    node.process.terminate()
    assert node.process.wait(30) in (0, -signal.SIGTERM) and len(script.requests) == 1
    node.start()
    assert api.wait_for_run(run)["status"] == "completed"
    assert get_call_statuses(api, chat) == ["ok"] and len(script.tool_requests) == 1


def test_a_second_server_on_the_same_data_or_port_is_refused(node, tmp_path):
    same_directory_result = node.run_command("serve", "--port", str(find_free_port()))
    assert same_directory_result.returncode and "already using" in same_directory_result.stderr
    same_port_result = Node(tmp_path / "other").run_command("serve", "--port", str(node.port))
    assert same_port_result.returncode and "--port" in same_port_result.stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_full_disk_fails_run_and_retains_partial_text(node, api, model_server):
    blocked_reply = BlockedReply(MockReply("ALPHA OMEGA", chunk_size=5), after="ALPHA")
    script = model_server.create_script(blocked_reply, MockReply("Again."))
    chat, run = start_run(api, script)
    assert blocked_reply.reached.wait(30)

    original_limit = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    blocked_reply.release()
    response = api.http.post("conversations/", json={"assistant": 1})
    assert response.status_code == 503 and "disk is full" in response.json()["detail"]
    wait_until(lambda: "A run failed" in node.log.read_text())
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, original_limit)

    assert "could not be saved" in api.wait_for_run(run)["error"]
    assert api.get_messages(chat)[-1]["text"] == "ALPHA OMEGA"
    assert api.wait_for_run(api.send(chat))["status"] == "completed"


def test_requests_return_503_after_database_file_is_deleted(node, api, model_server):
    chat, run = start_run(api, model_server.create_script(ThrottledReply(MockReply("Hello."), 0.001)))
    api.wait_for_run(run)
    (node.data / "toolchat.sqlite3").unlink()
    assert api.http.post(f"conversations/{chat}/messages/", json={"text": "Hi"}).status_code == 503
    assert api.http.get(f"{node.url}/healthz").status_code == 503


def test_random_kills_lose_nothing_and_repeat_no_write(tmp_path):
    report = chaos.run_chaos_test(tmp_path, min_kills=4, min_runs=40, seed=1)
    assert report["runs"] >= 40 and report["writes"] > 0
    assert (report["runs_unfinished"], report["messages_lost"], report["writes_repeated"]) == (0, 0, 0)
