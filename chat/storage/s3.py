"""django-storages' S3 backend, with boto's exceptions translated to `UploadsUnavailable`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage

from chat.core.errors import UploadsUnavailable

logger = logging.getLogger(__name__)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        logger.error("An S3 request failed: %s", error)
        raise UploadsUnavailable(str(UploadsUnavailable.MESSAGE)) from error


class S3UploadStorage(S3Storage):
    max_memory_size = 2**20  # a larger download is spooled to disk

    @_translate_errors()
    def _open(self, name: str, mode: str = "rb") -> File:
        return super()._open(name, mode)

    @_translate_errors()
    def _save(self, name: str, content: Any) -> str:
        return super()._save(name, content)

    @_translate_errors()
    def exists(self, name: str) -> bool:
        return super().exists(name)

    @_translate_errors()
    def delete(self, name: str) -> None:
        super().delete(name)
