"""Messages for operators, and behaviour on a full disk."""

import os
import subprocess
from contextlib import suppress
from importlib.metadata import version

import pytest

from chat.models import Tool, ToolVersion
from chat.project.handler_check import report_handler_mismatches
from chat.tools import handlers
from tests.support.process import ApiClient, Node
from tests.support.provider import MockReply


def test_version_option_prints_the_package_version(tmp_path):
    assert Node(tmp_path).run_command("--version").stdout == f"Toolchat {version('toolchat')}\n"


@pytest.mark.parametrize(
    ("handler_name", "parameter_name", "expected_errors"),
    [
        ("calculate", "expression", []),
        ("calculate", "formula", ["has no parameter 'formula'", "requires the parameter 'expression'"]),
        ("compute", "expression", ["is not in any module of TOOLCHAT_HANDLERS"]),
    ],
)
def test_changed_handler_is_reported(db, caplog, handler_name, parameter_name, expected_errors):
    tool = Tool.objects.create(name="sum")
    parameters = {"type": "object", "properties": {parameter_name: {"type": "string"}}}
    fields = {"kind": "python", "config": {"handler": handler_name}, "parameters": parameters}
    tool.published = ToolVersion.objects.create(tool=tool, number=1, read_only=True, needs_approval=False, **fields)
    tool.save()
    report_handler_mismatches()
    for message, expected_error in zip(caplog.messages, expected_errors, strict=True):
        assert "'sum'" in message and expected_error in message


def test_argument_for_a_renamed_parameter_is_not_dropped():
    handler = handlers.Handler("purge", lambda is_dry_run=False: None, read_only=False)
    with pytest.raises(handlers.ToolError, match="dry_run"):
        handler.build_keyword_arguments({"dry_run": True}, None)


@pytest.fixture
def small_disk(tmp_path):
    (directory := tmp_path / "disk").mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", directory]):
        pytest.skip("mounting a tmpfs is not permitted")
    yield directory
    subprocess.check_call(["umount", "--lazy", directory])


def fill_disk(directory):
    with (directory / "filler").open("ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(2**16))


def test_deleting_works_on_a_full_disk(small_disk, tmp_path, model_server):
    node = Node(small_disk)
    node.log = tmp_path / "serve.log"
    with node:
        api = ApiClient(node)
        assistant = api.add_assistant(model_server.create_script(default=MockReply("Done.")).base_url)
        first, second, third = (api.create_conversation(assistant) for _ in range(3))
        for conversation in (first, second, second, second):
            api.wait_for_run(api.send(conversation, os.urandom(90_000).hex()))
        # The first deletion leaves the WAL empty, so that the second finds no free space in it either.
        for conversation in (first, second):
            fill_disk(small_disk)
            health = api.http.get(f"{node.url}/healthz")
            assert (health.status_code, health.text) == (503, "The disk is full or cannot be written.")
            assert api.http.delete(f"conversations/{conversation}/").status_code == 204
        assert api.http.get(f"{node.url}/healthz").status_code == 200
        assert api.wait_for_run(api.send(third))["status"] == "completed"
