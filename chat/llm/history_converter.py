"""Converts a stored history for one model. The conversion is deterministic and has no side effects.

A turn's conversion depends only on earlier turns, so each request extends the previous one and prompt caches hit.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from chat.core.strict_json import load_trusted, parse_object
from chat.llm.dialect import Dialect
from chat.llm.parts import Call, File, Json, ModelTurn, Result, UserTurn, join_text_parts
from chat.llm.request import Model, Request, ToolChoice, ToolSpec
from chat.llm.request_body import get_placeholder
from chat.llm.schemas import simplify_schema

PDF_MEDIA_TYPE = "application/pdf"
IMAGE_MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
CONTINUE_PROMPT = "Continue from exactly where you stopped."
EARLIER_TURNS_OMITTED = "[The start of this conversation is omitted.]"
REMOVED_TOOL_DESCRIPTION = "No longer available."

_ILLEGAL_IN_NAME = re.compile("[^A-Za-z0-9_-]")
_PORTABLE_ID = re.compile("[A-Za-z0-9_-]{1,40}")
_NATIVE_ID = re.compile("[!-~]{1,64}")
_SHORT_ID = re.compile("[A-Za-z0-9]{9}")


class ToolExchange(NamedTuple):
    """A call that any provider accepts, with its result."""

    id: str
    name: str
    arguments: str
    parsed_arguments: Json
    result: Result


@dataclass(slots=True)
class UserMessage:
    """A user turn as non-blank text, images and PDFs."""

    content: list[str | File]


@dataclass(slots=True)
class AssistantMessage:
    """A model turn. `native` is its parsed output, or None if the target model did not produce it."""

    text: str
    exchanges: list[ToolExchange]
    native: Any = None
    with_reasoning: bool = False
    is_paused: bool = False  # a provider-side tool is still running

    def merge_calls(
        self, items: Iterable[Json], item_type: str, build_call: Callable[[Json, ToolExchange], Json]
    ) -> Iterator[Json]:
        """Yield `items`, rebuilding those of `item_type` from the exchanges, then any remaining exchanges."""
        exchanges = iter(self.exchanges)
        for item in items:
            if item.get("type") != item_type:
                yield item
            elif exchange := next(exchanges, None):
                yield build_call(item, exchange)
        for exchange in exchanges:
            yield build_call({}, exchange)


@dataclass(slots=True)
class PreparedRequest:
    """A `Request` converted for one model."""

    model: Model
    request: Request
    turns: list[UserMessage | AssistantMessage]
    tools: list[ToolSpec]
    tool_choice: ToolChoice

    @property
    def system(self) -> str:
        return self.request.system if self.request.system.strip() else ""

    @property
    def forced_tool(self) -> str:
        return self.tool_choice["name"] if isinstance(self.tool_choice, dict) else ""

    @property
    def disables_parallel_calls(self) -> bool:
        return not self.request.parallel_tool_calls and self.model.dialect.parallel_switch

    @property
    def web_search(self) -> bool:
        return self.request.web_search and self.model.dialect.search_tool != "none"

    @property
    def max_output_tokens(self) -> int | None:
        requested = self.request.max_output_tokens
        return requested and min(requested, self.model.max_output_tokens or requested)


def prepare_request(model: Model, request: Request) -> PreparedRequest:
    turns = _convert_turns(model, request)
    tools = [simplify_tool(tool, model.protocol, model.dialect) for tool in request.tools]
    prepared = PreparedRequest(model, request, turns, tools, _resolve_tool_choice(request, model.dialect))
    if not tools and not prepared.web_search and model.dialect.history_needs_tools:
        names = [exchange.name for turn in turns if isinstance(turn, AssistantMessage) for exchange in turn.exchanges]
        prepared.tools = [
            ToolSpec(name, REMOVED_TOOL_DESCRIPTION, {"type": "object", "properties": {}}) for name in names[:1]
        ]
        prepared.tool_choice = "none"
    return prepared


def simplify_tool(tool: ToolSpec, protocol: str, dialect: Dialect) -> ToolSpec:
    return ToolSpec(tool.name, tool.description, simplify_schema(tool.parameters, protocol, dialect))


def _resolve_tool_choice(request: Request, dialect: Dialect) -> ToolChoice:
    choice = request.tool_choice
    if isinstance(choice, dict):
        is_satisfiable = any(tool.name == choice["name"] for tool in request.tools)
    else:
        is_satisfiable = bool(request.tools)
    return choice if choice == "none" or (is_satisfiable and dialect.forced_choice) else "auto"


def _convert_turns(model: Model, request: Request) -> list[UserMessage | AssistantMessage]:
    turns: list[UserMessage | AssistantMessage] = []
    used_ids: set[str] = set()
    for index, turn in enumerate(request.turns):
        if isinstance(turn, UserTurn):
            if content := _convert_user_content(turn, model.dialect):
                turns.append(UserMessage(content))
            continue
        message = _convert_model_turn(turn, model, used_ids, with_reasoning=index >= request.reasoning_from)
        if message.text or message.exchanges or message.is_paused:
            turns += (*_build_filler_turns(turns), message)
    return turns + _build_filler_turns(turns)


def _build_filler_turns(turns: list[UserMessage | AssistantMessage]) -> list[UserMessage | AssistantMessage]:
    """Return a user turn if needed: many providers reject a history that starts or ends with a model turn."""
    if not turns:
        return [UserMessage([EARLIER_TURNS_OMITTED])]
    last_turn = turns[-1]
    return (
        []
        if isinstance(last_turn, UserMessage) or last_turn.exchanges or last_turn.is_paused
        else [UserMessage([CONTINUE_PROMPT])]
    )


def _convert_user_content(turn: UserTurn, dialect: Dialect) -> list[str | File]:
    content = [_convert_file(file, dialect) for file in turn.files]
    return [*content, turn.text] if turn.text.strip() else content


def _convert_file(file: File, dialect: Dialect) -> str | File:
    name = json.dumps(file.name, ensure_ascii=False)
    if file.omission_reason:
        return f"[The user attached {name} ({file.media_type}), {file.omission_reason}.]"
    if file.is_text:
        return f"<file name={name}>\n{get_placeholder(file)}\n</file>"
    if dialect.pdfs if file.media_type == PDF_MEDIA_TYPE else dialect.images and file.media_type in IMAGE_MEDIA_TYPES:
        return file
    return f"[The user attached {name} ({file.media_type}), which you cannot read.]"


def _convert_model_turn(turn: ModelTurn, model: Model, used_ids: set[str], *, with_reasoning: bool) -> AssistantMessage:
    text = join_text_parts(turn.parts)
    native = load_trusted(turn.native.output) if turn.native and turn.native.origin == model.origin else None
    if model.dialect.short_call_ids:
        id_pattern = _SHORT_ID
    else:
        id_pattern = _PORTABLE_ID if native is None or model.protocol == "messages" else _NATIVE_ID
    exchanges = [
        _build_exchange(call, result, _allocate_call_id(call.id, id_pattern, used_ids))
        for call, result in zip(turn.calls, turn.results, strict=True)
    ]
    is_paused = isinstance(native, dict) and native.get("stop_reason") == "pause_turn"
    return AssistantMessage(text if text.strip() else "", exchanges, native, with_reasoning, is_paused)


def _build_exchange(call: Call, result: Result, id: str) -> ToolExchange:
    name = _ILLEGAL_IN_NAME.sub("_", call.name[:64]) or "unnamed"
    parsed_arguments = parse_object(call.arguments)
    if not result.content.strip():
        result = Result("(empty)", result.is_error)
    return ToolExchange(id, name, "{}" if parsed_arguments is None else call.arguments, parsed_arguments or {}, result)


def _allocate_call_id(id: str, id_pattern: re.Pattern[str], used_ids: set[str]) -> str:
    while id in used_ids or not id_pattern.fullmatch(id):
        # Every provider accepts an id of nine alphanumeric characters.
        id = hashlib.sha256(f"{len(used_ids)}:{id!a}".encode()).hexdigest()[:9]
    used_ids.add(id)
    return id
