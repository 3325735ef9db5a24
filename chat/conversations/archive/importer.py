"""Stores a validated export as a new conversation. Its calls are only records, with no tool and no run.

It is written in short transactions, so that other writers are not blocked, and stays hidden until the last one.
"""

import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import batched
from tempfile import TemporaryFile
from typing import IO, Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.base import ContentFile, File
from django.db import connection, transaction
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.accounts import access
from chat.conversations import continuations, pending_files, services, uploads
from chat.conversations.archive import format
from chat.conversations.archive.reader import Manifest, unpack_archive
from chat.core.errors import ServiceError
from chat.core.limits import MEGABYTE, limits
from chat.core.strict_json import load_trusted
from chat.core.unicode import to_storable
from chat.llm.parts import Call, Json, dump_parts, join_text_parts, load_parts
from chat.models import Assistant, Attachment, Conversation, Message, PendingFile, ToolCall
from chat.storage.errors import InvalidFileError, SubprocessError
from chat.storage.subprocess_pool import run_in_subprocess
from chat.tools.definition import OPEN_STATUSES, Outcome, Status
from chat.tools.pipeline import CANCELLED_OUTCOME, INTERRUPTED_OUTCOME

logger = logging.getLogger(__name__)

BATCH_ROW_COUNT = 200
BATCH_BYTES = MEGABYTE // 4
MAX_INDEXED_CHARACTERS = 250_000  # of one message, since indexing holds the write lock
UNPACK_TIMEOUT_SECONDS = 300
INCOMPLETE_MARKER = datetime(1970, 1, 1, tzinfo=UTC)  # the `deleted_at` of a conversation that is being imported
INCOMPLETE_LIFETIME = pending_files.WRITE_TIMEOUT

ERROR_MESSAGES = {
    "invalid_json": gettext_lazy(
        "The file is not valid JSON (line %(line)s, column %(column)s). Use a chat's JSON export."
    ),
    "invalid_encoding": gettext_lazy("The file is not UTF-8 text. Use a chat's JSON export."),
    "invalid_zip": gettext_lazy("The ZIP archive is damaged, incomplete or encrypted."),
    "unknown_format": gettext_lazy("This is not a conversation exported from Toolchat."),
    "unknown_version": gettext_lazy(
        "The file comes from another version of Toolchat. Update this server to import it."
    ),
    "invalid_field": gettext_lazy("The file is damaged: %(place)s is missing or wrong."),
    "limit_exceeded": gettext_lazy("The conversation is too large: the limit for %(place)s is %(limit)s."),
    "value_too_large": gettext_lazy("The value at line %(line)s is too large: the limit is %(limit)s characters."),
}


def import_conversation(user: User, file: File, assistant: Assistant | None = None) -> Conversation:
    """Import `file` for `user`. `assistant` defaults to the one that the file names, then to the first available."""
    with TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as spool:
        manifest = _unpack_upload(user, file, spool)
        available_assistants = access.get_available_assistants(user).order_by("pk")
        assistant = (
            assistant
            or available_assistants.filter(name=manifest.assistant_name).first()
            or available_assistants.first()
        )
        if not assistant:
            raise ServiceError(_("No assistant is available to you yet, so there is nowhere to put this conversation."))
        text_bytes = sum(extent.size for extent in manifest.messages)
        uploads.check_storage_quota(user, text_bytes + sum(entry.extent.size for entry in manifest.files.values()))
        conversation = Conversation.objects.create(
            user=user,
            assistant=assistant,
            title=manifest.title[:200],
            deleted_at=INCOMPLETE_MARKER,
            stored_bytes=text_bytes,
        )
        attachments: dict[int, Attachment] = {}
        pending_ids: list[int] = []
        try:
            for index, entry in manifest.files.items():
                content = ContentFile(entry.extent.read_from(spool))
                attachments[index] = uploads.store_attachment(user, entry.name, entry.file_type, content)
                pending_ids.append(pending_files.record_write(str(attachments[index].file)).pk)
            message_ids: list[int] = []
            for entries in _read_batches(manifest, spool):
                started_at = time.monotonic()
                _save_batch(conversation, entries, message_ids, attachments)
                time.sleep((time.monotonic() - started_at) / 2)  # releases the write lock and the GIL to others
            conversation.leaf_id = None if manifest.leaf_index is None else message_ids[manifest.leaf_index]
            conversation.deleted_at = None
            with transaction.atomic():
                conversation.save(update_fields=["leaf", "deleted_at"])
                PendingFile.objects.filter(pk__in=pending_ids).delete()
        except Exception:
            _delete_conversation(conversation)
            services.delete_attachments(Attachment.objects.filter(pk__in=[row.pk for row in attachments.values()]))
            raise
    return conversation


def delete_incomplete_imports(**signal: Any) -> None:
    """Delete the conversations whose import was interrupted by a crash."""
    created_before = timezone.now() - INCOMPLETE_LIFETIME
    for conversation in Conversation.objects.filter(deleted_at=INCOMPLETE_MARKER, created_at__lt=created_before):
        _delete_conversation(conversation)


def _delete_conversation(conversation: Conversation) -> None:
    services.erase_conversations([conversation.pk])
    conversation.delete()


def _unpack_upload(user: User, file: File, spool: IO[bytes]) -> Manifest:
    try:
        with uploads.open_upload(file, limits.archive_bytes) as source:
            return run_in_subprocess(
                unpack_archive, source, spool, limits, user_id=user.pk, timeout_seconds=UNPACK_TIMEOUT_SECONDS
            )
    except InvalidFileError as error:
        raise uploads.build_file_error(ERROR_MESSAGES[error.code] % error.parameters) from None
    except SubprocessError:
        logger.warning("An import could not be unpacked.", exc_info=True)
        raise uploads.build_file_error(_("The file could not be read within the memory and time limits.")) from None


def _read_batches(manifest: Manifest, spool: IO[bytes]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    row_count = byte_count = 0
    truncated_suffixes: dict[int, str] = {}  # by the index of a truncated reply
    for index, extent in enumerate(manifest.messages):
        batch.append(entry := load_trusted(extent.read_from(spool).decode()))
        entry["search_text"] = join_text_parts(load_parts(entry["parts"]))[:MAX_INDEXED_CHARACTERS]
        if entry["role"] == Message.Role.ASSISTANT:
            parent_text = truncated_suffixes.get(entry["parent"], "")
            entry["search_text"] = continuations.get_search_text(parent_text, entry["search_text"])
            if entry.get("ending") in continuations.TRUNCATED_ENDINGS:
                truncated_suffixes[index] = entry["search_text"][-continuations.SEARCH_OVERLAP_CHARACTERS - 1 :]
        row_count += 1 + len(entry["attachments"]) + sum(part["kind"] == Call.kind for part in entry["parts"])
        byte_count += extent.size
        if row_count >= BATCH_ROW_COUNT or byte_count >= BATCH_BYTES:
            yield batch
            batch, row_count, byte_count = [], 0, 0
    if batch:
        yield batch


def _save_batch(
    conversation: Conversation, entries: list[Json], message_ids: list[int], attachments: dict[int, Attachment]
) -> None:
    """Insert `entries`, and append their ids to `message_ids`, which has those of all earlier messages."""
    messages = [_build_message(conversation, entry) for entry in entries]
    pairs = list(zip(messages, entries, strict=True))
    with transaction.atomic(), connection.cursor() as cursor:
        message_ids += [message.pk for message in Message.objects.bulk_create(messages)]
        # `bulk_update` takes several times as long to compile its CASE expression.
        cursor.executemany(
            f"UPDATE {Message._meta.db_table} SET parent_id = %s WHERE id = %s",
            [(message_ids[entry["parent"]], message.pk) for message, entry in pairs if entry["parent"] is not None],
        )
    for calls in batched((call for pair in pairs for call in _build_calls(*pair)), BATCH_ROW_COUNT, strict=False):
        ToolCall.objects.bulk_create(calls)
    link_model = Attachment.messages.through
    link_model.objects.bulk_create(
        link_model(message=message, attachment=attachments[index])
        for message, entry in pairs
        for index in entry["attachments"]
    )


def _build_message(conversation: Conversation, entry: Json) -> Message:
    parts = load_parts(entry["parts"])
    message = Message(
        conversation=conversation,
        role=entry["role"],
        created_at=datetime.fromisoformat(entry["created_at"]),
        parts=dump_parts(parts),
        text=to_storable(entry["search_text"]),
    )
    if message.role == Message.Role.USER:
        message.origin = Message.IMPORTED
    else:
        message.model = to_storable(entry.get("model", ""))[:200]
        message.ending = entry.get("ending", Message.Ending.COMPLETE)
        # Native output is sent to a provider unvalidated, so without our signature the parts are sent instead.
        if (native := entry.get("native")) and constant_time_compare(
            to_storable(native["signature"]),
            format.sign_native_output(native["origin"], native["output"], message.parts),
        ):
            message.origin, message.native = native["origin"], native["output"]
    return message


def _build_calls(message: Message, entry: Json) -> Iterator[ToolCall]:
    for part in entry["parts"]:
        if part["kind"] == Call.kind:
            outcome = _close_outcome(Status(part["status"]), part["result"])
            yield ToolCall(
                conversation_id=message.conversation_id,
                message=message,
                name=to_storable(part["name"])[:200],
                arguments=part.get("sent_arguments", part["arguments"]),
                status=outcome.status,
                result=outcome.result,
            )


def _close_outcome(status: Status, result: str) -> Outcome:
    if status not in OPEN_STATUSES:
        return Outcome(status, result)
    return INTERRUPTED_OUTCOME if status is Status.RUNNING else CANCELLED_OUTCOME
