"""Reads a /chat/completions response."""

import re
from dataclasses import dataclass, field

from chat.core.strict_json import parse_object, to_text
from chat.core.unicode import to_well_formed
from chat.llm.parts import Call, Json, Part, Reasoning, Text
from chat.llm.reply import OnDelta, Stop, Usage
from chat.llm.reply_builder import ErrorEvent, PartBuilder, Reader, ReplyBuilder

_ERROR_FINISH_REASONS = ("error", "insufficient_system_resource", "abort")
_CONTENT_FIELDS = frozenset(("content", "role"))
_KNOWN_FIELDS = frozenset(("index", "id", "type", "function"))

OPENING_TAG, CLOSING_TAG = "<think>", "</think>"
_MAX_LEADING_SPACE = 64
# After a space, a quote or a backtick, the tag is literal text.
_UNPAIRED_CLOSING_TAG = re.compile(f"(?<![ `'\"(]){CLOSING_TAG}")
_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ChatReader(Reader):
    STOP_REASONS = {
        "length": Stop.LENGTH,
        "model_length": Stop.LENGTH,
        "content_filter": Stop.REFUSAL,
        "refusal": Stop.REFUSAL,
    }

    def __init__(self, on_delta: OnDelta) -> None:
        super().__init__(on_delta)
        self._tag_parser = ThinkTagParser(self.builder)
        self._calls = CallAccumulator(self.builder)
        self._details: ReasoningDetailAccumulator | None = None
        self._content_chunks: list[str] = []
        self._reasoning_chunks: list[str] = []
        self._reasoning_field = ""  # the field that carried the reasoning; it is replayed in the same field
        self._annotations: list[Json] = []
        self._extra_fields: Json = {}

    def feed(self, event: Json) -> None:
        if usage_fields := event.get("usage"):
            self.record_usage(usage_fields)
        if event.get("error") or event.get("object") == "error":
            raise ErrorEvent(event)
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if delta := choice.get("delta"):
            self._read_delta(delta)
        reason = choice.get("finish_reason")
        if choice.get("error") or reason in _ERROR_FINISH_REASONS:
            raise ErrorEvent(choice.get("error") or f"The reply ended with {reason!r}.")
        if reason:
            self.stop_reason = reason

    def feed_response(self, response: Json) -> None:
        if not (choices := response.get("choices")):
            raise ErrorEvent(response)
        message = choices[0].get("message") or {}
        calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self.feed(response | {"choices": [choices[0] | {"delta": message | {"tool_calls": calls}}]})
        self.is_ended = True

    def finish(self) -> Json:
        self._tag_parser.flush()
        self._add_citations()
        content, reasoning = "".join(self._content_chunks), "".join(self._reasoning_chunks)
        message: Json = {"role": "assistant", "content": content if content.strip() else None, **self._extra_fields}
        details = self._details.finish() if self._details else None
        if details is not None:
            message["reasoning_details"] = details
        if self._reasoning_field == "content":
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
            message["content"] = [thinking, {"type": "text", "text": content}] if content.strip() else [thinking]
        elif self._reasoning_field == "reasoning_content" or (self._reasoning_field and not details):
            message[self._reasoning_field] = reasoning
        if files := [annotation for annotation in self._annotations if annotation.get("type") == "file"]:
            message["annotations"] = files  # so that the gateway does not parse a PDF again
        if calls := self._calls.finish():
            message["tool_calls"] = calls
        return message

    def get_parts(self) -> list[Part]:
        return split_at_unpaired_closing_tag(super().get_parts())

    def get_usage(self) -> Usage:
        prompt = self.get_count("prompt_tokens")
        return Usage(
            input_tokens=prompt,
            # Some providers omit reasoning from `completion_tokens` but include it in `total_tokens`.
            output_tokens=max(self.get_count("completion_tokens"), prompt and self.get_count("total_tokens") - prompt),
            cached_tokens=self.get_count("prompt_tokens_details", "cached_tokens")
            or self.get_count("prompt_cache_hit_tokens"),
            cache_write_tokens=self.get_count("prompt_tokens_details", "cache_write_tokens"),
            reasoning_tokens=self.get_count("completion_tokens_details", "reasoning_tokens"),
            cost=self.get_cost(),
        )

    def _read_delta(self, delta: Json) -> None:
        is_content_only = _CONTENT_FIELDS.issuperset(delta)
        if not is_content_only:
            self._read_reasoning(delta)
        if content := delta.get("content") or delta.get("refusal"):
            if isinstance(content, str):
                self._append_content(content)
            else:
                self._read_content_parts(content)
        if not is_content_only:
            self.stop_reason = delta.get("finish_reason") or self.stop_reason  # some servers put it in the delta
            self._annotations += delta.get("annotations") or ()
            if extra := delta.get("extra_content"):
                self._extra_fields["extra_content"] = extra
            for fragment in delta.get("tool_calls") or ():
                self._tag_parser.flush()
                self._calls.feed(fragment)

    def _read_reasoning(self, delta: Json) -> None:
        details_text = ""
        if (fragments := delta.get("reasoning_details")) is not None:
            self._details = self._details or ReasoningDetailAccumulator()
            details_text = "".join(map(self._details.feed, fragments))
            self.builder.progress += len(fragments)
        if delta.get("reasoning_content") == "":  # the field must be replayed even when empty
            self._reasoning_field = self._reasoning_field or "reasoning_content"
        for field_name in ("reasoning_content", "reasoning"):
            if (text := delta.get(field_name)) and isinstance(text, str):
                self._append_reasoning(text, field_name)  # `reasoning_details`, if present, duplicate this text
                return
        if details_text:
            self.builder.get_or_open(Reasoning.kind).append_text(details_text)

    def _read_content_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if thinking := part.get("thinking"):
                text = thinking if isinstance(thinking, str) else "".join(block.get("text", "") for block in thinking)
                self._append_reasoning(text, "content")
            elif text := part.get("text", ""):
                self._append_content(text)

    def _append_content(self, text: str) -> None:
        self._content_chunks.append(text)
        self._tag_parser.feed(text)

    def _append_reasoning(self, text: str, field: str) -> None:
        self._reasoning_field = field
        self._reasoning_chunks.append(text)
        self.builder.get_or_open(Reasoning.kind).append_text(text)

    def _add_citations(self) -> None:
        if text_builders := [
            part_builder for part_builder in self.builder.part_builders if part_builder.kind == Text.kind
        ]:
            text_builders[-1].add_citations(
                annotation.get("url_citation") or annotation for annotation in self._annotations
            )


@dataclass(slots=True)
class _PartialCall:
    part_builder: PartBuilder
    extra: Json = field(default_factory=dict)  # such as a thought signature


class CallAccumulator:
    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int, _PartialCall] = {}
        self._by_id: dict[tuple[int | None, str], _PartialCall] = {}  # ids repeat, so the index is part of the key

    def feed(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, id = fragment.get("index"), to_text(fragment.get("id"))
        name, arguments = function.get("name") or "", to_text(function.get("arguments"))
        call = self._find_call(index, id, name)
        if call is None or ((id or name) and _starts_new_call(call.part_builder, id, name, arguments)):
            call = _PartialCall(self._builder.open_part(Call.kind, name, id))
            self._calls.append(call)
        part_builder = call.part_builder
        if index is not None:
            self._by_index[index] = call
        if id:
            part_builder.id = part_builder.id or id
            self._by_id[index, id] = self._by_id[None, id] = call
        if name and not part_builder.name:
            part_builder.name = to_well_formed(name)
            part_builder.emit_delta()
        part_builder.append_text(arguments)
        if not _KNOWN_FIELDS.issuperset(fragment):
            call.extra |= {key: value for key, value in fragment.items() if value and key not in _KNOWN_FIELDS}

    def finish(self) -> list[Json]:
        native_calls = []
        for call in self._calls:
            part_builder = call.part_builder
            part_builder.close()
            if part_builder.name or part_builder.chunks:
                function = {"name": part_builder.name, "arguments": part_builder.text}
                native_calls.append({"id": part_builder.id, "type": "function", "function": function, **call.extra})
        return native_calls

    def _find_call(self, index: int | None, id: str, name: str) -> _PartialCall | None:
        if id and (index, id) in self._by_id:
            return self._by_id[index, id]
        last_call = self._calls[-1] if self._calls else None
        if index is not None and (self._by_index or id or name):  # else it continues a call that had no index
            return self._by_index.get(index)
        # Only its signature has arrived.
        if last_call and not (last_call.part_builder.id or last_call.part_builder.name):
            return last_call
        return None if id or name else last_call


def _starts_new_call(call: PartBuilder, id: str, name: str, arguments: str) -> bool:
    """Return whether a fragment at the index of `call` starts a new call: some servers reuse one index."""
    if id and call.id and id != call.id:
        return bool(name) or not arguments
    if not (name and call.name):
        return False
    if name != call.name:
        return True
    is_restart = arguments.startswith("{") and bool(call.chunks) and call.chunks[-1].endswith("}")
    return (
        is_restart
        and (previous_arguments := call.text) not in (arguments, "{}")
        and parse_object(previous_arguments) is not None
    )


class ThinkTagParser:
    """Shows content that opens with `<think>` as reasoning, up to the closing tag. Any later tag is plain text."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._buffer = ""  # a possible prefix of a tag
        self.feed = self._feed_prefix

    def flush(self) -> None:
        kind = Reasoning.kind if self.feed == self._feed_reasoning else Text.kind
        buffered_text, self._buffer = self._buffer, ""
        if buffered_text:
            self._builder.get_or_open(kind).append_text(buffered_text)
            self.feed = self._feed_text

    def _feed_prefix(self, text: str) -> None:
        self._buffer += text
        stripped_text = self._buffer.lstrip()
        if stripped_text.startswith(OPENING_TAG):
            self._buffer, self.feed = "", self._feed_reasoning
            self.feed(stripped_text.removeprefix(OPENING_TAG))
        elif not OPENING_TAG.startswith(stripped_text) or len(self._buffer) > _MAX_LEADING_SPACE:
            self.flush()

    def _feed_reasoning(self, text: str) -> None:
        reasoning, closing_tag, reply_text = (self._buffer + text).partition(CLOSING_TAG)
        tail = reasoning[reasoning.rfind("<") :]
        self._buffer = tail if not closing_tag and CLOSING_TAG.startswith(tail) else ""
        self._builder.get_or_open(Reasoning.kind).append_text(reasoning.removesuffix(self._buffer))
        if closing_tag:
            self.feed = self._feed_text
            self.feed(reply_text)

    def _feed_text(self, text: str) -> None:
        self._builder.get_or_open(Text.kind).append_text(text)


def split_at_unpaired_closing_tag(parts: list[Part]) -> list[Part]:
    """Split off reasoning that has only a closing tag, because the chat template supplied the opening tag."""
    if (
        not parts
        or not isinstance(first_part := parts[0], Text)
        or not (tag := _UNPAIRED_CLOSING_TAG.search(first_part.text))
    ):
        return parts
    reasoning, reply_text = first_part.text[: tag.start()], first_part.text[tag.end() :]
    if OPENING_TAG in reasoning or reasoning.count("```") % 2:
        return parts
    reasoning_parts: list[Part] = [Reasoning(reasoning)] if reasoning.strip() else []
    return [*reasoning_parts, *([Text(reply_text, first_part.citations)] if reply_text else []), *parts[1:]]


class ReasoningDetailAccumulator:
    """Joins streamed `reasoning_details` into the entries that were signed. Other kinds of entry stay whole."""

    def __init__(self) -> None:
        self._entries: list[tuple[Json, list[str]]] = []

    def feed(self, fragment: Json) -> str:
        """Accumulate `fragment`, and return its readable text."""
        field = _TEXT_FIELDS.get(fragment.get("type", ""))
        text = (fragment.get(field) or "") if field else ""
        if field and (continued_entry := self._find_continued_entry(fragment, text)):
            entry, chunks = continued_entry
            chunks.append(text)
            for key, value in fragment.items():
                if entry.get(key) in (None, ""):
                    entry[key] = value
        else:
            self._entries.append((dict(fragment), [text]))
        return text

    def finish(self) -> list[Json]:
        return [
            entry | {_TEXT_FIELDS[entry["type"]]: text} if (text := "".join(chunks)) else entry
            for entry, chunks in self._entries
        ]

    def _find_continued_entry(self, fragment: Json, text: str) -> tuple[Json, list[str]] | None:
        if not self._entries:
            return None
        entry = self._entries[-1][0]
        if entry.get("type") != fragment["type"] or (text and entry.get("signature")):
            return None
        for key in ("index", "id", "signature"):
            old_value, new_value = entry.get(key), fragment.get(key)
            if old_value != new_value and old_value not in (None, "") and new_value not in (None, ""):
                return None
        return self._entries[-1]
