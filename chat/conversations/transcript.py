"""Loads a conversation for display: a page of its current branch, and the state of its latest run."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, batched
from typing import Any, NamedTuple

from django.db.models import Count, Func, IntegerField, Prefetch, Q, QuerySet, Sum

from chat.models import Conversation, Message, ModelCall, Run, ToolCall
from chat.models.compiled_queries import compile_query

PAGE_SIZE = 50
BATCH_BYTES = 2**20  # of the messages that an API page, a socket frame or an export has in memory at once
MESSAGE_WEIGHT = 500
CALL_WEIGHT = 1000
RESULT_BYTES_PER_WEIGHT = 10  # a long result is loaded with its call, but rendered only when its card is opened


class OctetLength(Func):
    """Unlike `Length`, it does not read the value."""

    function = "octet_length"
    output_field = IntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra_context: Any) -> Any:
        function = self.function if sqlite3.sqlite_version_info >= (3, 43) else "length"
        return self.as_sql(compiler, connection, function=function)


class MessageTree:
    """The parent links of a conversation's messages, without their content."""

    def __init__(self, conversation_id: int) -> None:
        messages = Message.objects.filter(conversation=conversation_id).order_by("pk")
        self.parents: dict[int, int | None] = dict(messages.values_list("pk", "parent_id"))

    @cached_property
    def children(self) -> defaultdict[int | None, list[int]]:
        children = defaultdict(list)
        for child_id, parent_id in self.parents.items():
            children[parent_id].append(child_id)
        return children

    def get_path(self, leaf_id: int | None) -> list[int]:
        path = []
        while leaf_id:
            path.append(leaf_id)
            leaf_id = self.parents.get(leaf_id)
        return path[::-1]

    def get_sibling_ids(self, message_id: int) -> list[int]:
        """Return the ids of the messages with the same parent, oldest first, including `message_id`."""
        return self.children[self.parents[message_id]]

    def get_newest_leaf(self, message_id: int) -> int:
        return max(self.get_subtree_ids(message_id))

    def get_subtree_ids(self, message_id: int) -> set[int]:
        """Return `message_id` and the ids of all its descendants."""
        subtree_ids = {message_id}
        for child_id, parent_id in self.parents.items():
            if parent_id in subtree_ids:
                subtree_ids.add(child_id)
        return subtree_ids


@dataclass(frozen=True, slots=True)
class MessagePage:
    messages: list[Message]  # oldest first
    has_older: bool
    tree: MessageTree


def load_page(conversation: Conversation, before: int | None = None, size: int = PAGE_SIZE) -> MessagePage:
    """Return the newest messages of the current branch, limited to ids below `before` if it is set."""
    tree = MessageTree(conversation.pk)
    path = [pk for pk in tree.get_path(conversation.leaf_id) if before is None or pk < before]
    message_ids = select_newest_by_size(path[-size:]) or path[-1:]
    return MessagePage(list(load_display_messages(message_ids)), len(path) > len(message_ids), tree)


def select_newest_messages(message_ids: list[int], max_weight: int) -> list[int]:
    """Return the longest suffix of `message_ids` within `max_weight`, but at least a question and its reply.

    A weight estimates the cost of loading and rendering a message, in characters of plain text.
    """
    if len(message_ids) <= 2:
        return message_ids
    message_ids = message_ids[-(max_weight // MESSAGE_WEIGHT) :]
    weights = {
        pk: MESSAGE_WEIGHT + parts_bytes + call_count * CALL_WEIGHT + (result_bytes or 0) // RESULT_BYTES_PER_WEIGHT
        for pk, parts_bytes, call_count, result_bytes in _get_sizes(message_ids)
    }
    totals = accumulate(weights.get(pk, 0) for pk in reversed(message_ids))
    return message_ids[-max(2, sum(total <= max_weight for total in totals)) :]


def select_newest_by_size(message_ids: list[int]) -> list[int]:
    """Return the longest suffix of `message_ids` within `BATCH_BYTES`. It is empty if the last message is larger."""
    message_ids = message_ids[-(BATCH_BYTES // MESSAGE_WEIGHT) :]
    sizes = _get_byte_counts(message_ids)
    totals = accumulate(sizes.get(pk, 0) for pk in reversed(message_ids))
    return message_ids[len(message_ids) - sum(total <= BATCH_BYTES for total in totals) :]


def split_by_size(message_ids: Iterable[int]) -> Iterator[list[int]]:
    """Yield consecutive batches of at most `PAGE_SIZE` messages. Only a batch of one can exceed `BATCH_BYTES`."""
    for page_ids in batched(message_ids, PAGE_SIZE, strict=False):
        sizes = _get_byte_counts(list(page_ids))
        batch: list[int] = []
        for pk in page_ids:
            if batch and sum(sizes.get(batch_pk, 0) for batch_pk in (*batch, pk)) > BATCH_BYTES:
                yield batch
                batch = []
            batch.append(pk)
        yield batch


def release_message(message: Message) -> None:
    """Free the content of `message`, which becomes unusable. Its prefetched rows form reference cycles with it."""
    vars(message).clear()


def _get_byte_counts(message_ids: list[int]) -> dict[int, int]:
    return {
        pk: MESSAGE_WEIGHT + parts_bytes + call_count * CALL_WEIGHT + (result_bytes or 0)
        for pk, parts_bytes, call_count, result_bytes in (_get_sizes(message_ids) if message_ids else ())
    }


@compile_query
def _get_sizes(message_ids: list[int]) -> QuerySet[Message, tuple[int, int, int, int | None]]:
    messages = Message.objects.filter(pk__in=message_ids).values("pk")
    sizes = messages.annotate(call_count=Count("tool_calls"), result_bytes=Sum(OctetLength("tool_calls__result")))
    return sizes.values_list("pk", OctetLength("parts"), "call_count", "result_bytes")


def load_display_messages(message_ids: Iterable[int]) -> QuerySet[Message]:
    """Return the messages with the relations that are displayed, in a constant number of queries."""
    calls = ToolCall.objects.defer("request", "response")
    messages = Message.objects.filter(pk__in=message_ids).defer("native", "text").select_related("feedback")
    return messages.prefetch_related(Prefetch("tool_calls", calls), "attachments").order_by("pk")


def get_current_run(conversation: Conversation) -> Run | None:
    """Return the latest run that wrote the leaf of `conversation` or started from it."""
    return next(iter(_select_latest_run(conversation.leaf_id)), None) if conversation.leaf_id else None


@compile_query
def _select_latest_run(message_id: int) -> QuerySet[Run]:
    message_run_id = Message.objects.filter(pk=message_id).values("run_id")
    return Run.objects.filter(Q(after=message_id) | Q(pk__in=message_run_id)).order_by("-pk")[:1]


class EndedAttempt(NamedTuple):
    id: int = 0
    run_id: int = 0
    status: str = ""


def get_last_ended_attempt(conversation: Conversation) -> EndedAttempt:
    """Return the latest finished model call. If it failed and its run is active, that run is retrying."""
    return EndedAttempt(*next(iter(_select_last_ended_attempt(conversation.pk)), ()))


@compile_query
def _select_last_ended_attempt(conversation_id: int) -> QuerySet[ModelCall, tuple[int, int, str]]:
    ended_calls = ModelCall.objects.filter(conversation=conversation_id).exclude(status=ModelCall.Status.STREAMING)
    return ended_calls.order_by("-pk").values_list("pk", "run_id", "status")[:1]
