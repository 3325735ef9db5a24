"""A request body that streams its files from storage, so that its memory does not depend on their size.

A wire format writes a placeholder where a file's content belongs. The encoded JSON is split at the placeholders.
"""

import asyncio
import codecs
import hashlib
import re
import secrets
from base64 import b64encode
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

from chat.core.strict_json import to_bytes
from chat.llm.parts import File, Turn, UserTurn

CHUNK_BYTES = 3 * 2**17  # a multiple of 3, so that base64 chunks can be concatenated

# The prefix is random and never leaves the process, so no user's or model's text can imitate a placeholder.
_PLACEHOLDER_PREFIX = secrets.token_hex(16)
_PLACEHOLDER_PATTERN = re.compile(rf"{_PLACEHOLDER_PREFIX}:(\d+);".encode())


def get_placeholder(file: File) -> str:
    """Return what stands for the text of a text file, or for the base64 of any other, inside a JSON string."""
    return f"{_PLACEHOLDER_PREFIX}:{file.id};"


class MissingFileError(FileNotFoundError):
    def __init__(self, file_id: int) -> None:
        super().__init__(f"attachment {file_id} is missing from storage")
        self.file_id = file_id


class BodySummary(NamedTuple):
    size: int
    digest: str  # SHA-256


@dataclass(frozen=True, slots=True)
class RequestBody:
    """It can be read any number of times. It has no `__iter__`, as httpx would take it for a synchronous stream."""

    segments: tuple[bytes | File, ...]

    @classmethod
    def from_template(cls, template: bytes, turns: Iterable[Turn]) -> Self:
        """`template` is JSON that contains placeholders for files of `turns`."""
        files = {file.id: file for turn in turns if isinstance(turn, UserTurn) for file in turn.files}
        segments = _PLACEHOLDER_PATTERN.split(template) if files else [template]
        return cls(tuple(files[int(segment)] if index % 2 else segment for index, segment in enumerate(segments)))

    @property
    def has_files(self) -> bool:
        return len(self.segments) > 1

    def __bytes__(self) -> bytes:
        return b"".join(self.read_chunks())

    def read_chunks(self) -> Iterator[bytes]:
        for segment in self.segments:
            yield from filter(None, encode_content(segment) if isinstance(segment, File) else [segment])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Read and encode each chunk on a thread, so that the event loop never waits for storage."""
        chunks = self.read_chunks()
        while chunk := await asyncio.to_thread(next, chunks, b""):
            yield chunk

    async def compute_summary(self) -> BodySummary:
        """Read the whole body, so that an unreadable file is found before anything is sent."""
        if not self.has_files:
            return BodySummary(len(data := bytes(self)), hashlib.sha256(data).hexdigest())
        size, digest = 0, hashlib.sha256()
        async for chunk in self:
            size += len(chunk)
            digest.update(chunk)
        return BodySummary(size, digest.hexdigest())


def encode_content(file: File) -> Iterator[bytes]:
    """Yield the content of `file` as it appears inside a JSON string."""
    try:
        content = file.open()
    except FileNotFoundError as error:
        raise MissingFileError(file.id) from error
    with content:
        chunks = iter(partial(content.read, CHUNK_BYTES), b"")
        if file.is_text:
            texts = codecs.iterdecode(chunks, file.charset or "utf-8-sig", "replace")
            yield from (to_bytes(text)[1:-1] for text in texts)
        else:
            yield from map(b64encode, chunks)
