"""What the released version wrote on SQLite, opened by real processes of this one."""

import json
import sqlite3
import sys
from contextlib import closing
from zipfile import ZipFile

import pytest
from filelock import FileLock

from tests.project.upgrade import support
from tests.support.process import MANAGE_COMMAND, ApiClient, Node

MANIFEST = support.read_manifest("embedded")
OTHER_KEY = "another key, of 32 characters or more"


@pytest.fixture
def data_directory(tmp_path, provider):
    support.extract_fixture("embedded", tmp_path)
    support.replace_origin(tmp_path, provider.url)
    return tmp_path


def execute_sql(data_directory, statement):
    with closing(sqlite3.connect(data_directory / "toolchat.sqlite3")) as database, database:
        return database.execute(statement).fetchall()


def dump_database(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND rootpage > 0")
        return {table: database.execute(f"SELECT * FROM {table[0]}").fetchall() for table in tables.fetchall()}


def assert_startup_fails(node, expected_message):
    path = node.data / "toolchat.sqlite3"
    expected_rows = dump_database(path)
    result = node.run_command("serve", "--port", str(node.port))
    assert result.returncode == 1 and expected_message in result.stderr
    assert not result.stderr.startswith("Traceback") and "\nTraceback" not in result.stderr
    assert dump_database(path) == expected_rows


def test_data_directory_is_upgraded(data_directory, script):
    released_rows = dump_database(data_directory / "toolchat.sqlite3")
    backup = data_directory / "before-upgrade.sqlite3"
    with Node(data_directory, **support.NO_APPROVAL_TIMEOUT) as node:
        api = ApiClient(node, MANIFEST["token"])
        assert dump_database(backup) == released_rows
        support.assert_history_is_intact(api, MANIFEST)
        assert api.get("logs/attempts/1/")["request"]["exact"]
        support.assert_pending_call_runs(api, MANIFEST, script)
        support.assert_conversation_continues(api, MANIFEST["finished"], script)
        api.http.delete(f"conversations/{MANIFEST['finished']}/").raise_for_status()
        assert not backup.exists()


def test_backup_is_restored(tmp_path, provider, script):
    support.extract_fixture("backup", extracted := tmp_path / "extracted")
    support.replace_origin(extracted, provider.url)
    with ZipFile(tmp_path / "backup.zip", "w") as archive:
        for path in extracted.rglob("*"):
            archive.write(path, path.relative_to(extracted))
    node = Node(tmp_path / "data")
    result = node.run_command("restore", tmp_path / "backup.zip")
    assert (result.returncode, result.stderr) == (0, "")
    with node:
        api = ApiClient(node, MANIFEST["token"])
        support.assert_history_is_intact(api, MANIFEST)
        for conversation in (MANIFEST["finished"], MANIFEST["suspended"]):
            support.assert_conversation_continues(api, conversation, script)
    assert not script.tool_requests


def test_exports_are_imported_on_another_site(tmp_path, provider, script):
    configuration = (support.FIXTURE_DIRECTORY / "configuration.json").read_text()
    document = json.loads(configuration.replace(MANIFEST["origin"], provider.url))
    with Node(tmp_path) as node:
        api = ApiClient(node)
        api.post("providers/", name="Scripted 1", protocol="messages", base_url=script.base_url, api_key="sk-test")
        assert not api.post("import/", document=document, secrets={"shop": "shop-secret"})["skipped"]
        support.assert_contains(api.get("export/"), {key: document[key] for key in ("tools", "assistants")})

        file = ("chat.json", (support.FIXTURE_DIRECTORY / "conversation.json").read_bytes())
        conversation = api.http.post("conversations/import/", files={"file": file}).raise_for_status().json()["id"]
        messages = api.get_messages(conversation)
        expected_messages = MANIFEST["messages"][str(MANIFEST["finished"])]
        assert [message["text"] for message in messages] == [message["text"] for message in expected_messages]
        assert api.http.get(f"attachments/{messages[0]['attachments'][0]['id']}/content/").text == "Две палатки"
        assert support.search_ids(api, "sledge") == [conversation]
        support.assert_conversation_continues(api, conversation, script)


def test_failed_migration_changes_nothing(data_directory):
    execute_sql(
        data_directory,
        f"""CREATE TRIGGER fail BEFORE INSERT ON django_migrations WHEN new.name = '{support.get_last_migration_name()}'
        BEGIN SELECT raise(ABORT, 'injected failure'); END""",
    )
    assert_startup_fails(Node(data_directory), "the database is as it was: IntegrityError: injected failure")


def test_command_does_not_upgrade_under_a_running_server(data_directory):
    with FileLock(data_directory / "server.lock"):
        assert "Stop it first" in Node(data_directory).run_command("token", "admin").stderr


def test_database_of_a_newer_version_is_refused(data_directory):
    execute_sql(
        data_directory, "INSERT INTO django_migrations (app, name, applied) VALUES ('chat', '9999', '2099-01-01')"
    )
    assert_startup_fails(Node(data_directory), "newer Toolchat")


def test_old_sqlite_is_refused(data_directory):
    program = f"""import runpy, sqlite3.dbapi2
sqlite3.dbapi2.sqlite_version_info = (3, 34, 1)
runpy.run_path({MANAGE_COMMAND[1]!r}, run_name="__main__")"""
    node = Node(
        data_directory, command=(sys.executable, "-c", program), PYTHONPATH=MANAGE_COMMAND[1].removesuffix("manage.py")
    )
    assert_startup_fails(node, "SQLite 3.37 or later is required (found 3.34.1)")


def test_another_key_is_refused_until_secrets_are_reencrypted(data_directory, script):
    node = Node(data_directory, TOOLCHAT_SECRET_KEY=OTHER_KEY, **support.NO_APPROVAL_TIMEOUT)
    assert_startup_fails(node, "TOOLCHAT_SECRET_KEY")
    assert "current key: 2" in node.run_command("change_key").stdout
    with node:
        support.assert_pending_call_runs(ApiClient(node, MANIFEST["token"]), MANIFEST, script)
    assert "sk-test" in str(script.last.headers)


def test_secrets_of_a_lost_key_are_discarded_only_on_request(data_directory):
    (data_directory / "secret.key").unlink()
    node, query = Node(data_directory), "SELECT sealed_value != '' FROM chat_secret"
    assert "--discard" in node.run_command("change_key").stderr
    assert execute_sql(data_directory, query) == [(True,)]
    assert "discarded: 2" in node.run_command("change_key", "--discard").stdout
    assert execute_sql(data_directory, query) == [(False,)]
