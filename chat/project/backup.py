"""Backs up and restores a single server's database, uploads and key as one ZIP archive."""

import json
import os
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path
from tempfile import mkdtemp
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone
from django.utils.crypto import salted_hmac

from chat.core import strict_json
from chat.project import upgrade_backup
from chat.project.migration_runner import has_unknown_migrations
from chat.project.scratch import create_scratch_directory

FORMAT = "toolchat-backup-1"
MANIFEST_NAME = "manifest.json"
DATABASE_NAME = "toolchat.sqlite3"
KEY_FILE_NAME = "secret.key"
UPLOADS_NAME = "uploads"
SAMPLE_SHOP_NAME = "sample-shop.db"


def require_embedded_database() -> None:
    if Path(connection.settings_dict["NAME"]) != settings.DATA_DIR / DATABASE_NAME:
        raise CommandError("This works on the embedded database only. With DATABASE_URL, use pg_dump and pg_restore.")


def write_archive(target: Path) -> list[str]:
    """Create `target` atomically, and return the names of uploads that are missing from storage."""
    with create_scratch_directory(target.parent) as scratch_directory:
        partial_path = Path(scratch_directory, "archive")
        partial_path.touch(mode=0o600)
        with partial_path.open("wb") as file:
            with ZipFile(file, "w", strict_timestamps=False) as archive:
                missing_names = _add_entries(archive, Path(scratch_directory, DATABASE_NAME))
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(target)
    return missing_names


def _add_entries(archive: ZipFile, snapshot_path: Path) -> list[str]:
    live_path = settings.DATA_DIR / DATABASE_NAME
    # Uploads are added before and after the snapshot, so that one deleted in between is still included.
    _add_uploads(archive, _read_upload_names(live_path))
    upgrade_backup.copy_database(snapshot_path)
    missing_names = _add_uploads(archive, _read_upload_names(snapshot_path))
    archive.write(snapshot_path, DATABASE_NAME, ZIP_DEFLATED, compresslevel=1)
    for name in (KEY_FILE_NAME, SAMPLE_SHOP_NAME):
        with suppress(FileNotFoundError):
            archive.write(settings.DATA_DIR / name, name)
    archive.writestr(MANIFEST_NAME, json.dumps({"format": FORMAT, "key": _hash_key(settings.SECRET_KEY)}))
    return missing_names


def _read_upload_names(database_path: Path) -> set[str]:
    with closing(sqlite3.connect(database_path)) as database:
        return {f"{UPLOADS_NAME}/{name}" for (name,) in database.execute("SELECT file FROM chat_attachment")}


def _add_uploads(archive: ZipFile, names: set[str]) -> list[str]:
    missing_names = []
    for name in sorted(names - set(archive.namelist())):
        try:
            with (
                default_storage.open(name.removeprefix(f"{UPLOADS_NAME}/")) as upload,
                archive.open(name, "w") as entry,
            ):
                shutil.copyfileobj(upload, entry)
        except FileNotFoundError:
            missing_names.append(name)
    return missing_names


def _hash_key(key: str) -> str:
    return salted_hmac(FORMAT, "", key, algorithm="sha256").hexdigest()


def extract_archive(source: Path, directory: Path) -> bool:
    """Extract and validate `source`. Return whether the effective key is the one that the backup was made with."""
    try:
        with ZipFile(source) as archive:
            manifest = strict_json.loads(archive.read(MANIFEST_NAME))
            if manifest["format"] != FORMAT:
                raise CommandError(f"{source} was made by another version of Toolchat.")
            _check_database(Path(archive.extract(DATABASE_NAME, directory)))
            expected_names = {KEY_FILE_NAME, SAMPLE_SHOP_NAME, *_read_upload_names(directory / DATABASE_NAME)}
            archive.extractall(directory, expected_names & set(archive.namelist()))
            key_hash = manifest["key"]
    except (
        BadZipFile,
        EOFError,
        KeyError,
        NotImplementedError,
        TypeError,
        ValueError,
        sqlite3.Error,
        zlib.error,
    ) as error:
        raise CommandError(f"{source} is damaged, or is not a Toolchat backup: {error}") from None
    for path in directory.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return bool(key_hash == _hash_key(read_effective_key(directory)))


def read_effective_key(data_directory: Path) -> str:
    """Return the key that a server with this data directory would use, or "" if it would generate one."""
    key_file = data_directory / KEY_FILE_NAME
    return (
        os.environ.get("TOOLCHAT_SECRET_KEY", "").strip() or (key_file.read_text() if key_file.exists() else "").strip()
    )


def _check_database(database_path: Path) -> None:
    with closing(sqlite3.connect(database_path)) as database:
        (check_result,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if check_result != "ok":
            raise sqlite3.DatabaseError(check_result)
        applied_migrations = set(database.execute("SELECT app, name FROM django_migrations"))
    if has_unknown_migrations(applied_migrations, MigrationLoader(None)):
        raise CommandError("The backup was made by a newer Toolchat. Update this one first.")


def install_data(directory: Path) -> Path:
    """Move the content of `directory` into the data directory. Return the directory with the replaced files."""
    data_directory = settings.DATA_DIR
    if not (isinstance(default_storage, FileSystemStorage) and data_directory / UPLOADS_NAME == settings.MEDIA_ROOT):
        copy_uploads(directory / UPLOADS_NAME)
        shutil.rmtree(directory / UPLOADS_NAME, ignore_errors=True)
    replaced_directory = Path(mkdtemp(dir=data_directory, prefix=f"replaced-{timezone.now():%Y%m%d-%H%M%S}-"))
    for name in (
        DATABASE_NAME,
        f"{DATABASE_NAME}-wal",
        f"{DATABASE_NAME}-shm",
        upgrade_backup.FILE_NAME,
        UPLOADS_NAME,
        KEY_FILE_NAME,
        SAMPLE_SHOP_NAME,
    ):
        with suppress(FileNotFoundError):
            (data_directory / name).rename(replaced_directory / name)
    # The database is moved last, so that an interrupted restore is not mistaken for a complete one.
    for name in (UPLOADS_NAME, KEY_FILE_NAME, SAMPLE_SHOP_NAME, DATABASE_NAME):
        with suppress(FileNotFoundError):
            (directory / name).rename(data_directory / name)
    return replaced_directory


def copy_uploads(source_directory: Path) -> int:
    """Copy the files that the configured storage lacks. Return their count."""
    copied_count = 0
    for path in source_directory.glob("*"):
        try:
            if not default_storage.exists(path.name):
                with path.open("rb") as content:
                    default_storage.save(path.name, File(content))
                copied_count += 1
        except Exception as error:  # each storage backend has its own
            raise CommandError(f"The upload {path.name} could not be copied, so no data was moved: {error}") from None
    return copied_count
