"""Validates uploaded files and writes them to storage, within each user's quota."""

import logging
import mimetypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.files.base import File
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import TemporaryUploadedFile
from django.db import transaction
from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.conversations import pending_files, storage_quota
from chat.core.limits import limits
from chat.core.unicode import to_storable
from chat.models import Attachment
from chat.models.conversations import upload_path
from chat.storage.errors import InvalidFileError, SubprocessError
from chat.storage.file_types import FileType, inspect_upload
from chat.storage.subprocess_pool import run_in_subprocess

logger = logging.getLogger(__name__)

INSPECTION_TIMEOUT_SECONDS = 30

ERROR_MESSAGES = {
    "unsupported_type": gettext_lazy(
        "This kind of file cannot be attached. Use a JPEG, PNG, GIF or WebP image, a PDF, or text."
    ),
    "too_many_pixels": gettext_lazy("The image is too large to downscale: %(width)s × %(height)s pixels."),
}


def create_attachment(user: User, file: File) -> Attachment:
    """Store `file`, or a downscaled copy if it is an image that providers would reject."""
    with (
        open_upload(file, limits.attachment_bytes) as source,
        TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as converted,
    ):
        try:
            file_type = run_in_subprocess(
                inspect_upload, source, converted, user_id=user.pk, timeout_seconds=INSPECTION_TIMEOUT_SECONDS
            )
        except InvalidFileError as error:
            raise build_file_error(ERROR_MESSAGES[error.code] % error.parameters) from None
        except SubprocessError:
            logger.warning("An upload could not be decoded.", exc_info=True)
            raise build_file_error(_("The file is damaged, or too large to decode.")) from None
        name = file.name or ""
        if not converted.seek(0, os.SEEK_END):
            return store_attachment(user, name, file_type, file)
        if mimetypes.guess_file_type(name)[0] != file_type.media_type:
            name = f"{Path(name).stem}{mimetypes.guess_extension(file_type.media_type)}"
        return store_attachment(user, name, file_type, File(converted))


@contextmanager
def open_upload(file: File, max_bytes: int) -> Iterator[IO[bytes]]:
    """Check the size of `file`, and yield its content as a file that has a descriptor."""
    if file.size > max_bytes:
        raise build_file_error(
            _("The file is too large: the limit is %(limit)s.") % {"limit": filesizeformat(max_bytes)}
        )
    if not file.size:
        raise build_file_error(_("The file is empty."))
    if isinstance(file, TemporaryUploadedFile):
        with Path(file.temporary_file_path()).open("rb") as source:
            yield source
    else:
        with TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as source:
            source.writelines(file.chunks())
            yield source


def store_attachment(user: User, name: str, file_type: FileType, content: File) -> Attachment:
    """Write `content` to storage before the transaction starts, so that no other writer waits for storage."""
    name = " ".join(to_storable(name).split())[:255] or "file"
    attachment = Attachment(
        owner=user, name=name, media_type=file_type.media_type, charset=file_type.charset, size=content.size
    )
    check_storage_quota(user, attachment.size)
    pending_file = pending_files.record_write(upload_path(attachment, name))
    try:
        attachment.file = default_storage.save(pending_file.name, content)
        with transaction.atomic():
            # Without the lock, concurrent uploads could exceed the quota together.
            User.objects.select_for_update(no_key=True).only("pk").get(pk=user.pk)
            check_storage_quota(user, attachment.size)
            attachment.save()
            pending_file.delete()
    except Exception:
        default_storage.delete(pending_file.name)
        raise
    return attachment


def check_storage_quota(user: User, added_bytes: int) -> None:
    """Raise ValidationError if `added_bytes` more would exceed the storage quota of `user`."""
    if added_bytes and not storage_quota.has_free_bytes(user, added_bytes):
        message = _(
            "Your storage is full: your chats take %(used)s of %(limit)s, and this needs %(added)s. "
            "Delete chats that have files or tool calls to free space."
        )
        used_bytes = storage_quota.get_used_bytes(user.pk)
        sizes = {"used": used_bytes, "limit": limits.user_storage_bytes, "added": added_bytes}
        raise build_file_error(message % {name: filesizeformat(size) for name, size in sizes.items()})


def build_file_error(message: str) -> ValidationError:
    return ValidationError({"file": message})
