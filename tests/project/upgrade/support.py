"""Loads the released version's fixtures, and checks a site that was upgraded from them."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

from django.db.migrations.loader import MigrationLoader

from tests.support.process import ACTIVE_STATUSES

FIXTURE_DIRECTORY = Path(__file__).parent / "released"
# The fixtures' pending approval gets older every day.
NO_APPROVAL_TIMEOUT = {"TOOLCHAT_MAX_APPROVAL_SECONDS": str(100 * 365 * 24 * 3600)}
ORIGIN_COLUMNS = {
    "chat_provider": "base_url",
    "chat_secret": "origin",
    "chat_toolversion": "config",
    "chat_toolcall": "destination",
}


def read_manifest(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())


def extract_fixture(name, directory):
    with ZipFile(FIXTURE_DIRECTORY / f"{name}.zip") as archive:
        archive.extractall(directory)


def replace_origin(data_directory, origin):
    """Point the released SQLite database at this test's model server."""
    with closing(sqlite3.connect(data_directory / "toolchat.sqlite3")) as database, database:
        for table, column in ORIGIN_COLUMNS.items():
            origins = [read_manifest("embedded")["origin"], origin]
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", origins)


def get_last_migration_name():
    ((_, name),) = MigrationLoader(None).graph.leaf_nodes("chat")
    return name


def search_ids(api, query):
    return [hit["conversation"]["id"] for hit in api.get(f"conversations/search/?q={query}")["results"]]


def assert_contains(actual, expected):
    """Later versions may add fields, but keep the released ones' values."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"destination"}:  # which has the origin that the tests replace
            assert_contains(actual[key], expected[key])
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected, f"{actual!r} != {expected!r}"


def assert_history_is_intact(api, manifest):
    finished = manifest["finished"]
    assert_contains(api.get_messages(finished), manifest["messages"][str(finished)])
    for pk, content in manifest["files"].items():
        assert api.http.get(f"attachments/{pk}/content/").content == base64.b64decode(content)
    assert search_ids(api, "sledge") == search_ids(api, "лыж") == [finished]
    assert search_ids(api, "закажи") == [manifest["suspended"]]


def assert_conversation_continues(api, conversation, script):
    assert api.wait_for_run(api.send(conversation, "Any blizzards?"))["status"] == "completed"
    assert script.last.kinds.count("result") == 1 and not script.validation_errors
    assert "sk-test" in str(script.last.headers)
    assert conversation in search_ids(api, "blizzard")


def assert_pending_call_runs(api, manifest, script):
    (call,) = api.get_calls(manifest["suspended"])
    assert call["status"] == "awaiting_approval"
    api.post(f"tool-calls/{call['id']}/approve/")
    assert (
        api.wait_for_run(api.get_messages(manifest["suspended"])[-1]["run"], pending_statuses=ACTIVE_STATUSES)["status"]
        == "completed"
    )
    (tool_request,) = script.tool_requests
    assert (tool_request.arguments, tool_request.headers["authorization"]) == ({"city": "Tomsk"}, "Bearer shop-secret")
