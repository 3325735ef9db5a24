"""Writes a /responses request."""

from collections.abc import Iterator

from chat.llm.dialect import Dialect
from chat.llm.formats.base import CACHE_CONTROL, build_data_url, build_declaration, build_tool_options
from chat.llm.history_converter import PDF_MEDIA_TYPE, AssistantMessage, PreparedRequest, ToolExchange, UserMessage
from chat.llm.parts import File, Json
from chat.llm.request import ToolSpec


def build_body(prepared: PreparedRequest) -> Json:
    dialect = prepared.model.dialect
    fields: Json = {"input": _build_input(prepared), "store": False}
    if prepared.system:
        fields["instructions"] = prepared.system
    if dialect.encrypted_reasoning:
        fields["include"] = ["reasoning.encrypted_content"]
    tools = list(map(declare_tool, prepared.tools))
    if prepared.web_search:
        tools.append({"type": "web_search" if dialect.search_tool == "usual" else dialect.search_tool})
    if tools:
        fields |= {"tools": tools, **build_tool_options(prepared, {"name": prepared.forced_tool})}
    if reasoning := _build_reasoning(prepared.request.effort, dialect):
        fields["reasoning"] = reasoning
    if prepared.max_output_tokens:
        fields["max_output_tokens"] = prepared.max_output_tokens
    # Input items have no `cache_control` field, so it is set on the request.
    return fields | CACHE_CONTROL if dialect.cache_marks in ("request", "blocks") else fields


def declare_tool(spec: ToolSpec) -> Json:
    # `strict` defaults to true, which makes the model fill in every optional argument.
    return {"type": "function", **build_declaration(spec), "strict": False}


def _build_reasoning(effort: str, dialect: Dialect) -> Json:
    if not dialect.supported_efforts:
        return {}
    reasoning = {"effort": effort} if effort else {}
    if effort == "none" or dialect.reasoning_summary == "never":
        return reasoning
    return reasoning | {"summary": "auto"} if effort or dialect.reasoning_summary != "with_effort" else {}


def _build_input(prepared: PreparedRequest) -> list[Json]:
    items: list[Json] = []
    for turn in prepared.turns:
        if isinstance(turn, UserMessage):
            items.append({"type": "message", "role": "user", "content": list(map(_build_user_part, turn.content))})
        else:
            items += _build_output_items(turn, prepared.model.dialect)
            for exchange in turn.exchanges:
                items.append(
                    {"type": "function_call_output", "call_id": exchange.id, "output": exchange.result.content}
                )
    return items


def _build_user_part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type == PDF_MEDIA_TYPE:
        return {"type": "input_file", "filename": part.name, "file_data": build_data_url(part)}
    return {"type": "input_image", "image_url": build_data_url(part), "detail": "auto"}


def _build_output_items(turn: AssistantMessage, dialect: Dialect) -> list[Json]:
    if turn.native is not None:
        items = list(_filter_replayable_items(turn.native, turn.with_reasoning))
    elif turn.text:
        items = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn.text}]}]
    else:
        items = []
    items = list(turn.merge_calls(items, "function_call", _build_call))
    while items and items[-1]["type"] == "reasoning":  # the API rejects reasoning without a following item
        items.pop()
    if dialect.calls_last:
        items.sort(key=lambda item: item["type"] == "function_call")
    return items


def _filter_replayable_items(native: list[Json], with_reasoning: bool) -> Iterator[Json]:
    """An item's id references the preceding reasoning, so the id is removed when that reasoning is omitted."""
    has_reasoning = True
    for item in native:
        if item["type"] == "reasoning":  # an id alone is resolved in the provider's store, which is disabled
            has_reasoning = with_reasoning and bool(item.get("encrypted_content") or item.get("content"))
        if item["type"] == "message" and not item.get("content"):
            continue
        if has_reasoning:
            yield item
        elif item["type"] in ("message", "function_call"):
            yield _remove_id(item)


def _remove_id(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id"}


def _build_call(native: Json, exchange: ToolExchange) -> Json:
    if native.get("call_id") != exchange.id:  # a server that repeats `call_id` also repeats `id`
        native = _remove_id(native)
    fields = {"call_id": exchange.id, "name": exchange.name, "arguments": exchange.arguments}
    return {**native, "type": "function_call", **fields}
