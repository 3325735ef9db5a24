"""Streams a whole conversation, with all its branches, as JSON or as a ZIP that contains its files."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Buffer, Iterable, Iterator
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from django.db.models import Prefetch
from django.http import HttpResponseBase, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from chat.conversations.archive import format
from chat.conversations.archive.markdown import stream_markdown
from chat.conversations.transcript import MessageTree, release_message, split_by_size
from chat.core.strict_json import encode_json, to_json
from chat.llm.parts import Call, Json, dump_parts
from chat.models import Attachment, Conversation, Message, ToolCall

EXPORT_KINDS = ["markdown", "json", "archive"]
MARKDOWN_TYPE = "text/markdown; charset=utf-8"
CHUNK_BYTES = 3 * 2**16  # a multiple of 3, so that base64 chunks can be concatenated
MAX_ENTRY_NAME_CHARACTERS = 60  # file systems allow 255 bytes
MISSING_FILE_CONTENT = b"[This file was missing from storage.]"


def build_export_response(conversation: Conversation, kind: str) -> HttpResponseBase:
    """`kind` is one of EXPORT_KINDS. An archive is a ZIP if the conversation has files, and JSON otherwise."""
    if kind == "markdown":
        response, extension = StreamingHttpResponse(stream_markdown(conversation), MARKDOWN_TYPE), "md"
    elif (export := _Export(conversation)).file_indexes and kind == "archive":
        response, extension = StreamingHttpResponse(export.stream_zip(), "application/zip"), "zip"
    else:
        response, extension = StreamingHttpResponse(export.stream_json(), "application/json"), "json"
    name = slugify(conversation.title, allow_unicode=True)[:60] or "conversation"
    response["Content-Disposition"] = str(content_disposition_header(True, f"{name}.{extension}"))
    return response


class _Export:
    """The messages and files that `conversation` has at construction. Later ones are left out."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._message_indexes = {pk: index for index, pk in enumerate(MessageTree(conversation.pk).parents)}
        self._last_message_id = max(self._message_indexes, default=0)
        self.file_indexes: dict[Attachment, int] = {}
        self._file_indexes_by_message = defaultdict(list)
        links = Attachment.messages.through.objects.filter(
            message__conversation=conversation, message__lte=self._last_message_id
        )
        for link in links.select_related("attachment").order_by("pk"):
            file_index = self.file_indexes.setdefault(link.attachment, len(self.file_indexes))
            self._file_indexes_by_message[link.message_id].append(file_index)

    def stream_json(self) -> Iterator[bytes]:
        return self._stream_document(map(_stream_inline_attachment, self.file_indexes))

    def stream_zip(self) -> Iterator[bytes]:
        paths = {attachment: _build_entry_path(attachment, index) for attachment, index in self.file_indexes.items()}
        references = ([to_json({"name": attachment.name, "path": path}).encode()] for attachment, path in paths.items())
        entries = [(format.DOCUMENT_NAME, ZIP_DEFLATED, self._stream_document(references))]
        entries += [(path, ZIP_STORED, _stream_content(attachment)) for attachment, path in paths.items()]
        output = _ChunkBuffer()
        with ZipFile(output, "w") as archive:
            for path, compression, chunks in entries:
                entry = ZipInfo(path, timezone.now().timetuple()[:6])
                entry.compress_type = compression
                with archive.open(entry, "w") as content:
                    for chunk in chunks:
                        content.write(chunk)
                        yield from output.pop_chunks()
        yield from output.pop_chunks()

    def _stream_document(self, attachments: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
        header = {
            "format": format.NAME,
            "version": format.VERSION,
            "title": self._conversation.title,
            "assistant": self._conversation.assistant.name,
            "leaf": self._message_indexes.get(self._conversation.leaf_id or 0),
        }
        yield to_json(header).removesuffix("}").encode()
        yield from _stream_array("messages", ([data] for data in self._encode_messages()))
        yield from _stream_array("attachments", attachments)
        yield b"}\n"

    def _encode_messages(self) -> Iterator[bytes]:
        calls = Prefetch("tool_calls", ToolCall.objects.defer("request", "response"))
        for message_ids in split_by_size(self._message_indexes):
            messages = Message.objects.filter(pk__in=message_ids).defer("text").order_by("pk")
            yield from map(self._encode_message, messages.prefetch_related(calls))

    def _encode_message(self, message: Message) -> bytes:
        parent_index = self._message_indexes.get(message.parent_id or 0)
        entry = _serialize_message(message, parent_index, self._file_indexes_by_message[message.pk])
        release_message(message)
        return encode_json(entry)


class _ChunkBuffer(io.RawIOBase):
    """An unseekable file that keeps what is written to it until `pop_chunks` is called."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Buffer) -> int:
        self._chunks.append(chunk := bytes(data))
        return len(chunk)

    def pop_chunks(self) -> list[bytes]:
        chunks, self._chunks = self._chunks, []
        return [chunk for chunk in chunks if chunk]


def _stream_array(key: str, elements: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    """Yield the member `key`, with each element on its own line."""
    yield f',\n"{key}":['.encode()
    for index, chunks in enumerate(elements):
        yield b",\n" if index else b"\n"
        yield from chunks
    yield b"]"


def _serialize_message(message: Message, parent_index: int | None, file_indexes: list[int]) -> Json:
    parts = dump_parts(message.typed_parts)
    entry: Json = {
        "parent": parent_index,
        "role": message.role,
        "created_at": message.created_at.isoformat(),
        "parts": parts,
    }
    if message.role == Message.Role.USER:
        return entry | {"attachments": file_indexes}
    if message.native:
        signature = format.sign_native_output(message.origin, message.native, parts)
        entry["native"] = {"origin": message.origin, "output": message.native, "signature": signature}
    for part, call in zip((part for part in parts if part["kind"] == Call.kind), message.tool_calls.all(), strict=True):
        part.update(status=call.status, result=call.result)
        if call.arguments != part["arguments"]:
            part["sent_arguments"] = call.arguments
    return entry | {"model": message.model, "ending": message.ending}


def _build_entry_path(attachment: Attachment, index: int) -> str:
    name = re.sub(r"[^\w.-]+", "_", attachment.name)[-MAX_ENTRY_NAME_CHARACTERS:].rstrip(".")
    return f"files/{index + 1}-{name}"


def _stream_inline_attachment(attachment: Attachment) -> Iterator[bytes]:
    yield f'{{"name":{to_json(attachment.name)},"base64":"'.encode()
    yield from map(base64.b64encode, _stream_content(attachment))
    yield b'"}'


def _stream_content(attachment: Attachment) -> Iterator[bytes]:
    try:
        with attachment.file.open("rb") as file:
            yield from file.chunks(CHUNK_BYTES)
    except FileNotFoundError:
        yield MISSING_FILE_CONTENT
