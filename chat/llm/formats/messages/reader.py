"""Reads a /messages response."""

from dataclasses import dataclass, field

from chat.core.strict_json import parse_object, to_text
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call, Json, Reasoning, ServerCall, Text
from chat.llm.reply import OnDelta, Stop, Usage
from chat.llm.reply_builder import ErrorEvent, PartBuilder, Reader

_FIELD_BY_DELTA_TYPE = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_KIND_BY_CALL_TYPE = {"tool_use": Call.kind, "server_tool_use": ServerCall.kind, "mcp_tool_use": ServerCall.kind}


@dataclass(slots=True)
class _Block:
    native: Json
    part_builder: PartBuilder | None  # None for a block with nothing to show
    chunks: list[str] = field(default_factory=list)

    def append_text(self, text: str) -> None:
        self.chunks.append(text)
        if self.part_builder:
            self.part_builder.append_text(text)


class MessagesReader(Reader):
    STOP_REASONS = {
        "max_tokens": Stop.LENGTH,
        "model_context_window_exceeded": Stop.LENGTH,
        "pause_turn": Stop.PAUSE,
        "refusal": Stop.REFUSAL,
    }

    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read_delta(event.get("index", 0), event["delta"])
            case "content_block_start":
                self._open_block(event.get("index", 0), event["content_block"])
            case "message_start":
                self.record_usage(event["message"].get("usage"))
            case "message_delta":
                self.record_usage(event.get("usage"))
                self._set_stop_reason((event.get("delta") or {}).get("stop_reason"))
            case "message_stop":
                self.record_usage(event.get("usage"))
                self.is_ended = True
            case kind if kind == "error" or event.get("error"):
                raise ErrorEvent(event)

    def feed_response(self, response: Json) -> None:
        if not isinstance(response.get("content"), list):
            raise ErrorEvent(response)
        for index, native in enumerate(response["content"]):
            self._open_block(index, native)
        self.record_usage(response.get("usage"))
        self._set_stop_reason(response.get("stop_reason"))
        self.is_ended = True

    def finish(self) -> Json:
        return {"content": list(map(_finish_block, self._blocks)), "stop_reason": self.stop_reason}

    def get_usage(self) -> Usage:
        cached_tokens, cache_write_tokens = (
            self.get_count("cache_read_input_tokens"),
            self.get_count("cache_creation_input_tokens"),
        )
        return Usage(
            input_tokens=self.get_count("input_tokens") + cached_tokens + cache_write_tokens,
            output_tokens=self.get_count("output_tokens"),
            cached_tokens=cached_tokens,
            cache_write_tokens=cache_write_tokens,
            reasoning_tokens=self.get_count("output_tokens_details", "thinking_tokens"),
            cost=self.get_cost(),
        )

    def _set_stop_reason(self, reason: str | None) -> None:
        if reason == "schema_enforcement_failed":
            raise ProviderError(ProviderErrorKind.BROKEN_STREAM, f"The reply ended with {reason!r}.")
        self.stop_reason = reason or self.stop_reason

    def _open_block(self, index: int, native: Json) -> _Block:
        kind, part_builder = native["type"], None
        if kind == "text":  # citations split one text into many blocks
            part_builder = self.builder.get_or_open(Text.kind)
        elif kind == "thinking":
            part_builder = self.builder.open_part(Reasoning.kind)
        elif kind in _KIND_BY_CALL_TYPE:
            part_builder = self.builder.open_part(
                _KIND_BY_CALL_TYPE[kind], native.get("name") or "", to_text(native.get("id"))
            )
        self._by_index[index] = block = _Block(native, part_builder)
        self._blocks.append(block)
        self.builder.progress += 1
        if kind in ("text", "thinking"):
            block.append_text(native.get(kind) or "")
        return block

    def _read_delta(self, index: int, delta: Json) -> None:
        kind = delta.get("type", "")
        block = self._by_index.get(index) or self._open_block(
            index, {"type": "thinking" if "thinking" in delta else "text"}
        )
        if name := _FIELD_BY_DELTA_TYPE.get(kind):
            block.append_text(delta.get(name) or "")
        elif kind == "signature_delta":
            block.native["signature"] = delta["signature"]
        elif kind == "citations_delta":
            block.native["citations"] = block.native.get("citations") or []
            block.native["citations"].append(delta["citation"])


def _finish_block(block: _Block) -> Json:
    native, part_builder, text = block.native, block.part_builder, "".join(block.chunks)
    if native["type"] in ("text", "thinking"):
        native[native["type"]] = text
    elif text:
        native["input"] = parse_object(text) or {}
    elif part_builder and native.get("input"):
        part_builder.append_text(to_text(native["input"]))
    if part_builder:
        part_builder.add_citations(native.get("citations") or ())
    return native
