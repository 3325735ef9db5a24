"""Backup and restore with real processes, each with its own data directory."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from tests.support.process import ACTIVE_STATUSES, ApiClient, Node
from tests.support.provider import MockCall, MockReply


@contextmanager
def upload_continuously(api):
    stop_event, statuses = threading.Event(), []

    def upload_files():
        while not stop_event.wait(0.02):
            statuses.append(api.post("attachments/", files={"file": ("a", b"Busy")}).status_code)

    thread = threading.Thread(target=upload_files)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
    assert set(statuses) == {201}


@pytest.fixture(scope="module")
def backup(tmp_path_factory, model_server):
    """A backup of a busy server, taken while a write waits for an approval that comes afterwards."""
    data_directory, backup_directory = tmp_path_factory.mktemp("live"), tmp_path_factory.mktemp("shelf")
    script = model_server.create_script(
        MockReply(calls=[MockCall("weather", {"city": "Omsk"})]), default=MockReply("Done.")
    )
    with Node(data_directory) as node:
        api = ApiClient(node)
        conversation_id = api.create_conversation(
            api.add_assistant(script.base_url, [api.add_tool(script, needs_approval=True)])
        )
        file = api.http.post("attachments/", files={"file": ("list.txt", b"Two tents")}).json()
        run = api.post(f"conversations/{conversation_id}/messages/", text="Закажи", attachments=[file["id"]])["run"]
        assert api.wait_for_run(run)["status"] == "awaiting_approval"
        with upload_continuously(api.http):
            backup_result = node.run_command("backup", backup_directory)
        assert (backup_result.returncode, backup_result.stderr) == (0, "")
        archive = Path(backup_result.stdout.strip())
        concurrent_restore = node.run_command("restore", archive, "--replace")
        api.post("tool-calls/1/approve/")
        assert api.wait_for_run(run, pending_statuses=ACTIVE_STATUSES)["status"] == "completed"
    return SimpleNamespace(**locals())


def test_restore_recovers_all_data_and_repeats_no_write(backup, tmp_path):
    restore_result = Node(tmp_path).run_command("restore", backup.archive)
    assert (restore_result.returncode, restore_result.stderr) == (0, "")
    assert {path.stat().st_mode & 0o777 for path in (backup.archive, tmp_path / "secret.key")} == {0o600}
    with closing(sqlite3.connect(tmp_path / "toolchat.sqlite3")) as database:
        names = {name for (name,) in database.execute("SELECT file FROM chat_attachment")}
    assert len(names) > 1 and names == {path.name for path in (tmp_path / "uploads").iterdir()}
    with Node(tmp_path) as node:
        api = ApiClient(node, backup.api.token)
        assert api.http.get(f"attachments/{backup.file['id']}/content/").content == b"Two tents"
        assert len(api.get("conversations/search/?q=закаж")["results"]) == 1
        assert [call["status"] for call in api.get_calls(backup.conversation_id)] == ["outcome_unknown"]
        assert (
            "waiting for approval" in (result := api.get_calls(backup.conversation_id)[0]["result"])
            and "was sent" not in result
        )
        assert api.wait_for_run(api.send(backup.conversation_id))["status"] == "completed"
    assert "sk-test" in str(backup.script.last.headers) and len(backup.script.tool_requests) == 1


def test_overwriting_requires_replace_and_a_stopped_server(backup, tmp_path):
    assert "already using" in backup.concurrent_restore.stderr
    assert "already exists" in Node(backup.data_directory).run_command("backup", backup.archive).stderr
    (tmp_path / "toolchat.sqlite3").write_text("Precious")
    assert "--replace" in Node(tmp_path).run_command("restore", backup.archive).stderr
    result = Node(tmp_path, TOOLCHAT_SECRET_KEY="another" * 8).run_command("restore", backup.archive, "--replace")
    assert result.returncode == 0 and "another key" in result.stderr
    assert next(tmp_path.glob("replaced-*/toolchat.sqlite3")).read_text() == "Precious"


def build_newer_archive(archive, directory):
    with ZipFile(archive) as source, ZipFile(directory / "new.zip", "w") as target:
        with closing(sqlite3.connect(path := source.extract("toolchat.sqlite3", directory))) as database, database:
            database.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('chat', '9999_next', '')")
        target.write(path, "toolchat.sqlite3")
        target.writestr("manifest.json", source.read("manifest.json"))
    return (directory / "new.zip").read_bytes()


@pytest.mark.parametrize(
    ("corrupt_archive", "expected_error"),
    [
        (lambda archive, _: archive.read_bytes()[:-100], "damaged"),
        (lambda archive, _: archive.read_bytes().replace(b"Two tents", b"Ten tents"), "damaged"),
        (build_newer_archive, "newer Toolchat"),
    ],
    ids=["cut short", "altered", "newer"],
)
def test_invalid_archive_changes_nothing(backup, tmp_path, corrupt_archive, expected_error):
    (tmp_path / "bad.zip").write_bytes(corrupt_archive(backup.archive, tmp_path))
    key = (backup.data_directory / "secret.key").read_text()
    expected_paths = sorted(backup.data_directory.rglob("[!.]*"))
    result = Node(backup.data_directory).run_command("restore", tmp_path / "bad.zip", "--replace")
    assert result.returncode == 1 and expected_error in result.stderr
    assert (sorted(backup.data_directory.rglob("[!.]*")), (backup.data_directory / "secret.key").read_text()) == (
        expected_paths,
        key,
    )


def test_backup_without_a_sqlite_database_reports_the_cause(tmp_path):
    assert "no database" in Node(tmp_path).run_command("backup", tmp_path).stderr
    assert "pg_dump" in Node(tmp_path, DATABASE_URL="postgresql://127.0.0.1:9/none").run_command("backup").stderr


def test_uploads_in_another_directory_are_restored_and_backed_up(backup, tmp_path):
    node = Node(tmp_path / "data", TOOLCHAT_UPLOADS_DIR=str(tmp_path / "elsewhere"))
    assert node.run_command("restore", backup.archive).returncode == 0
    upload_path = next(path for path in (tmp_path / "elsewhere").iterdir() if path.read_bytes() == b"Two tents")
    assert node.run_command("backup", tmp_path / "whole.zip").returncode == 0
    with ZipFile(tmp_path / "whole.zip") as archive:
        assert archive.read(f"uploads/{upload_path.name}") == b"Two tents"

    upload_path.unlink()
    result = node.run_command("backup", tmp_path / "partial.zip")
    assert result.returncode == 1 and upload_path.name in result.stderr
