"""Deletes the stored files that a crash or a storage failure left without an owner.

Only files recorded as pending are deleted. Deleting all that no attachment refers to would wipe every upload the first
time that a server was started with the wrong database.
"""

import re
from datetime import timedelta
from itertools import batched
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.storage import default_storage
from django.db import connection
from django.utils import timezone

from chat.models import Attachment, Message, PendingFile

WRITE_TIMEOUT = timedelta(hours=1)  # after which an upload or an import counts as crashed
BATCH_SIZE = 200
UPLOAD_NAME = re.compile("[0-9a-f]{32}")


def record_write(name: str) -> PendingFile:
    """Call before writing the file `name`, and delete the result once the file is in use."""
    return PendingFile.objects.create(name=name, delete_at=timezone.now() + WRITE_TIMEOUT)


def record_deletion(name: str) -> None:
    """Call in the transaction that deletes the last reference to the file `name`."""
    PendingFile.objects.create(name=name, delete_at=timezone.now())


def delete_due_files(**signal: Any) -> None:
    due_names = PendingFile.objects.filter(delete_at__lte=timezone.now()).values_list("name", flat=True)
    for names in batched(due_names, BATCH_SIZE, strict=False):
        Attachment.objects.filter(file__in=names).delete()  # those of an import that did not finish
        for name in names:
            default_storage.delete(name)
        PendingFile.objects.filter(name__in=names).delete()


def expire_interrupted_writes(**signal: Any) -> None:
    """Mark all pending files as due. Outside a cluster, no write can be in progress at start-up."""
    if not settings.TOOLCHAT_CLUSTER and PendingFile.objects.exists():
        PendingFile.objects.update(delete_at=timezone.now())


def record_orphaned_files(**signal: Any) -> None:
    """Record the deletion of uploads that have neither an attachment nor a pending row.

    This needs proof that a file belongs to this database. Both must be in the data directory, which one server locks,
    and the file must date from between the first account and the last message: an older copy of the database, or a
    new one, does not cover the files that it lacks.
    """
    directory = settings.DATA_DIR / "uploads"
    if connection.vendor != "sqlite" or directory != settings.MEDIA_ROOT or directory.is_symlink():
        return
    first_user, last_message = (
        User.objects.order_by("pk").first(),
        Message.objects.only("created_at").order_by("pk").last(),
    )
    if not (first_user and last_message):
        return
    start_time, end_time = first_user.date_joined.timestamp(), (last_message.created_at - WRITE_TIMEOUT).timestamp()
    known_names = {
        *Attachment.objects.values_list("file", flat=True),
        *PendingFile.objects.values_list("name", flat=True),
    }
    for path in directory.glob("*"):
        if (
            path.name not in known_names
            and UPLOAD_NAME.fullmatch(path.name)
            and start_time < path.lstat().st_mtime < end_time
        ):
            record_deletion(path.name)
