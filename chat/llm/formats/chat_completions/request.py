"""Writes a /chat/completions request."""

from chat.llm.dialect import Dialect
from chat.llm.formats.base import (
    CACHE_CONTROL,
    add_cache_control,
    build_data_url,
    build_declaration,
    build_tool_options,
)
from chat.llm.history_converter import PDF_MEDIA_TYPE, AssistantMessage, PreparedRequest, ToolExchange, UserMessage
from chat.llm.parts import File, Json
from chat.llm.request import ToolSpec

MISSING_REPLY_NOTE = "[No answer was given after these tool results.]"
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
SIGNED_FORMATS = ("anthropic-claude-v1", "google-gemini-v1")


def build_body(prepared: PreparedRequest) -> Json:
    dialect = prepared.model.dialect
    fields: Json = {"messages": _build_messages(prepared), **_build_effort_fields(prepared.request.effort, dialect)}
    if tools := list(map(declare_tool, prepared.tools)):
        fields |= {"tools": tools, **build_tool_options(prepared, {"function": {"name": prepared.forced_tool}})}
    if prepared.web_search and dialect.search_tool == "usual":
        fields["web_search_options"] = {}
    elif prepared.web_search:
        fields["tools"] = [*tools, {"type": dialect.search_tool}]
    if prepared.max_output_tokens:
        fields[dialect.max_tokens_field] = prepared.max_output_tokens
    if dialect.stream_usage:
        fields["stream_options"] = {"include_usage": True}
    return fields | CACHE_CONTROL if dialect.cache_marks == "request" else fields


def declare_tool(spec: ToolSpec) -> Json:
    return {"type": "function", "function": build_declaration(spec)}


def _build_effort_fields(effort: str, dialect: Dialect) -> Json:
    if not effort or dialect.effort_field == "none":
        return {}
    if dialect.effort_field == "reasoning":
        return {"reasoning": {"effort": effort}}
    if dialect.effort_field == "reasoning_effort":
        return {"reasoning_effort": effort}
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}


def _build_messages(prepared: PreparedRequest) -> list[Json]:
    dialect = prepared.model.dialect
    messages: list[Json] = [{"role": "system", "content": prepared.system}] if prepared.system else []
    for turn in _alternate_roles(prepared.turns) if dialect.alternate_roles else prepared.turns:
        if isinstance(turn, UserMessage):
            messages.append({"role": "user", "content": _build_user_content(turn.content, dialect)})
        else:
            messages.append(_build_assistant_message(turn, dialect))
            for exchange in turn.exchanges:
                messages.append({"role": "tool", "tool_call_id": exchange.id, "content": exchange.result.content})
    if dialect.cache_marks == "blocks":
        for message in (messages[0], messages[-1]) if prepared.system else (messages[-1],):
            message["content"] = add_cache_control(message["content"])
    return messages


def _alternate_roles(turns: list[UserMessage | AssistantMessage]) -> list[UserMessage | AssistantMessage]:
    alternating_turns = turns[:1]
    for turn in turns[1:]:
        previous_turn = alternating_turns[-1]
        if isinstance(turn, AssistantMessage):
            alternating_turns.append(turn)
        elif isinstance(previous_turn, UserMessage):
            previous_turn.content += turn.content
        else:
            alternating_turns += (
                (AssistantMessage(MISSING_REPLY_NOTE, []), turn) if previous_turn.exchanges else (turn,)
            )
    return alternating_turns


def _build_user_content(content: list[str | File], dialect: Dialect) -> str | list[Json]:
    """Return a plain string if there are no files, since servers without vision may reject a list."""
    texts = [part for part in content if isinstance(part, str)]
    return "\n\n".join(texts) if len(texts) == len(content) else [_build_user_part(part, dialect) for part in content]


def _build_user_part(part: str | File, dialect: Dialect) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type == PDF_MEDIA_TYPE and dialect.pdf_part == "document_url":
        return {"type": "document_url", "document_url": build_data_url(part), "document_name": part.name}
    if part.media_type == PDF_MEDIA_TYPE:
        return {"type": "file", "file": {"filename": part.name, "file_data": build_data_url(part)}}
    return {"type": "image_url", "image_url": {"url": build_data_url(part)}}


def _build_assistant_message(turn: AssistantMessage, dialect: Dialect) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    if turn.native and turn.with_reasoning:
        message = turn.native
    if calls := list(turn.merge_calls(message.pop("tool_calls", ()), "function", _build_call)):
        message["tool_calls"] = calls
        if dialect.signed_calls:
            calls[0].setdefault("extra_content", PLACEHOLDER_SIGNATURE)
    if details := message.get("reasoning_details"):
        message["reasoning_details"] = [detail for detail in details if not _lacks_signature(detail)]
    if dialect.reasoning_replay != "as_received":
        reasoning_texts = message.pop("reasoning_content", ""), message.pop("reasoning", "")
        if dialect.reasoning_replay == "always":
            # Some servers treat "" as missing.
            message["reasoning_content"] = reasoning_texts[0] or reasoning_texts[1] or " "
    return message


def _lacks_signature(detail: Json) -> bool:
    needs_signature = detail.get("type") == "reasoning.text" and detail.get("format") in SIGNED_FORMATS
    return needs_signature and not detail.get("signature")


def _build_call(native: Json, exchange: ToolExchange) -> Json:
    function = {"name": exchange.name, "arguments": exchange.arguments}
    return {**native, "id": exchange.id, "type": "function", "function": function}
