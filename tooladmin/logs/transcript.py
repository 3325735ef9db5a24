"""One branch of a conversation for reviewers: its messages, with each run's timeline after its last reply."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q
from django.http import Http404
from django.shortcuts import get_object_or_404
from rest_framework import serializers

from chat.conversations import transcript
from chat.core import database
from chat.models import Conversation, Message, ModelCall, Run, ToolCall
from chat.web.api.serializers import IdField
from chat.web.pages.messages import BranchSwitcher, Routes, render_read_only
from tooladmin.logs.conversation_list import get_annotated_conversations
from tooladmin.logs.timeline import Timeline, load_timelines
from tooladmin.models.audit import AuditEntry

LOG_ROUTES = Routes("dashboard:log-call-card", "dashboard:log-message-content")
MESSAGES_PER_PAGE = 40  # messages on one page


class FocusSerializer(serializers.Serializer):
    """Selects the branch to show, and the page within it."""

    message = IdField(required=False)
    run = IdField(required=False)
    attempt = IdField(required=False)
    call = IdField(required=False)
    leaf = IdField(required=False, help_text="Keeps to one branch in the part that it shares with others")


@dataclass(frozen=True, slots=True)
class TranscriptEntry:
    message: Message | None  # None in an erased conversation
    branch_switcher: BranchSwitcher | None
    timelines: list[Timeline]
    html: str = ""

    @property
    def is_imported(self) -> bool:
        return bool(self.message) and is_imported_message(self.message)


@dataclass(frozen=True, slots=True)
class TranscriptPage:
    entries: list[TranscriptEntry]
    # The URLs of the adjacent pages of a long branch.
    previous_url: str = ""
    next_url: str = ""
    is_current: bool = True
    branch_count: int = 1


def open_conversation(reader: User, pk: int) -> Conversation:
    """Audit the read. All access to a transcript's content must use this function or `open_step`."""
    conversation = get_object_or_404(Conversation, pk=pk)
    AuditEntry.record_transcript_read(reader, conversation.pk)
    return conversation


@contextmanager
def open_snapshot(reader: User, pk: int) -> Iterator[Conversation]:
    """Yield the conversation with its counts, within a read snapshot."""
    open_conversation(reader, pk)
    with database.read_snapshot():
        yield get_object_or_404(get_annotated_conversations(), pk=pk)


def open_step[S: (Message, ModelCall, ToolCall)](reader: User, model: type[S], pk: int) -> S:
    step = get_object_or_404(model, pk=pk, conversation__isnull=False)
    assert step.conversation_id
    AuditEntry.record_transcript_read(reader, step.conversation_id)
    return step


def load_page(conversation: Conversation, focus: dict[str, int]) -> TranscriptPage:
    run = _find_focused_run(conversation, focus)
    if conversation.erased:
        return _load_erased_page(conversation, run)
    tree = transcript.MessageTree(conversation.pk)
    focused_id = (run.replies.order_by("pk").values_list("pk", flat=True).last() or run.after_id) if run else None
    focused_id = focused_id or focus.get("message")
    if focused_id and focused_id not in tree.parents:
        raise Http404
    path = tree.get_path(focus["leaf"] if focus.get("leaf") in tree.parents else conversation.leaf_id)
    if focused_id and focused_id not in path:
        path = tree.get_path(tree.get_newest_leaf(focused_id))
    page_ids, previous_id, next_id = _select_page(path, focused_id)
    return TranscriptPage(
        _build_entries(page_ids, tree),
        previous_url=f"?message={previous_id}&leaf={path[-1]}#message-{previous_id}" if previous_id else "",
        next_url=f"?message={next_id}&leaf={path[-1]}" if next_id else "",
        is_current=conversation.leaf_id in path[-1:] or not path,
        branch_count=len(tree.parents.keys() - tree.parents.values()),
    )


def render_turn(run: Run) -> list[str]:
    """A run's question and replies, as HTML."""
    row_ids = Message.objects.filter(Q(pk=run.question_id) | Q(run=run)).values_list("pk", flat=True)
    return [*render_read_only(list(transcript.load_display_messages(list(row_ids))), LOG_ROUTES)]


def is_imported_message(message: Any) -> bool:
    """An imported message is untrusted: its user may have written any part of it."""
    return bool(message.origin == Message.IMPORTED if message.role == Message.Role.USER else not message.run_id)


def _find_focused_run(conversation: Conversation, focus: dict[str, int]) -> Run | None:
    lookups = {"run": "pk", "attempt": "model_calls", "call": "tool_calls"}
    run_lookups = {lookup: focus[name] for name, lookup in lookups.items() if name in focus}
    return conversation.runs.filter(**run_lookups).first() if run_lookups else None


def _select_page(row_ids: list[int], focused_id: int | None) -> tuple[list[int], int | None, int | None]:
    """Return the page with `focused_id` (by default the last) and the adjacent ids. Pages count from the end."""
    pages_from_end = (len(row_ids) - 1 - row_ids.index(focused_id)) // MESSAGES_PER_PAGE if focused_id else 0
    stop = len(row_ids) - pages_from_end * MESSAGES_PER_PAGE
    start = max(stop - MESSAGES_PER_PAGE, 0)
    return row_ids[start:stop], row_ids[start - 1] if start else None, row_ids[stop] if pages_from_end else None


def _build_entries(page_ids: list[int], tree: transcript.MessageTree) -> list[TranscriptEntry]:
    messages = list(transcript.load_display_messages(page_ids))
    last_replies = {message.run_id: message.pk for message in messages if message.run_id}
    # A run that failed before any output has no reply, so it is shown after the message that it followed.
    runs = Run.objects.filter(Q(pk__in=last_replies) | Q(after__in=page_ids, replies=None)).distinct().order_by("pk")
    timelines_by_message: defaultdict[Any, list[Timeline]] = defaultdict(list)
    for timeline in load_timelines(list(runs)):
        timelines_by_message[last_replies.get(timeline.run.pk, timeline.run.after_id)].append(timeline)
    return [
        TranscriptEntry(
            message,
            BranchSwitcher.from_siblings(tree.get_sibling_ids(message.pk), message.pk),
            timelines_by_message[message.pk],
            html,
        )
        for message, html in zip(messages, render_read_only(messages, LOG_ROUTES), strict=True)
    ]


def _load_erased_page(conversation: Conversation, run: Run | None) -> TranscriptPage:
    row_ids = list(conversation.runs.order_by("pk").values_list("pk", flat=True))
    page_ids, previous_id, next_id = _select_page(row_ids, run.pk if run else None)
    runs = list(Run.objects.filter(pk__in=page_ids).order_by("pk"))
    entry = TranscriptEntry(None, None, load_timelines(runs))
    return TranscriptPage([entry], f"?run={previous_id}" if previous_id else "", f"?run={next_id}" if next_id else "")
