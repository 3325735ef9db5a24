"""Two web nodes and two workers. Questions go to one node, and sockets, Stop and approval to the other."""

import json
import signal
import threading
from dataclasses import dataclass
from itertools import count

import httpx
import psycopg
import pytest

from tests.support.cluster import Cluster, SocketClient, build_environment
from tests.support.process import ApiClient, Node
from tests.support.provider import BlockedReply, MockCall, MockProvider, MockReply, Script, ToolResponse
from tests.support.subprocesses import wait_until

WORKER_TIMEOUT_SECONDS = 4
_name_counter = count(1)


@pytest.fixture(scope="module")
def shared_cluster(postgres, redis, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    environment = build_environment(
        postgres.create_database(), redis.url, directory, TOOLCHAT_WORKER_TIMEOUT=str(WORKER_TIMEOUT_SECONDS)
    )
    # All four nodes start concurrently on an empty database, so all try to migrate it.
    with Cluster(directory, environment) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.start_stopped_nodes()
    yield shared_cluster
    for node in shared_cluster.nodes:
        node.process.send_signal(signal.SIGCONT)


@dataclass
class ClusterScenario:
    """A conversation with one write tool. It has its own provider, whose connection identifies the worker."""

    cluster: Cluster
    provider: MockProvider
    script: Script
    first_api: ApiClient
    second_api: ApiClient
    tool_name: str
    conversation: int = 0

    def prepare_conversation(self, *replies, **tool_fields):
        self.script.add(*replies)
        tools = [self.first_api.add_tool(self.script, self.tool_name, **tool_fields)]
        self.conversation = self.first_api.create_conversation(
            self.first_api.add_assistant(self.script.base_url, tools)
        )

    def send_message(self):
        return self.first_api.send(self.conversation)

    def build_write_reply(self, city="Omsk"):
        return MockReply(calls=[MockCall(self.tool_name, {"city": city})])

    def block_writes(self):
        self.script.tool_responses[f"/{self.tool_name}"] = ToolResponse(until=(release_event := threading.Event()))
        return release_event

    def open_socket(self):
        return SocketClient(self.second_api, self.conversation)

    @property
    def worker(self):
        return self.cluster.find_connected_worker(self.provider)

    @property
    def outcome(self):
        """The last reply, the statuses of the calls, and the writes that the tool's API received."""
        statuses = [call["status"] for call in self.second_api.get_calls(self.conversation)]
        return self.second_api.get_messages(self.conversation)[-1]["text"], statuses, len(self.script.tool_requests)


@pytest.fixture
def scenario(cluster):
    with MockProvider() as provider:
        script = provider.create_script()
        yield ClusterScenario(cluster, provider, script, *cluster.apis, tool_name=f"order_{next(_name_counter)}")
    assert script.validation_errors == []


def build_blocked_reply():
    return BlockedReply(MockReply("ALPHA OMEGA", chunk_size=6), after="ALPHA")


def read_log_messages(node, offset=0):
    return [json.loads(line)["message"] for line in node.log.read_text()[offset:].splitlines() if line.startswith("{")]


def test_socket_streams_a_run_started_on_another_node(scenario):
    scenario.prepare_conversation(scenario.build_write_reply(), blocked_reply := build_blocked_reply())
    with scenario.open_socket() as early_socket:
        scenario.send_message()
        early_socket.read_until(lambda: early_socket.draft == "ALPHA ")
        with scenario.open_socket() as late_socket:
            late_socket.read_until(lambda: late_socket.draft == "ALPHA ")
            blocked_reply.release()
            assert early_socket.wait_for_status("completed") == late_socket.wait_for_status("completed")
    assert scenario.outcome == ("ALPHA OMEGA", ["ok"], 1)
    wait_until(lambda: not scenario.cluster.execute_sql("SELECT 1 FROM procrastinate_jobs WHERE task_name = 'answer'"))


def test_run_is_cancelled_from_another_node(scenario):
    scenario.prepare_conversation(blocked_reply := build_blocked_reply())
    with scenario.open_socket() as socket:
        run = scenario.send_message()
        socket.read_until(lambda: socket.draft)
        scenario.second_api.post(f"runs/{run}/cancel/")
        assert socket.wait_for_status("cancelled")[-1]["text"] == "ALPHA "
    assert blocked_reply.disconnected.wait(30)


def test_approval_on_both_nodes_at_once_runs_the_call_once(scenario):
    scenario.prepare_conversation(scenario.build_write_reply(), MockReply("Done."), needs_approval=True)
    with scenario.open_socket() as socket:
        scenario.send_message()
        call = socket.wait_for_status("awaiting_approval")[-1]["tool_calls"][0]["id"]
        assert not scenario.script.tool_requests
        for api in (scenario.second_api, scenario.first_api):
            api.http.post(f"tool-calls/{call}/approve/")
        socket.wait_for_status("completed")
    assert scenario.outcome == ("Done.", ["ok"], 1)


def test_an_upload_on_one_node_is_read_on_the_other(scenario):
    uploaded = scenario.first_api.http.post("attachments/", files={"file": ("note.txt", b"Shared words")}).json()
    assert scenario.second_api.http.get(f"attachments/{uploaded['id']}/content/").content == b"Shared words"
    scenario.prepare_conversation(MockReply("Read."))
    path = f"conversations/{scenario.conversation}/messages/"
    scenario.second_api.wait_for_run(scenario.second_api.post(path, text="Go", attachments=[uploaded["id"]])["run"])
    assert b"Shared words" in scenario.script.last.raw


def test_duplicate_jobs_do_not_restart_an_active_run(scenario):
    scenario.prepare_conversation(blocked_reply := build_blocked_reply())
    run = scenario.send_message()
    assert blocked_reply.reached.wait(60)
    program = f"from chat.runs.cluster.queue import dispatch_run\nfor _ in range(5): dispatch_run({run})"
    assert scenario.cluster.web_nodes[0].run_command("shell", "-c", program).returncode == 0
    jobs_sql = "SELECT status::text FROM procrastinate_jobs WHERE queueing_lock = %s"
    wait_until(lambda: scenario.cluster.execute_sql(jobs_sql, str(run)) == [("doing",)])
    blocked_reply.release()
    assert scenario.second_api.wait_for_run(run)["status"] == "completed"
    assert len(scenario.script.requests) == 1


def test_repeated_dispatch_queues_one_job(cluster):
    program = """
from django.db import transaction
from procrastinate.contrib.django.models import ProcrastinateJob
from chat.runs.cluster.queue import dispatch_run
with transaction.atomic():
    for _ in range(3): dispatch_run(10**9)
    print(ProcrastinateJob.objects.filter(queueing_lock=10**9).count())
    transaction.set_rollback(True)"""
    assert cluster.web_nodes[0].run_command("shell", "-c", program).stdout.split()[-1] == "1"


def test_run_resumes_after_worker_is_killed_while_streaming(scenario):
    scenario.prepare_conversation(scenario.build_write_reply(), build_blocked_reply(), MockReply("Afresh."))
    with scenario.open_socket() as socket:
        scenario.send_message()
        socket.read_until(lambda: socket.draft == "ALPHA ")
        scenario.worker.kill()
        socket.wait_for_status("completed")
    assert scenario.outcome == ("Afresh.", ["ok"], 1)


def test_write_is_not_repeated_after_worker_is_killed(scenario):
    scenario.prepare_conversation(scenario.build_write_reply(), MockReply("Please check."))
    scenario.block_writes()
    run = scenario.send_message()
    wait_until(lambda: scenario.script.tool_requests)
    scenario.worker.kill()
    scenario.second_api.wait_for_run(run)
    assert scenario.outcome == ("Please check.", ["outcome_unknown"], 1)


def test_resumed_worker_discards_its_stale_reply(scenario):
    scenario.prepare_conversation(
        stale_reply := BlockedReply(scenario.build_write_reply("Stale")), retry_reply := build_blocked_reply()
    )
    run = scenario.send_message()
    assert stale_reply.reached.wait(60)
    suspended_worker = scenario.worker
    suspended_worker.process.send_signal(signal.SIGSTOP)
    stale_reply.release()
    assert retry_reply.reached.wait(60)
    log_offset = len(suspended_worker.log.read_text())
    suspended_worker.process.send_signal(signal.SIGCONT)

    # With the other worker stopped, a completed run proves that the suspended one has resumed.
    (successor,) = set(scenario.cluster.workers) - {suspended_worker}
    successor.process.send_signal(signal.SIGTERM)
    scenario.script.add(MockReply("Afresh."))
    assert scenario.second_api.wait_for_run(run)["status"] == "completed"
    assert scenario.outcome == ("Afresh.", [], 0)
    assert successor.process.wait(60) == 0
    assert '"error"' not in suspended_worker.log.read_text()[log_offset:]


def test_worker_suspended_in_a_transaction_loses_its_row_lock(scenario):
    scenario.prepare_conversation(
        stale_reply := BlockedReply(scenario.build_write_reply("Stale")), MockReply("Afresh.")
    )
    run = scenario.send_message()
    assert stale_reply.reached.wait(60)
    suspended_worker = scenario.worker
    # The worker waits for the row lock, is suspended, and then acquires the lock.
    with psycopg.connect(scenario.cluster.environment["DATABASE_URL"]) as blocker:
        blocker.execute("SELECT FROM chat_run WHERE id = %s FOR UPDATE", [run])
        stale_reply.release()
        wait_until(lambda: scenario.cluster.execute_sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        suspended_worker.process.send_signal(signal.SIGSTOP)
    assert scenario.second_api.wait_for_run(run)["status"] == "completed"
    suspended_worker.process.send_signal(signal.SIGCONT)
    suspended_worker.process.terminate()
    assert suspended_worker.process.wait(60) == 0
    assert scenario.second_api.wait_for_run(run)["status"] == "completed"
    assert scenario.outcome == ("Afresh.", [], 0)


def test_sigterm_lets_a_call_finish_though_it_outlasts_the_timeout(scenario):
    scenario.prepare_conversation(scenario.build_write_reply(), MockReply("Done."))
    scenario.script.tool_responses[f"/{scenario.tool_name}"] = ToolResponse(delay=2 * WORKER_TIMEOUT_SECONDS)
    run = scenario.send_message()
    wait_until(lambda: scenario.script.tool_requests)
    terminated_worker = scenario.worker
    terminated_worker.process.terminate()
    scenario.second_api.wait_for_run(run)
    assert scenario.outcome == ("Done.", ["ok"], 1)
    assert terminated_worker.process.wait(60) == 0


def test_run_survives_a_killed_web_node(scenario):
    scenario.prepare_conversation(scenario.build_write_reply(), blocked_reply := build_blocked_reply())
    scenario.send_message()
    scenario.cluster.web_nodes[0].kill()
    with scenario.open_socket() as socket:
        socket.read_until(lambda: socket.draft == "ALPHA ")
        blocked_reply.release()
        socket.wait_for_status("completed")
    assert scenario.outcome == ("ALPHA OMEGA", ["ok"], 1)


def test_runs_and_sockets_survive_a_redis_restart(scenario, redis):
    scenario.prepare_conversation(
        scenario.build_write_reply(),
        MockReply("Without Redis."),
        blocked_reply := BlockedReply(MockReply("ONE TWO", chunk_size=4), after="ONE"),
    )
    log_offsets = {node: len(node.log.read_text()) for node in scenario.cluster.nodes}
    with scenario.open_socket() as existing_socket:
        redis.stop()
        try:
            new_socket = scenario.open_socket()
            scenario.send_message()
            assert existing_socket.wait_for_status("completed") == new_socket.wait_for_status("completed")
            assert scenario.outcome == ("Without Redis.", ["ok"], 1)
            scenario.send_message()
            assert blocked_reply.reached.wait(60)
        finally:
            redis.start()
        with new_socket:
            # Text in progress is never read from the database, so it shows that both subscriptions work.
            existing_socket.read_until(lambda: existing_socket.draft == "ONE ")
            new_socket.read_until(lambda: new_socket.draft == "ONE ")
            blocked_reply.release()
            assert new_socket.wait_for_status("completed")[-1]["text"] == "ONE TWO"
    for node, offset in log_offsets.items():
        wait_until(lambda: "Redis is back." in read_log_messages(node, offset))  # noqa: B023
        assert len(read_log_messages(node, offset)) == 2


def test_runs_and_cancellation_work_while_redis_is_suspended(scenario, redis):
    scenario.prepare_conversation(scenario.build_write_reply(), blocked_reply := build_blocked_reply())
    redis.process.send_signal(signal.SIGSTOP)
    try:
        with scenario.open_socket() as socket:
            run = scenario.send_message()
            assert blocked_reply.reached.wait(60)
            scenario.second_api.post(f"runs/{run}/cancel/")
            socket.wait_for_status("cancelled")
    finally:
        redis.process.send_signal(signal.SIGCONT)
    assert scenario.outcome == ("ALPHA ", ["ok"], 1)


def test_run_survives_a_postgresql_restart(scenario, postgres):
    scenario.prepare_conversation(scenario.build_write_reply(), MockReply("Done."), MockReply("Again."))
    release_event = scenario.block_writes()
    run = scenario.send_message()
    wait_until(lambda: scenario.script.tool_requests)
    postgres.stop()
    try:
        response = scenario.second_api.http.get(f"runs/{run}/")
        assert (response.status_code, "database is unavailable" in response.text) == (503, True)
        assert httpx.get(f"{scenario.second_api.url}/healthz", trust_env=False).status_code == 503
        threading.Event().wait(WORKER_TIMEOUT_SECONDS + 1)  # so that every heartbeat is too old
    finally:
        postgres.start()
    release_event.set()
    assert scenario.second_api.wait_for_run(run)["status"] == "completed"
    assert scenario.outcome == ("Done.", ["ok"], 1)
    assert scenario.first_api.wait_for_run(scenario.send_message())["status"] == "completed"
    assert [node.process.poll() for node in scenario.cluster.nodes] == [None] * 4


def test_run_that_ends_during_a_postgresql_outage_fails_and_retains_its_text(scenario, postgres):
    scenario.prepare_conversation(blocked_reply := build_blocked_reply(), MockReply("Again."))
    with scenario.open_socket() as socket:
        run = scenario.send_message()
        socket.read_until(lambda: socket.draft)
        postgres.stop()
        try:
            blocked_reply.release()
            socket.read_until(lambda: socket.error)
        finally:
            postgres.start()
        assert socket.wait_for_status("failed")[-1]["text"] == "ALPHA OMEGA"
        assert scenario.second_api.wait_for_run(run)["error"] == socket.error
    assert scenario.first_api.wait_for_run(scenario.send_message())["status"] == "completed"


def test_failed_logins_count_across_nodes(cluster):
    def is_login_throttled(web_node):
        with httpx.Client(base_url=web_node.url, trust_env=False) as client:
            login_url = client.get("/accounts/login/", follow_redirects=True).url
            fields = {"login": "nobody", "password": "wrong", "csrfmiddlewaretoken": client.cookies["csrftoken"]}
            return "Too many" in client.post(login_url, data=fields).text

    assert [is_login_throttled(cluster.web_nodes[index % 2]) for index in range(6)] == [False] * 5 + [True]


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"TOOLCHAT_SECRET_KEY": "another key, which is just as long as the right one"}, "differs from that of"),
        ({"TOOLCHAT_UPLOADS_DIR": "a directory of its own"}, "does not see the uploads"),
        ({"REDIS_URL": ""}, "already using this database"),
    ],
)
def test_node_with_different_configuration_is_rejected(cluster, tmp_path, overrides, expected_error):
    node = Node(tmp_path, **cluster.environment | overrides)
    result = node.run_command("serve", "--port", str(node.port))
    assert result.returncode == 1
    assert expected_error in result.stderr
