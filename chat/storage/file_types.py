"""Detects the type of an upload from its content, since its name and declared type are untrusted."""

import re
from dataclasses import dataclass
from typing import IO

from chat.core.unicode import detect_charset
from chat.storage.errors import InvalidFileError
lazy from chat.storage.images import normalize_image

TEXT = "text/plain"
SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


@dataclass(frozen=True, slots=True)
class FileType:
    media_type: str
    charset: str = ""  # of text; empty means UTF-8


def detect_file_type(data: bytes) -> FileType | None:
    """Return None if `data` is not an image, a PDF or text."""
    for media_type, signature in SIGNATURES.items():
        if re.match(signature, data):
            return FileType(media_type)
    if charset := detect_charset(data):
        return FileType(TEXT, "" if charset.lower().startswith("utf-8") else charset)
    return None


def inspect_upload(source: IO[bytes], output: IO[bytes]) -> FileType:
    """Return the type of what is to be stored: `output` if this function wrote to it, or else `source`."""
    file_type = detect_file_type(source.read())
    if not file_type:
        raise InvalidFileError("unsupported_type")
    if file_type.media_type.startswith("image/") and (media_type := normalize_image(source, output)):
        return FileType(media_type)
    return file_type
