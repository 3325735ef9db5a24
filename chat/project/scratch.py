"""Temporary directories that are removed even if their process is killed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings
from filelock import FileLock, Timeout

PREFIX = ".toolchat-scratch-"
LOCK_NAME = ".lock"


@contextmanager
def create_scratch_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a new directory. A symlink in the data directory records it, and a lock marks it as in use."""
    remove_abandoned_directories()
    with TemporaryDirectory(dir=parent_directory.resolve(), prefix=PREFIX) as name, FileLock(Path(name, LOCK_NAME)):
        directory = Path(name)
        link = settings.DATA_DIR / f"{directory.name}.link"
        link.symlink_to(directory)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
            link.unlink(missing_ok=True)


def remove_abandoned_directories() -> None:
    for link in settings.DATA_DIR.glob(f"{PREFIX}*.link"):
        # An OSError means that another process removed it first, or that it belongs to another system user.
        with suppress(Timeout, OSError):
            directory = link.readlink()
            if directory.name == link.stem and directory.exists():
                with FileLock(directory / LOCK_NAME, timeout=0):
                    shutil.rmtree(directory)
            link.unlink()
