"""Reads a /responses response."""

from dataclasses import dataclass, field

from chat.core.strict_json import to_text
from chat.core.unicode import to_well_formed
from chat.llm.parts import Call, Json, Reasoning, ServerCall, Text
from chat.llm.reply import OnDelta, Stop, Usage
from chat.llm.reply_builder import ErrorEvent, PartBuilder, Reader

_ITEM_TYPE_BY_DELTA_EVENT = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
_FIELD_BY_SNAPSHOT_EVENT = {
    "response.output_text.done": ("message", "text"),
    "response.function_call_arguments.done": ("function_call", "arguments"),
}
_KIND_BY_ITEM_TYPE = {"message": Text.kind, "reasoning": Reasoning.kind, "function_call": Call.kind}
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")


@dataclass(slots=True)
class _Item:
    index: int
    native: Json
    part_builder: PartBuilder
    is_done: bool = False
    channel: str = ""  # the type of its first delta: reasoning may come both raw and summarised
    summary_index: int = 0
    annotations: list[Json] = field(default_factory=list)


class ResponsesReader(Reader):
    """The order of precedence is an item's `done` event, then the final output, then the deltas."""

    STOP_REASONS = {"max_output_tokens": Stop.LENGTH, "incomplete": Stop.LENGTH, "content_filter": Stop.REFUSAL}

    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._items: list[_Item] = []
        # Keyed by `output_index`, since ids can change between events, and by type, since some servers give every item
        # index 0.
        self._latest_items: dict[tuple[int | None, str], _Item] = {}

    def feed(self, event: Json) -> None:
        kind = event.get("type", "")
        if item_type := _ITEM_TYPE_BY_DELTA_EVENT.get(kind):
            self._read_delta(self._get_or_open_item(event, item_type), kind, event)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self.builder.progress += 1
            index, native, is_done = event.get("output_index"), event["item"], kind.endswith("done")
            _update_item(
                self._find_continued_item(index, native, is_done) or self._open_item(index, native),
                native,
                is_done=is_done,
            )
        elif kind in _FIELD_BY_SNAPSHOT_EVENT and "output_index" in event and not event.get("content_index"):
            item_type, name = _FIELD_BY_SNAPSHOT_EVENT[kind]
            self._get_or_open_item(event, item_type).part_builder.apply_snapshot(to_text(event.get(name)))
        elif kind == "response.output_text.annotation.added":
            self._get_or_open_item(event, "message").annotations.append(event["annotation"])
        elif kind in _TERMINAL_EVENTS:
            self._read_final_response({"status": kind.removeprefix("response.")} | (event.get("response") or {}))
        elif kind in ("error", "response.error") or event.get("error"):
            raise ErrorEvent(event)

    def feed_response(self, response: Json) -> None:
        if "output" not in response:
            raise ErrorEvent(response)
        self._read_final_response({"status": "completed"} | response)

    def finish(self) -> list[Json]:
        return [_finish_item(item) for item in sorted(self._items, key=lambda item: item.index)]

    def get_usage(self) -> Usage:
        return Usage(
            input_tokens=self.get_count("input_tokens"),
            output_tokens=self.get_count("output_tokens"),
            cached_tokens=self.get_count("input_tokens_details", "cached_tokens"),
            cache_write_tokens=self.get_count("input_tokens_details", "cache_write_tokens"),
            reasoning_tokens=self.get_count("output_tokens_details", "reasoning_tokens"),
            cost=self.get_cost(),
        )

    def _get_or_open_item(self, event: Json, item_type: str) -> _Item:
        index = event.get("output_index")
        return self._latest_items.get((index, item_type)) or self._open_item(index, {"type": item_type})

    def _find_continued_item(self, index: int | None, native: Json, is_done: bool) -> _Item | None:
        """Return the existing item that the snapshot `native` updates, or None if it starts a new item."""
        if index is None:  # llama.cpp sends no index, and finishes all its items at the end
            unfinished_items = (
                item for item in self._items if not item.is_done and item.native["type"] == native["type"]
            )
            return next(unfinished_items, None) if is_done else None
        item = self._latest_items.get((index, native["type"]))
        if item and item.is_done and not (is_done and native.get("call_id") == item.native.get("call_id")):
            return None
        return item

    def _open_item(self, index: int | None, native: Json) -> _Item:
        kind = _KIND_BY_ITEM_TYPE.get(native["type"], ServerCall.kind)
        name = native.get("name") or (native["type"].removesuffix("_call") if kind == ServerCall.kind else "")
        item = _Item(len(self._items) if index is None else index, native, self.builder.open_part(kind, name))
        self._items.append(item)
        self._latest_items[index, native["type"]] = self._latest_items[None, native["type"]] = item
        return item

    def _read_delta(self, item: _Item, channel: str, event: Json) -> None:
        if item.part_builder.kind == Reasoning.kind:
            item.channel = item.channel or channel
            if channel != item.channel:
                self.builder.progress += 1
                return
            if (summary_index := event.get("summary_index") or 0) != item.summary_index:
                item.summary_index = summary_index
                item.part_builder.append_text("\n\n" if item.part_builder.chunks else "")
        item.part_builder.append_text(event.get("delta") or "")

    def _read_final_response(self, response: Json) -> None:
        self.record_usage(response.get("usage"))
        if response.get("error") or response["status"] in ("failed", "cancelled"):
            raise ErrorEvent(response.get("error") or f"The reply ended as {response['status']!r}.")
        self._read_output(response.get("output") or [])
        self.stop_reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
        self.is_ended = True

    def _read_output(self, output: list[Json]) -> None:
        """Add the items and fields of the final `output` that the stream omitted."""
        streamed_items = {(item.index, item.native["type"]): item for item in self._items}
        final_items = {(index, native["type"]): native for index, native in enumerate(output)}
        if len(streamed_items) < len(self._items) or not streamed_items.keys() <= final_items.keys():
            # The indexes do not match the stream, so add only items of a type that was never streamed.
            missing_types = {"message", "function_call"} - {item_type for _, item_type in streamed_items}
            final_items = {
                item_key: native for item_key, native in final_items.items() if native["type"] in missing_types
            }
        for item_key, native in final_items.items():
            item = streamed_items.get(item_key) or self._open_item(item_key[0], native)
            if item.is_done:
                missing_fields = {name: value for name, value in native.items() if value and not item.native.get(name)}
                native = item.native | missing_fields
            _update_item(item, native, is_done=True)


def _update_item(item: _Item, native: Json, *, is_done: bool) -> None:
    item.native, item.is_done = native, is_done
    part_builder = item.part_builder
    if part_builder.kind == Call.kind:
        part_builder.id = to_text(native.get("call_id")) or part_builder.id
        if native.get("name") and not part_builder.name:
            part_builder.name = to_well_formed(native["name"])
            part_builder.emit_delta()
    if is_done:
        part_builder.apply_snapshot(_get_item_text(item))


def _get_item_text(item: _Item) -> str:
    native = item.native
    match native["type"]:
        case "message":
            return "".join(part.get("text") or part.get("refusal") or "" for part in native.get("content") or ())
        case "reasoning":
            is_raw = item.channel in ("response.reasoning_text.delta", "response.reasoning.delta")
            parts = native.get("content") if is_raw or not native.get("summary") else native["summary"]
            return ("" if is_raw else "\n\n").join(part["text"] for part in parts or () if part.get("text"))
    return to_text(native.get("arguments") or native.get("action"))


def _finish_item(item: _Item) -> Json:
    """Return the native item for replay, completed with content that arrived only in deltas."""
    native, part_builder = item.native, item.part_builder
    part_builder.close()
    if part_builder.kind == Call.kind:
        native |= {"call_id": part_builder.id, "name": part_builder.name, "arguments": part_builder.text}
    elif part_builder.kind == Text.kind:
        if part_builder.chunks and _get_item_text(item) != part_builder.text:
            content = [{"type": "output_text", "text": part_builder.text, "annotations": item.annotations}]
            native |= {"role": "assistant", "content": content}
        part_builder.add_citations(item.annotations)
        part_builder.add_citations(
            annotation for part in native.get("content") or () for annotation in part.get("annotations") or ()
        )
    elif part_builder.kind == Reasoning.kind and not item.is_done:
        native.pop("encrypted_content", None)  # incomplete until the item is done
    if native.get("status") == "in_progress":
        native["status"] = "completed"
    return native
