"""Loads the exported data as named tuples, which is several times faster than model instances."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from chat.core import database
from chat.models import Attachment, Conversation, Message, Run, ToolCall
from tooladmin.models.review import Annotation

CONVERSATION_COLUMNS = ("id", "title", "user__username", "assistant__name", "leaf_id", "flag__id", "created_at")
MESSAGE_COLUMNS = (
    *("id", "conversation_id", "parent_id", "role", "created_at", "model", "ending", "parts", "origin", "run_id"),
    *("feedback__helpful", "feedback__comment", "model_call__assistant_version", "model_call__recipe"),
    *("model_call__input_tokens", "model_call__output_tokens", "model_call__cost", "model_call__currency"),
    "model_call__duration_ms",
)
CALL_COLUMNS = ("id", "conversation_id", "message_id", "name", "arguments", "status", "result", "duration_ms")

RowsByMessage = defaultdict[int | None, list[Any]]


@dataclass(frozen=True, slots=True)
class ConversationRecord:
    conversation: Any
    messages: dict[int, Any] = field(default_factory=dict)  # oldest first
    calls: RowsByMessage = field(default_factory=lambda: defaultdict(list))
    files: RowsByMessage = field(default_factory=lambda: defaultdict(list))
    notes: RowsByMessage = field(default_factory=lambda: defaultdict(list))  # the key None is the whole conversation
    assistant_names: dict[int, str] = field(default_factory=dict)  # by the id of a question or a reply

    def get_assistant_name(self, message_id: int) -> str:
        """An imported message has no run, so it takes the conversation's assistant."""
        return self.assistant_names.get(message_id) or self.conversation.assistant__name

    def get_branch(self, leaf_id: int | None) -> list[Any]:
        path = []
        while leaf_id in self.messages:
            path.append(self.messages[leaf_id])
            leaf_id = path[-1].parent_id
        return path[::-1]

    def get_leaf_ids(self) -> list[int]:
        return sorted(self.messages.keys() - {message.parent_id for message in self.messages.values()})


@database.read_snapshot()
def load_records(conversation_ids: list[int]) -> list[ConversationRecord]:
    conversations = Conversation.objects.filter(pk__in=conversation_ids).order_by("-pk")
    records = {row.id: ConversationRecord(row) for row in conversations.values_list(*CONVERSATION_COLUMNS, named=True)}
    lookups = {"conversation__in": conversation_ids}
    runs = Run.objects.filter(**lookups).order_by("-pk")  # the first run of a question is assigned last
    assistant_names = {}
    for run in runs.values_list("id", "conversation", "question", "assistant__name", named=True):
        assistant_names[run.id] = records[run.conversation].assistant_names[run.question] = run.assistant__name
    for message in Message.objects.filter(**lookups).order_by("pk").values_list(*MESSAGE_COLUMNS, named=True):
        records[message.conversation_id].messages[message.id] = message
        if message.run_id:
            records[message.conversation_id].assistant_names[message.id] = assistant_names[message.run_id]
    for call in ToolCall.objects.filter(**lookups).values_list(*CALL_COLUMNS, named=True):
        records[call.conversation_id].calls[call.message_id].append(call)
    links = Attachment.messages.through.objects.filter(message__conversation__in=conversation_ids).order_by("pk")
    for pk, message_id, name in links.values_list("message__conversation", "message", "attachment__name"):
        records[pk].files[message_id].append(name)
    for pk, note_message_id, text in Annotation.objects.filter(**lookups).values_list(
        "conversation", "message", "text"
    ):
        records[pk].notes[note_message_id].append(text)
    return list(records.values())


def get_rating(message: Any) -> str:
    return {True: "up", False: "down", None: ""}[message.feedback__helpful]
