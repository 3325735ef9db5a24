"""Parses a model request in any wire format into a flat history, and validates it as a strict provider would."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tests.support.streams import sign_reasoning

TOOL_NAME_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,64}")
CALL_ID_PATTERNS = {"chat_completions": r"\S{1,64}", "responses": r"\S{1,64}", "messages": r"[A-Za-z0-9_-]+"}


class HistoryEntry(NamedTuple):
    """Kinds: user, file, assistant, reasoning, call, result. Reasoning has its signature as `id`."""

    kind: str
    text: str
    id: str = ""
    name: str = ""
    is_error: bool = False


@dataclass
class ModelRequest:
    """One request to the model."""

    protocol: str
    raw: bytes
    headers: dict = field(default_factory=dict)  # names in lower case
    received_at: float = 0  # time.monotonic()

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def items(self):
        return self.body["input" if self.protocol == "responses" else "messages"]

    @cached_property
    def history(self):
        return [entry for item in self.items for entry in _parse_item(item)]

    @property
    def kinds(self):
        return [entry.kind for entry in self.history]

    def get_entries(self, kind):
        return [entry for entry in self.history if entry.kind == kind]

    def get_texts(self, kind):
        return [entry.text for entry in self.get_entries(kind)]

    @property
    def system(self):
        system_message = next((item["content"] for item in self.items if item.get("role") == "system"), "")
        return _extract_text(self.body.get("system") or self.body.get("instructions") or system_message)

    @property
    def tools(self):
        """The names of the declared tools. A provider-run tool without a name is listed by its type."""
        return [tool.get("function", tool).get("name") or tool["type"] for tool in self.body.get("tools", ())]

    @property
    def tool_choice(self):
        """One of "auto", "none" and "required", or the name of the forced tool."""
        choice = self.body.get("tool_choice", "auto")
        if isinstance(choice, str):
            return choice
        return choice.get("function", choice).get("name") or {"any": "required"}.get(choice["type"], choice["type"])

    @property
    def validation_error(self):
        """The first validation error, for which a strict provider would return 400, or None."""
        validators = (_validate_envelope, _validate_pairing, _validate_signatures, _FORMAT_VALIDATORS[self.protocol])
        return next((error for validate in validators for error in validate(self)), None)


def _to_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _extract_text(content):
    return "".join(block.get("text", "") for block in _to_blocks(content))


def _parse_item(item):
    match item:
        case {"type": "reasoning"}:
            yield HistoryEntry("reasoning", _extract_text(item["summary"]), item.get("encrypted_content") or "")
        case {"type": "function_call"}:
            yield HistoryEntry("call", item["arguments"], item["call_id"], item["name"])
        case {"type": "function_call_output"}:
            yield HistoryEntry("result", _extract_text(item["output"]), item["call_id"])
        case {"role": "tool"}:
            yield HistoryEntry("result", _extract_text(item["content"]), item["tool_call_id"])
        case {"role": "user" | "assistant" as role}:
            for detail in item.get("reasoning_details", ()):
                yield HistoryEntry("reasoning", detail.get("text", ""), detail.get("signature") or "")
            for block in _to_blocks(item.get("content")):
                yield from _parse_block(role, block)
            for call in item.get("tool_calls", ()):
                yield HistoryEntry("call", call["function"]["arguments"], call["id"], call["function"]["name"])


def _parse_block(role, block):
    match block["type"]:
        case "thinking":
            yield HistoryEntry("reasoning", block["thinking"], block.get("signature", ""))
        case "tool_use":
            yield HistoryEntry("call", json.dumps(block["input"], ensure_ascii=False), block["id"], block["name"])
        case "tool_result":
            yield HistoryEntry(
                "result", _extract_text(block.get("content")), block["tool_use_id"], "", block.get("is_error", False)
            )
        case "image" | "document" | "image_url" | "file" | "input_image" | "input_file":
            yield HistoryEntry("file", json.dumps(block))
        case _ if block.get("text"):
            yield HistoryEntry(role, block["text"])


def _validate_envelope(request):
    body = request.body
    if not body.get("model") or body.get("stream") is not True:
        yield "the request must name a model and ask for a stream"
    if request.kinds[:1] not in (["user"], ["file"]):
        yield "the history must start with the user"
    if not request.tools and {"tool_choice", "parallel_tool_calls"} & body.keys():
        yield "tool options were sent without tools"
    if len(set(request.tools)) < len(request.tools):
        yield "tool names must be unique"
    if request.tool_choice not in ("auto", "none", "required", *request.tools):
        yield f"the forced tool {request.tool_choice} is not declared"


def _validate_pairing(request):
    used_ids, open_calls, has_partial_results = set(), [], False
    for entry in request.history:
        if entry.kind == "result":
            if open_calls[:1] != [entry.id]:
                yield f"result {entry.id!r} does not answer the next open call"
            open_calls = open_calls[1:]
            has_partial_results = bool(open_calls)
        elif open_calls and (has_partial_results or entry.kind in ("user", "file")):
            yield f"calls {open_calls} have no result"
        elif entry.kind == "call":
            yield from _validate_call(request.protocol, entry, used_ids)
            used_ids.add(entry.id)
            open_calls.append(entry.id)
    if open_calls:
        yield f"calls {open_calls} have no result"


def _validate_call(protocol, call, used_ids):
    if call.id in used_ids or not re.fullmatch(CALL_ID_PATTERNS[protocol], call.id):
        yield f"call id {call.id!r} is illegal or already used"
    if not TOOL_NAME_PATTERN.fullmatch(call.name):
        yield f"{call.name!r} is not a legal tool name"
    try:
        json.dumps({**json.loads(call.text)}, allow_nan=False)
    except TypeError, ValueError:
        yield f"the arguments of {call.id!r} are not a JSON object"


def _validate_signatures(request):
    for entry in request.get_entries("reasoning"):
        if entry.id.startswith("SIGNED") and entry.id != sign_reasoning(entry.text):
            yield "Invalid `signature` in `thinking` block"


def _validate_chat_completions(request):
    for message in request.items:
        if message["role"] != "tool" and not (message.get("content") or message.get("tool_calls")):
            yield f"an empty {message['role']} message"


def _validate_responses(request):
    if request.body.get("store") is not False:
        yield "a local history needs store: false"
    if any(tool["type"] == "function" and "strict" not in tool for tool in request.body.get("tools", ())):
        yield "a function without `strict` is strict"
    for item, next_item in zip(request.items, [*request.items[1:], {"role": "user"}], strict=True):
        if item.get("type") == "reasoning" and next_item.get("role") == "user":
            yield "Item of type 'reasoning' was provided without its required following item"


def _validate_messages(request):
    if not isinstance(request.body.get("max_tokens"), int):
        yield "max_tokens: field required"
    expected_ids = []
    for index, message in enumerate(request.items):
        blocks = _to_blocks(message["content"])
        if not blocks or message["role"] != ("user", "assistant")[index % 2]:
            yield "messages must have content, and roles must alternate"
        if [block.get("tool_use_id") for block in blocks[: len(expected_ids)]] != expected_ids:
            yield "results must open the message after their calls"
        expected_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "text" and not block["text"].strip():
                yield "text content blocks must contain non-whitespace text"
            if block["type"] == "thinking" and not block.get("signature"):
                yield "thinking.signature: field required"


_FORMAT_VALIDATORS = {
    "chat_completions": _validate_chat_completions,
    "responses": _validate_responses,
    "messages": _validate_messages,
}
