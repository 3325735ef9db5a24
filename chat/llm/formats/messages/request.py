"""Writes a /messages request."""

from chat.llm.formats.base import CACHE_CONTROL, add_cache_control, build_bearer_headers, build_declaration
from chat.llm.history_converter import PDF_MEDIA_TYPE, AssistantMessage, PreparedRequest, ToolExchange, UserMessage
from chat.llm.parts import File, Json
from chat.llm.request import Model, ToolSpec
from chat.llm.request_body import get_placeholder

DEFAULT_MAX_TOKENS = 16_384  # the format requires a limit
MIN_THINKING_BUDGET = 1024
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 49_152}
THINKING_BLOCKS = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def build_headers(model: Model) -> dict[str, str]:
    headers = {"anthropic-version": "2023-06-01"}
    if model.dialect.thinking == "budget":
        headers["anthropic-beta"] = "interleaved-thinking-2025-05-14"
    if model.dialect.bearer_auth:
        return headers | build_bearer_headers(model)
    return headers | {"x-api-key": key} if (key := model.api_key.strip()) else headers


def build_body(prepared: PreparedRequest) -> Json:
    messages = _build_messages(prepared.turns)
    fields: Json = {"messages": messages, **_build_output_options(prepared, messages)}
    if prepared.system:
        fields["system"] = prepared.system
    tools = list(map(declare_tool, prepared.tools))
    if prepared.web_search and all(declaration["name"] != WEB_SEARCH["name"] for declaration in tools):
        tools.append(WEB_SEARCH)
    if tools:
        fields["tools"] = tools
        if (choice := _build_tool_choice(prepared)) != {"type": "auto"}:
            fields["tool_choice"] = choice
    match prepared.model.dialect.cache_marks:
        case "usual" | "request":
            fields |= CACHE_CONTROL
        case "blocks":
            if prepared.system:
                fields["system"] = add_cache_control(prepared.system)
            prompt = next(message for message in reversed(messages) if message["role"] == "user")
            prompt["content"] = add_cache_control(prompt["content"])
    return fields


def declare_tool(spec: ToolSpec) -> Json:
    return build_declaration(spec, "input_schema")


def _build_tool_choice(prepared: PreparedRequest) -> Json:
    if prepared.tool_choice == "none":
        return {"type": "none"}
    choice: Json = {"type": "any" if prepared.tool_choice == "required" else "auto"}
    if prepared.forced_tool:
        choice = {"type": "tool", "name": prepared.forced_tool}
    return choice | {"disable_parallel_tool_use": True} if prepared.disables_parallel_calls else choice


def _build_output_options(prepared: PreparedRequest, messages: list[Json]) -> Json:
    model = prepared.model
    effort = "" if model.dialect.effort_field == "none" else prepared.request.effort
    # Thinking tokens count against `max_tokens`, so the default includes the thinking budget.
    default_limit = DEFAULT_MAX_TOKENS + THINKING_BUDGETS.get(effort, 0)
    max_tokens = prepared.max_output_tokens or min(default_limit, model.max_output_tokens or default_limit)
    options: Json = {"max_tokens": max_tokens}
    if effort == "none":
        options["thinking"] = {"type": "disabled"}
    elif model.dialect.thinking == "adaptive":
        summary = model.dialect.reasoning_summary
        # This switches thinking on, so without an effort it is sent only to models that think by default.
        if effort or summary == "always":
            options["thinking"] = {"type": "adaptive"} | ({} if summary == "never" else {"display": "summarized"})
        if effort:
            options["output_config"] = {"effort": "low" if effort == "minimal" else effort}
    elif effort and max_tokens > MIN_THINKING_BUDGET and not _is_in_loop_without_thinking(messages):
        budget = max(min(THINKING_BUDGETS[effort], max_tokens * 3 // 4), MIN_THINKING_BUDGET)
        options["thinking"] = {"type": "enabled", "budget_tokens": budget}
    return options


def _is_in_loop_without_thinking(messages: list[Json]) -> bool:
    """Budgeted thinking cannot be enabled in the middle of a tool loop, such as one that another model began."""
    first_block = None
    for message in reversed(messages):
        if message["role"] == "assistant":
            first_block = message["content"][0]["type"]
        elif message["content"][0]["type"] != "tool_result":
            break
    return first_block is not None and first_block not in THINKING_BLOCKS


def _build_messages(turns: list[UserMessage | AssistantMessage]) -> list[Json]:
    messages: list[Json] = []

    def append_blocks(role: str, blocks: list[Json]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    server_call_ids = _find_paired_server_call_ids(turns)
    for turn in turns:
        if isinstance(turn, UserMessage):
            append_blocks("user", list(map(_build_user_block, turn.content)))
        else:
            append_blocks("assistant", _build_assistant_blocks(turn, server_call_ids))
            append_blocks("user", list(map(_build_result, turn.exchanges)))
    return messages


def _find_paired_server_call_ids(turns: list[UserMessage | AssistantMessage]) -> set[str]:
    """Return the ids of provider-side calls that have a result in any turn, or are pending in the last turn."""
    call_ids, result_ids = set(), set()
    for turn in turns:
        for block in turn.native["content"] if isinstance(turn, AssistantMessage) and turn.native else ():
            if block["type"] in SERVER_CALLS:
                call_ids.add(block.get("id"))
                if turn is turns[-1]:
                    result_ids.add(block.get("id"))
            elif "tool_use_id" in block:
                result_ids.add(block["tool_use_id"])
    return call_ids & result_ids


def _build_user_block(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": get_placeholder(part)}
    if part.media_type == PDF_MEDIA_TYPE:
        return {"type": "document", "source": source, "title": part.name}
    return {"type": "image", "source": source}


def _build_assistant_blocks(turn: AssistantMessage, server_call_ids: set[str]) -> list[Json]:
    native = [{"type": "text", "text": turn.text}] if turn.native is None else turn.native["content"]
    replayable_blocks = (block for block in native if _is_replayable(block, turn.with_reasoning, server_call_ids))
    return list(turn.merge_calls(replayable_blocks, "tool_use", _build_call))


def _is_replayable(block: Json, with_reasoning: bool, server_call_ids: set[str]) -> bool:
    match block["type"]:
        case "text":
            return bool(block.get("text", "").strip())
        case "thinking" | "redacted_thinking":
            return with_reasoning and bool(block.get("signature") or block.get("data"))
        case kind if kind in SERVER_CALLS:
            return block.get("id") in server_call_ids
    return "tool_use_id" not in block or block["tool_use_id"] in server_call_ids


def _build_call(native: Json, exchange: ToolExchange) -> Json:
    return {**native, "type": "tool_use", "id": exchange.id, "name": exchange.name, "input": exchange.parsed_arguments}


def _build_result(exchange: ToolExchange) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": exchange.id, "content": exchange.result.content}
    return block | {"is_error": True} if exchange.result.is_error else block
