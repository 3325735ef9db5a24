"""Loads a branch as turns for the loop, within `limits.history_text_bytes`."""

import math
from collections import defaultdict
from functools import partial
from itertools import accumulate, batched
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery, Sum, TextField
from django.db.models.functions import Cast

from chat.agent.context_window import UNLOADED_TURN, Truncation
from chat.agent.plan import Progress, Step, StepCall, build_result
from chat.conversations.transcript import OctetLength
from chat.core.limits import limits
from chat.core.strict_json import load_trusted
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import File, ModelTurn, Native, Result, Turn, UserTurn, join_text_parts, load_parts
from chat.models import Attachment, Message, ToolCall
from chat.models.compiled_queries import compile_query
from chat.tools import pipeline
from chat.tools.definition import OPEN_STATUSES, Outcome, Status

MESSAGE_OVERHEAD_BYTES = 1000  # bounds the number of turns, each of which takes time to encode
QUERY_BATCH_SIZE = 256


def load_turns(conversation_id: int, leaf_id: int, start_index: int | None = None) -> list[Turn]:
    """Turns before `start_index` are `UNLOADED_TURN`. By default, those are the ones that exceed the limit."""
    branch = _load_branch(conversation_id, leaf_id)
    return _build_turns(conversation_id, branch, _find_start_index(branch) if start_index is None else start_index)


def load_progress(run_id: int, conversation_id: int, leaf_id: int) -> Progress:
    branch = _load_branch(conversation_id, leaf_id)
    turns = _build_turns(conversation_id, branch, _find_start_index(branch))
    progress = Progress(turns, reply_count=sum(row.run_id == run_id for row in branch))
    if reply := next((row for row in reversed(branch) if row.native_bytes), None):
        progress.truncation, progress.origin = Truncation(**load_trusted(reply.shaping_json)), reply.origin
    if progress.reply_count:
        turn = progress.turns.pop()
        assert isinstance(turn, ModelTurn)
        calls = ToolCall.objects.filter(message=leaf_id).select_related("version").defer("request", "response")
        progress.open_step = Step(turn, [_restore_step_call(call) for call in calls])
    return progress


def _restore_step_call(row: ToolCall) -> StepCall:
    """Rebuild a stored call. An open call uses the tool version that it recorded."""
    status = Status(row.status)
    if status not in OPEN_STATUSES or not row.version:
        return StepCall(status, Outcome(status, row.result), id=row.pk)
    tool = row.version.definition
    return StepCall(status, pipeline.restore_call(tool, row.arguments), tool, row.pk)


def _load_branch(conversation_id: int, leaf_id: int) -> list[Any]:
    rows = {row.id: row for row in _select_headers(conversation_id, leaf_id)}
    branch = [rows[leaf_id]]
    while parent_id := branch[-1].parent_id:
        branch.append(rows[parent_id])
    return branch[::-1]


def _find_start_index(branch: list[Any]) -> int:
    """Return the index of the first question to load. It advances by half the limit, so the prefix changes rarely."""
    sizes = (MESSAGE_OVERHEAD_BYTES + row.parts_bytes + row.native_bytes + (row.result_bytes or 0) for row in branch)
    *offsets, total_bytes = accumulate(sizes, initial=0)
    if (excess_bytes := total_bytes - limits.history_text_bytes) <= 0:
        return 0
    indexes = [index for index, row in enumerate(branch) if row.role == "user" and offsets[index] >= excess_bytes]
    if not indexes:
        raise ProviderError(ProviderErrorKind.TOO_LONG, "")
    step_bytes = limits.history_text_bytes // 2
    start_offset = math.ceil(excess_bytes / step_bytes) * step_bytes
    return next((index for index in indexes if offsets[index] >= start_offset), indexes[-1])


def _build_turns(conversation_id: int, branch: list[Any], start_index: int) -> list[Turn]:
    turns: list[Turn] = [UNLOADED_TURN] * start_index
    files = _load_files(conversation_id, {row.id for row in branch[start_index:]})
    for rows in batched(branch[start_index:], QUERY_BATCH_SIZE, strict=False):
        contents: dict[int, list[Any]] = {
            pk: content for pk, *content in _select_contents(_pad_ids([row.id for row in rows]))
        }
        results = _load_results([row.id for row in rows if row.result_bytes])
        for row in rows:
            stored_parts, native_output = contents[row.id]
            parts = load_parts(stored_parts)
            if row.role == "user":
                turns.append(
                    UserTurn(join_text_parts(parts), tuple(files[row.id]), typed=row.origin != Message.IMPORTED)
                )
            else:
                native = Native(row.origin, native_output) if native_output else None
                turns.append(ModelTurn(parts, tuple(results[row.id]), native))
    return turns


def _pad_ids(message_ids: list[int]) -> list[int]:
    """Pad to a power of two, since a query is compiled for each length."""
    return message_ids + [0] * (2 ** (len(message_ids) - 1).bit_length() - len(message_ids))


def _load_results(message_ids: list[int]) -> defaultdict[int | None, list[Result]]:
    results: defaultdict[int | None, list[Result]] = defaultdict(list)
    for message_id, status, content in _select_results(_pad_ids(message_ids)) if message_ids else ():
        results[message_id].append(build_result(status, content))
    return results


def _load_files(conversation_id: int, message_ids: set[int]) -> defaultdict[int, list[File]]:
    files = defaultdict(list)
    for link in _select_attachment_links(conversation_id):
        if link.message_id in message_ids:
            attachment = link.attachment
            open_content = partial(attachment.file.storage.open, attachment.file.name, "rb")
            files[link.message_id].append(
                File(
                    attachment.pk,
                    attachment.name,
                    attachment.media_type,
                    attachment.size,
                    open_content,
                    attachment.charset,
                )
            )
    return files


@compile_query
def _select_headers(conversation_id: int, leaf_id: int) -> QuerySet[Message, Any]:
    """Select sizes in place of content. A parent is always older than its children."""
    calls = ToolCall.objects.filter(message=OuterRef("pk")).order_by().values("message")
    messages = Message.objects.filter(conversation=conversation_id, pk__lte=leaf_id).annotate(
        parts_bytes=OctetLength("parts"),
        native_bytes=OctetLength("native"),
        result_bytes=Subquery(calls.values(total=Sum(OctetLength("result")))),
        shaping_json=Cast("shaping", TextField()),  # parsed for one row only
    )
    sizes = ("parts_bytes", "native_bytes", "result_bytes")
    return messages.values_list("id", "parent_id", "role", "run_id", "origin", "shaping_json", *sizes, named=True)


@compile_query
def _select_contents(message_ids: list[int]) -> QuerySet[Message, tuple[int, Any, str]]:
    return Message.objects.filter(pk__in=message_ids).values_list("pk", "parts", "native")


@compile_query
def _select_results(message_ids: list[int]) -> QuerySet[ToolCall, tuple[int | None, str, str]]:
    return ToolCall.objects.filter(message__pk__in=message_ids).values_list("message_id", "status", "result")


@compile_query
def _select_attachment_links(conversation_id: int) -> QuerySet[Any]:
    links = Attachment.messages.through.objects.filter(message__conversation=conversation_id)
    return links.select_related("attachment").order_by("pk")
