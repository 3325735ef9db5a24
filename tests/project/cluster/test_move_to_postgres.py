"""From one server on SQLite to a cluster, with the commands that the manual gives."""

import sqlite3
from contextlib import closing

import pytest

from chat.core.ngrams import expand_ngrams
from tests.support.cluster import Cluster, build_environment
from tests.support.process import ApiClient, Node
from tests.support.provider import MockCall, MockReply
from tests.support.servers import execute_sql

SPECIAL_CHARACTERS = "Ёлка \0 \\N \\. \t\r\n 🙂 marzipan"
HISTORY_PROGRAM = r"""
from chat.models import ToolCall
from tests.support.history_generator import generate_history
generate_history(30, 10)
assert ToolCall.objects.update(result="half of a pair: \ud83d, and \0")"""
# Every column of every row as Django reads it, whichever database holds it.
DIGEST_PROGRAM = """
import hashlib
from django.apps import apps
for model in apps.get_models(include_auto_created=True):
    if model._meta.managed:
        rows = list(model._base_manager.order_by("pk").values_list())
        print(model._meta.db_table, len(rows), hashlib.sha256(ascii(rows).encode()).hexdigest())"""


def hash_tables(node):
    result = node.run_command("shell", "--no-imports", "-c", DIGEST_PROGRAM)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture
def sqlite_node(tmp_path):
    node = Node(tmp_path / "old")
    assert node.run_command("token", "admin", "--admin").returncode == 0
    return node


def test_all_data_is_copied_and_usable(sqlite_node, tmp_path, postgres, redis, model_server):
    result = sqlite_node.run_command("shell", "-c", HISTORY_PROGRAM)
    assert result.returncode == 0, result.stderr
    script = model_server.create_script(
        MockReply(SPECIAL_CHARACTERS, calls=[MockCall("note", {"city": "Omsk"})]), default=MockReply("Noted.")
    )
    with sqlite_node:
        api = ApiClient(sqlite_node)
        assistant = api.add_assistant(script.base_url, [api.add_tool(script, "note", needs_approval=True)])
        conversation, deleted_id = api.create_conversation(assistant), api.create_conversation(assistant)
        attachment_id = api.http.post("attachments/", files={"file": ("note.txt", b"Kept words")}).json()["id"]
        run = api.post(f"conversations/{conversation}/messages/", text="Go", attachments=[attachment_id])["run"]
        assert api.wait_for_run(run)["status"] == "awaiting_approval"
        expected_messages = api.get_messages(conversation)
        assert expected_messages[-1]["text"] == SPECIAL_CHARACTERS
        key = (sqlite_node.data / "secret.key").read_text()
        environment = build_environment(postgres.create_database(), redis.url, tmp_path, TOOLCHAT_SECRET_KEY=key)
        postgres_node = Node(sqlite_node.data, **environment)
        assert "Stop it first" in postgres_node.run_command("move_to_postgres").stderr
    with closing(sqlite3.connect(sqlite_node.data / "toolchat.sqlite3")) as source, source:
        source.create_function("chat_search_ngrams", 1, expand_ngrams)
        source.execute("DELETE FROM chat_conversation WHERE id = ?", [deleted_id])

    result = postgres_node.run_command("move_to_postgres")

    assert result.returncode == 0, result.stderr
    assert hash_tables(postgres_node) == hash_tables(sqlite_node)
    assert "must be empty" in postgres_node.run_command("move_to_postgres").stderr
    with Cluster(tmp_path / "new", environment, web_nodes=1, workers=1) as cluster:
        api = ApiClient(cluster.web_nodes[0], api.token)
        assert api.get_messages(conversation) == expected_messages
        assert api.http.get(f"attachments/{attachment_id}/content/").content == b"Kept words"
        assert [hit["conversation"]["id"] for hit in api.get("conversations/search/?q=marzipan")["results"]] == [
            conversation
        ]
        assert api.create_conversation(assistant) > deleted_id
        api.post(f"tool-calls/{expected_messages[-1]['tool_calls'][0]['id']}/approve/")
        assert api.wait_for_run(run)["status"] == "completed"
    assert (len(script.tool_requests), script.last.headers["authorization"]) == (1, "Bearer sk-test")


@pytest.mark.parametrize(
    ("statement", "expected_error"),
    [
        ("UPDATE auth_user SET last_name = 'a' || char(0)", 'a row of "auth_user" (id 1)'),
        ("UPDATE auth_user SET last_name = hex(zeroblob(100))", "too long"),
        ("DELETE FROM django_migrations WHERE app = 'sessions'", "another version"),
    ],
)
def test_failed_copy_leaves_the_target_empty(sqlite_node, postgres, statement, expected_error):
    with closing(sqlite3.connect(sqlite_node.data / "toolchat.sqlite3")) as source, source:
        source.create_function("chat_search_ngrams", 1, expand_ngrams)
        source.execute(statement)
    database_url = postgres.create_database()
    result = Node(sqlite_node.data, DATABASE_URL=database_url).run_command("move_to_postgres")
    assert (result.returncode, expected_error in result.stderr) == (1, True), result.stderr
    assert execute_sql(database_url, "SELECT count(*) FROM accounts_apitoken") == [(0,)]


def test_different_secret_key_is_rejected(sqlite_node, postgres):
    postgres_node = Node(sqlite_node.data, DATABASE_URL=postgres.create_database(), TOOLCHAT_SECRET_KEY="x" * 50)
    assert "must be the key in" in postgres_node.run_command("move_to_postgres").stderr
