import io
import sqlite3
from contextlib import closing

import pytest
from django.core.management import CommandError, call_command

from tests.support.process import ApiClient, Node
from tests.support.provider import BlockedReply, MockError, MockReply
from tests.support.subprocesses import wait_until
from tests.tooladmin.checks.conftest import build_weather_call
from tooladmin.models.checks import Check


def run_evaluate_command(*arguments):
    """Return the exit code and the output."""
    output = io.StringIO()
    try:
        call_command("evaluate", *arguments, stdout=output)
    except CommandError as error:
        return error.returncode, f"{output.getvalue()}{error}"
    return 0, output.getvalue()


@pytest.mark.parametrize(
    ("reply", "status"), [(build_weather_call(), 0), (MockReply("No idea."), 1), (MockError(400), 2)]
)
def test_the_exit_status_is_the_verdict(chat, check_scenario, reply, status):
    check_scenario.create_check(chat.run, name="Red \x1b[31m alert")
    chat.script.add(reply)
    exit_code, output = run_evaluate_command()
    assert exit_code == status and "Red  [31m alert" in output


def test_the_exit_code_depends_on_the_changed_configuration(chat, check_scenario):
    check_scenario.create_check(chat.run)
    check_scenario.save_draft(chat.assistant, system_prompt="Call the tool.")
    chat.script.default = lambda request: (
        build_weather_call(cost=0.5) if request.system else MockReply("No idea.", cost=0.25)
    )
    status, output = run_evaluate_command("--assistant", chat.assistant.name, "--draft")
    assert status == 0 and "failed -> passed" in output
    assert "Passed: 0/1 -> 1/1. 200 tokens in, 40 out. Cost: 0.75." in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "No check applies"),
        (["--tool", "x"], "no tool named 'x'"),
        (["--draft"], "--draft needs --assistant"),
        (["--model", "x"], "--model needs --provider"),
    ],
)
def test_invalid_options_or_no_checks_exit_with_code_2(db, arguments, cause):
    status, output = run_evaluate_command(*arguments)
    assert status == 2 and cause in output


def test_an_unknown_check_id_exits_with_code_2(chat, check_scenario):
    check_scenario.create_check(chat.run)
    check_id = Check.objects.get().pk
    status, output = run_evaluate_command("--check", str(check_id), "--check", str(check_id + 1))
    assert status == 2 and f"There is no check #{check_id + 1}." in output


def test_an_evaluation_resumes_after_a_crash_and_the_command_runs_while_the_server_does(tmp_path, model_server):
    script = model_server.create_script(
        MockReply("Hi."), MockReply("Hi."), blocked_reply := BlockedReply(MockReply("Hi.")), default=MockReply("Hi.")
    )
    with Node(tmp_path) as node:
        api = ApiClient(node)
        api.wait_for_run(run := api.send(api.create_conversation(api.add_assistant(script.base_url))))
        for _ in range(2):
            api.post("checks/", run=run)
        url = f"evaluations/{api.post('evaluations/')['id']}/"
        wait_until(lambda: api.get(url)["summary"]["done"] == 1 and blocked_reply.reached.is_set())
        node.restart()
        with closing(sqlite3.connect(tmp_path / "toolchat.sqlite3")) as database, database:  # instead of waiting
            database.execute("UPDATE tooladmin_evaluation SET heartbeat_at = datetime(heartbeat_at, '-15 seconds')")
        assert api.get(url)["state"] == "interrupted"
        api.post(f"{url}resume/")
        wait_until(lambda: api.get(url)["state"] == "completed")
        assert api.get(url)["summary"]["outcomes"] == {"passed": 2} and len(script.requests) == 4

        script.add(build_weather_call())
        process = node.run_command("evaluate")
        assert process.returncode == 1 and "1 of 2 checks failed" in process.stderr
