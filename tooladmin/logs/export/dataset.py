"""JSON Lines in the shape of chat-completions requests, one line for each branch."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from chat.core.strict_json import to_bytes
from chat.llm.formats.chat_completions.request import declare_tool
from chat.llm.parts import Json, join_reasoning_parts, join_text_parts, load_parts
from chat.llm.request import ToolSpec
from chat.models import AssistantVersion, ToolVersion
from tooladmin.logs.export.records import ConversationRecord, get_rating
from tooladmin.logs.transcript import is_imported_message

VERSION_CACHE_SIZE = 512


def encode_chunks(batches: Iterable[list[ConversationRecord]]) -> Iterator[bytes]:
    builder = LineBuilder()
    for batch in batches:
        yield b"".join(
            to_bytes(builder.build_line(record, leaf)) + b"\n" for record in batch for leaf in record.get_leaf_ids()
        )


class LineBuilder:
    def __init__(self) -> None:
        self.get_system_prompt = lru_cache(VERSION_CACHE_SIZE)(_load_system_prompt)
        self.get_tool_declaration = lru_cache(VERSION_CACHE_SIZE)(_load_tool_declaration)

    def build_line(self, record: ConversationRecord, leaf_id: int) -> Json:
        """The system prompt and tools are those of the branch's last reply."""
        branch = record.get_branch(leaf_id)
        line: Json = {"messages": [entry for message in branch for entry in _encode_message(record, message)]}
        if reply := next((message for message in reversed(branch) if message.model_call__assistant_version), None):
            line["model"] = reply.model
            if prompt := self.get_system_prompt(reply.model_call__assistant_version):
                line["messages"].insert(0, {"role": "system", "content": prompt})
            if tools := reply.model_call__recipe["tools"]:
                line["tools"] = list(map(self.get_tool_declaration, tools))
        return line | {"metadata": _build_metadata(record, branch)}


def _load_system_prompt(version_id: int) -> str:
    return AssistantVersion.objects.values_list("system_prompt", flat=True).get(pk=version_id)


def _load_tool_declaration(version_id: int) -> Json:
    spec = ToolVersion.objects.values_list("name", "description", "parameters").get(pk=version_id)
    return declare_tool(ToolSpec(*spec))


def _encode_message(record: ConversationRecord, message: Any) -> Iterator[Json]:
    parts, calls = load_parts(message.parts), record.calls[message.id]
    entry: Json = {"role": message.role, "content": join_text_parts(parts) or (None if calls else "")}
    if reasoning := join_reasoning_parts(parts):
        entry["reasoning_content"] = reasoning
    if calls:
        entry["tool_calls"] = [
            {"id": f"call_{call.id}", "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    yield entry
    for call in calls:
        yield {"role": "tool", "tool_call_id": f"call_{call.id}", "content": call.result}


def _build_metadata(record: ConversationRecord, branch: list[Any]) -> Json:
    conversation, message_ids = record.conversation, [message.id for message in branch]
    return {
        "conversation": conversation.id,
        "leaf": message_ids[-1],
        "current_branch": conversation.leaf_id == message_ids[-1],
        "user": conversation.user__username,
        "assistant": record.get_assistant_name(message_ids[-1]),
        "created_at": conversation.created_at.isoformat(timespec="seconds"),
        "flagged": conversation.flag__id is not None,
        "imported": any(map(is_imported_message, branch)),
        "feedback": [
            {"message": message.id, "rating": rating, "comment": message.feedback__comment}
            for message in branch
            if (rating := get_rating(message))
        ],
        "notes": [note for message_id in (None, *message_ids) for note in record.notes[message_id]],
        "attachments": [name for message_id in message_ids for name in record.files[message_id]],
    }
