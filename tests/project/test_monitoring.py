import json
import logging

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from chat.core.log_formatters import JsonFormatter, TextFormatter
from tests.support.cluster import SocketClient
from tests.support.process import ApiClient, Node
from tests.support.provider import MockCall, MockError, MockReply
from tests.support.subprocesses import find_free_port, wait_until

PRIVATE_TEXT = "zebrafish"


def scrape_metrics(port):
    page = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    assert PRIVATE_TEXT not in page
    families = text_string_to_metric_families(page)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_a_run_shows_in_metrics_and_logs_without_its_text(tmp_path, model_server):
    calls = [MockCall("weather", {"city": PRIVATE_TEXT}), MockCall(PRIVATE_TEXT, {})]
    script = model_server.create_script(
        MockError(500, PRIVATE_TEXT, {"Retry-After": "0"}),
        MockReply(PRIVATE_TEXT, calls=calls),
        MockReply(PRIVATE_TEXT),
    )
    port = find_free_port()
    with Node(tmp_path, TOOLCHAT_METRICS_ADDRESS=str(port), TOOLCHAT_LOG_LEVEL="info") as node:
        api = ApiClient(node)
        conversation = api.create_conversation(api.add_assistant(script.base_url, [api.add_tool(script, method="GET")]))
        with SocketClient(api, conversation):
            run = api.wait_for_run(api.send(conversation, PRIVATE_TEXT))
            wait_until(lambda: ("toolchat_runs_total", "", "completed") in scrape_metrics(port))
            metrics = scrape_metrics(port)
        wait_until(lambda: scrape_metrics(port)["toolchat_sockets",] == 0)
        assert api.http.get(f"{node.url}/metrics").status_code == 404

    def sum_metric(name, *labels):
        return sum(value for key, value in metrics.items() if key[0] == f"toolchat_{name}" and set(labels) <= set(key))

    assert (sum_metric("model_calls_total", "ok"), sum_metric("model_calls_total", "failed")) == (2, 1)
    assert (sum_metric("tool_calls_total", "weather", "ok"), sum_metric("tool_calls_total", "", "unknown_tool")) == (
        1,
        1,
    )
    assert sum_metric("tokens_total", "output") == run["usage"]["output_tokens"] > 0
    assert (sum_metric("sockets"), sum_metric("database_up"), sum_metric("active_runs")) == (1, 1, 0)
    assert sum_metric("http_responses_total", "202") == 1

    log = node.log.read_text()
    lines = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    statuses = [line["status"] for line in lines if line.get("run") == run["id"] and "status" in line]
    assert statuses == ["failed", "ok", "ok", "ok", "unknown_tool", "completed"]
    assert PRIVATE_TEXT not in log


def test_a_bad_metrics_address_is_refused(tmp_path):
    node = Node(tmp_path, TOOLCHAT_METRICS_ADDRESS="yes")
    assert "TOOLCHAT_METRICS_ADDRESS takes a free port" in node.run_command("serve", "--port", str(node.port)).stderr


@pytest.fixture
def error_record():
    try:
        try:
            raise OSError("No space left on device")
        except OSError as cause:
            raise KeyError(PRIVATE_TEXT) from cause
    except KeyError as error:
        fields = {"msg": "A run\nfailed.", "run": 7, "request": PRIVATE_TEXT, "exc_info": (KeyError, error, None)}
        return logging.makeLogRecord({**fields, "levelname": "ERROR"})


def test_exception_is_logged_with_type_and_stack_only(error_record):
    text = JsonFormatter().format(error_record)
    line = json.loads(text)
    assert PRIVATE_TEXT not in text and "\n" not in text
    assert (line["run"], line["level"]) == (7, "error")
    outer, inner = line["exceptions"]
    assert (outer["type"], inner["detail"]) == ("KeyError", "No space left on device")
    assert outer["stack"][0].endswith(" error_record")


def test_text_formatter_writes_plain_text(error_record):
    assert "ERROR A run\nfailed. run=7\n" in TextFormatter().format(error_record)
