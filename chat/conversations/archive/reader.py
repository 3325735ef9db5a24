"""Unpacks and validates a JSON or ZIP export. It runs in a subprocess, and loads one message or file at a time."""

import base64
import os
import zlib
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from chat.conversations.archive import format, validation
from chat.conversations.archive.validation import build_field_error, require_at_most, require_valid, validate_schema
from chat.core.limits import MEGABYTE, Limits
from chat.core.strict_json import to_json
from chat.core.unicode import to_storable
from chat.llm.parts import Json
from chat.storage.errors import InvalidFileError
from chat.storage.file_types import TEXT, FileType, detect_file_type
from chat.storage.json_stream import JsonStream

MAX_PARTS = 250_000  # citations and references to files included
MAX_CONTINUATIONS = 1000  # of one reply
MAX_FILES = 10_000
MAX_TOP_LEVEL_KEYS = 100
MAX_NAME_CHARACTERS = 1000
MAX_VALUE_CHARACTERS = 32 * MEGABYTE


class Extent(NamedTuple):
    """A range of bytes in the spool file."""

    offset: int
    size: int

    def read_from(self, spool: IO[bytes]) -> bytes:
        return os.pread(spool.fileno(), self.size, self.offset)


class ArchivedFile(NamedTuple):
    name: str
    file_type: FileType
    extent: Extent


@dataclass(slots=True)
class Manifest:
    """The index of a spool file, which contains each message as JSON and each file's content."""

    title: str = ""
    assistant_name: str = ""
    leaf_index: int | None = None
    messages: list[Extent] = field(default_factory=list)
    files: dict[int, ArchivedFile] = field(default_factory=dict)  # by index; only those that a message refers to


def unpack_archive(source: IO[bytes], spool: IO[bytes], limits: Limits) -> Manifest:
    is_zip = source.read(2) == b"PK"
    source.seek(0)
    try:
        if not is_zip:
            return _ArchiveReader(spool, limits).read_document(source)
        with ZipFile(source) as archive:
            require_at_most(limits.archive_bytes, sum(entry.file_size for entry in archive.infolist()), "ZIP")
            entry = _find_document_entry(archive)
            with archive.open(entry) as document:
                return _ArchiveReader(spool, limits, archive, entry.filename).read_document(document)
    except UnicodeDecodeError:
        raise InvalidFileError("invalid_encoding") from None
    except (
        BadZipFile,
        EOFError,
        RuntimeError,
        zlib.error,
    ):  # RuntimeError: encrypted, or compressed by an unknown method
        raise InvalidFileError("invalid_zip") from None


def _find_document_entry(archive: ZipFile) -> ZipInfo:
    """An export that was extracted and compressed again has its entries in a directory."""
    entries = [entry for entry in archive.infolist() if PurePosixPath(entry.filename).name == format.DOCUMENT_NAME]
    if not entries:
        raise InvalidFileError("unknown_format")
    return min(entries, key=lambda entry: len(entry.filename))


class _ArchiveReader:
    def __init__(self, spool: IO[bytes], limits: Limits, archive: ZipFile | None = None, entry_name: str = "") -> None:
        self._spool = spool
        self._limits = limits
        self._archive = archive
        self._directory = PurePosixPath(entry_name).parent
        self._header: Json = {}
        self._messages: list[Extent] = []
        self._files: list[ArchivedFile] = []
        self._referrers: dict[int, int] = {}  # from a file's index to that of the first message that has it
        self._part_count = self._text_bytes = 0
        self._cut_reply_totals: dict[int, tuple[int, int]] = {}  # replies and characters so far, by message index

    def read_document(self, document: IO[bytes]) -> Manifest:
        stream = JsonStream(document, max(MAX_VALUE_CHARACTERS, self._limits.attachment_bytes * 3 // 2))
        if stream.peek_character() == "[":
            raise InvalidFileError("unknown_format")
        # Keys come in any order, so an invalid element is reported only once the format is known to be this one.
        element_error = None
        for key_count, key in enumerate(stream.iterate_keys()):
            require_at_most(MAX_TOP_LEVEL_KEYS, key_count, "keys")
            if key in ("messages", "attachments") and stream.peek_character() == "[":
                require_valid(key not in self._header, key)
                self._header[key] = []
                element_error = self._read_elements(stream, key, element_error)
            elif key in ("format", "version", *format.DOCUMENT_SCHEMA["properties"]):
                self._header[key] = stream.read_value()
            else:
                stream.read_value()
        stream.require_end()
        self._validate_format()
        if element_error:
            raise element_error
        return self._build_manifest()

    def _read_elements(self, stream: JsonStream, key: str, error: InvalidFileError | None) -> InvalidFileError | None:
        add_element = self._add_message if key == "messages" else self._add_file
        for element in stream.iterate_array():
            try:
                if not error:
                    add_element(element)
            except InvalidFileError as element_error:
                error = element_error
            if error and self._header.keys() >= {"format", "version"}:
                self._validate_format()
                raise error
        return error

    def _validate_format(self) -> None:
        if self._header.get("format") != format.NAME:
            raise InvalidFileError("unknown_format")
        if self._header.get("version") != format.VERSION:
            raise InvalidFileError("unknown_version")

    def _build_manifest(self) -> Manifest:
        validate_schema(self._header, format.DOCUMENT_SCHEMA, "")
        leaf_index = self._header["leaf"]
        is_empty = leaf_index is None and not self._messages
        require_valid(is_empty or validation.is_index(leaf_index, len(self._messages)), "leaf")
        for file_index, message_index in self._referrers.items():
            require_valid(validation.is_index(file_index, len(self._files)), f"messages[{message_index}].attachments")
        return Manifest(
            title=_truncate_name(self._header["title"]),
            assistant_name=_truncate_name(self._header.get("assistant", "")),
            leaf_index=leaf_index,
            messages=self._messages,
            files={file_index: self._files[file_index] for file_index in sorted(self._referrers)},
        )

    def _add_message(self, message: Any) -> None:
        index = len(self._messages)
        require_at_most(self._limits.archive_messages, index + 1, "messages")
        validation.validate_message(message, index, self._limits)
        self._check_continuation(message, index)
        self._part_count += validation.count_parts(message) + len(message["attachments"])
        require_at_most(MAX_PARTS, self._part_count, "parts")
        for file_index in message["attachments"]:
            self._referrers.setdefault(file_index, index)
        data = to_json(_select_known_fields(message)).encode()
        self._text_bytes += len(data)
        require_at_most(self._limits.archive_text_bytes, self._text_bytes, "text")
        self._messages.append(self._write_extent(data))

    def _check_continuation(self, message: Json, index: int) -> None:
        """A reply that was cut short is rendered as one text with its continuations, so they share its limit."""
        if message["role"] == "user":
            return
        reply_count, character_count = self._cut_reply_totals.get(message["parent"], (0, 0))
        character_count += validation.count_text_characters(message)
        require_at_most(MAX_CONTINUATIONS, reply_count, f"messages[{index}].parent")
        require_at_most(self._limits.reply_characters, character_count, f"messages[{index}].parts")
        if message.get("ending") in format.CUT_ENDINGS:
            self._cut_reply_totals[index] = reply_count + 1, character_count

    def _add_file(self, entry: Any) -> None:
        json_path = f"attachments[{len(self._files)}]"
        require_at_most(MAX_FILES, len(self._files) + 1, "attachments")
        validate_schema(
            entry, format.ZIP_ATTACHMENT_SCHEMA if self._is_zip_entry(entry) else format.ATTACHMENT_SCHEMA, json_path
        )
        json_path += ".path" if self._is_zip_entry(entry) else ".base64"
        try:
            data = self._read_content(entry)
        except KeyError, ValueError:
            raise build_field_error(json_path) from None
        require_at_most(self._limits.attachment_bytes, len(data), json_path)
        # Stored files are restored unchanged, even an image that an upload would downscale or reject.
        file_type = detect_file_type(data)
        require_valid(bool(file_type) or b"\0" not in data, json_path)
        extent = self._write_extent(data)
        self._files.append(ArchivedFile(_truncate_name(entry["name"]), file_type or FileType(TEXT), extent))

    def _is_zip_entry(self, entry: Any) -> bool:
        return bool(self._archive) and isinstance(entry, dict) and "base64" not in entry

    def _read_content(self, entry: Json) -> bytes:
        if not self._archive or "base64" in entry:
            return base64.b64decode(entry["base64"], validate=True)
        with self._archive.open(str(self._directory / entry["path"])) as content:
            return content.read(self._limits.attachment_bytes + 1)

    def _write_extent(self, data: bytes) -> Extent:
        offset = self._spool.tell()
        # Many attachments can name one ZIP entry.
        require_at_most(self._limits.archive_bytes, offset + len(data), "attachments")
        return Extent(offset, self._spool.write(data))


def _truncate_name(name: str) -> str:
    return to_storable(name[:MAX_NAME_CHARACTERS])


def _select_known_fields(message: Json) -> Json:
    """Drop unknown members, which may be arbitrarily large when parsed, so that the server never loads them."""
    selected = _select_properties(message, format.MESSAGE_SCHEMA)
    selected["parts"] = [
        {"kind": part["kind"], **_select_properties(part, format.PART_SCHEMAS[part["kind"]])}
        for part in message["parts"]
    ]
    if "native" in message:
        selected["native"] = _select_properties(message["native"], format.MESSAGE_SCHEMA["properties"]["native"])
    return selected


def _select_properties(value: Json, schema: Json) -> Json:
    return {name: value[name] for name in schema["properties"] if name in value}
