"""Erased text and abandoned files are removed from the disk."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core.files.storage import FileSystemStorage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils import timezone

from chat.conversations import archive, pending_files, services, uploads
from chat.conversations.archive import importer
from chat.conversations.search.index_compaction import IndexCompactor
from chat.core import signals
from chat.models import Attachment, PendingFile
from chat.project import scratch, storage_cleanup, upgrade_backup


class Crash(BaseException):
    """Bypasses every `except Exception`, as SIGKILL would."""


def raise_crash(*args, **kwargs):
    raise Crash


@pytest.fixture
def upload_directory(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    return tmp_path


def upload_text(user, content):
    return uploads.create_attachment(user, SimpleUploadedFile("note.txt", content))


def read_uploads(directory):
    return sorted(path.read_bytes() for path in directory.iterdir())


def simulate_restart():
    pending_files.expire_interrupted_writes()
    signals.maintenance_due.send(sender=None)


@pytest.mark.sqlite
def test_erased_text_leaves_every_database_file(create_conversation, transactional_db, settings, monkeypatch):
    monkeypatch.setattr(storage_cleanup, "index_compactor", IndexCompactor())
    _, erased = create_conversation("Lasting"), create_conversation("Quixotic " * 2000, "Zanzibar", title="Xylophone")
    upgrade_backup.write_backup()
    services.erase_conversations([erased.pk])
    signals.maintenance_due.send(sender=None)
    # Closing a database file in this process would release SQLite's locks on it.
    content = subprocess.check_output(["cat", *settings.DATA_DIR.glob("*.sqlite3*")])
    assert b"asting" in content
    assert not [word for word in (b"uixotic", b"anzibar", b"ylophone") if word in content]


@pytest.mark.sqlite
def test_wal_is_truncated_once_a_reader_has_finished(create_conversation, transactional_db):
    path = connection.settings_dict["NAME"]
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM chat_message").fetchall()
        create_conversation("Snow")
        connection.truncate_wal()
        assert Path(f"{path}-wal").stat().st_size
    connection.truncate_wal()
    assert not Path(f"{path}-wal").stat().st_size


def test_file_of_a_crashed_upload_is_deleted_and_no_other(owner, upload_directory, monkeypatch):
    upload_text(owner, b"Kept")
    (upload_directory / ("0" * 32)).write_bytes(b"Of another database")
    monkeypatch.setattr(Attachment, "save", raise_crash)
    with pytest.raises(Crash):
        upload_text(owner, b"Orphan")
    pending_files.delete_due_files()
    assert b"Orphan" in read_uploads(upload_directory)  # another thread could still be writing it
    simulate_restart()
    assert read_uploads(upload_directory) == [b"Kept", b"Of another database"]
    assert not PendingFile.objects.exists()


def test_files_of_a_crashed_import_are_deleted(create_conversation, owner, upload_directory, monkeypatch):
    conversation = create_conversation("Read this")
    upload_text(owner, b"Content").messages.add(conversation.leaf_id)
    export = archive.build_export_response(conversation, "json").getvalue()
    importer.import_conversation(owner, SimpleUploadedFile("chat", export))
    monkeypatch.setattr(importer, "_save_batch", raise_crash)
    with pytest.raises(Crash):
        importer.import_conversation(owner, SimpleUploadedFile("chat", export))
    assert len(read_uploads(upload_directory)) == 3
    simulate_restart()
    assert len(read_uploads(upload_directory)) == Attachment.objects.count() == 2


def test_interrupted_deletion_is_finished(owner, transactional_db, upload_directory, monkeypatch):
    attachment = upload_text(owner, b"Erased")
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(FileSystemStorage, "delete", raise_crash)
        services.delete_attachments([attachment])
    pending_files.delete_due_files()
    assert read_uploads(upload_directory) == []


def test_scratch_directory_is_removed_only_after_its_process_dies(tmp_path, settings):
    program = f"""import pathlib, sys
from chat.project.scratch import create_scratch_directory
with create_scratch_directory(pathlib.Path({str(tmp_path)!r})) as directory:
    (directory / "archive").touch()
    print(flush=True)
    sys.stdin.read()"""
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "chat.project.settings"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], env=environment, **pipes) as process:
        process.stdout.readline()
        scratch.remove_abandoned_directories()
        assert list(tmp_path.glob("*/archive"))
        process.send_signal(signal.SIGKILL)
    scratch.remove_abandoned_directories()
    assert not [*tmp_path.iterdir(), *settings.DATA_DIR.glob(f"{scratch.PREFIX}*")]


@pytest.mark.sqlite
@pytest.mark.parametrize("directory_name", ["uploads", "shared"])
def test_orphaned_file_is_deleted_only_if_it_belongs_to_this_database(
    create_conversation, owner, settings, tmp_path, directory_name
):
    settings.DATA_DIR, settings.MEDIA_ROOT = tmp_path, tmp_path / directory_name
    create_conversation("Hello")
    User.objects.update(date_joined=timezone.now() - timedelta(days=10))
    orphan_name, attached_name = "a" * 32, upload_text(owner, b"attached").file.name
    ages_in_days = {orphan_name: 5, attached_name: 5, "notes.txt": 5, "b" * 32: 20, "c" * 32: 0}
    for name, age_in_days in ages_in_days.items():
        (path := settings.MEDIA_ROOT / name).touch()
        os.utime(path, ((timezone.now() - timedelta(days=age_in_days)).timestamp(),) * 2)
    pending_files.record_orphaned_files()
    pending_files.delete_due_files()
    deleted_names = ages_in_days.keys() - {path.name for path in settings.MEDIA_ROOT.iterdir()}
    assert deleted_names == ({orphan_name} if directory_name == "uploads" else set())
