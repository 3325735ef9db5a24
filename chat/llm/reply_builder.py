"""Accumulates a streamed reply, and defines the base class of the wire formats' readers."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any, ClassVar

from chat.core.strict_json import parse_object
from chat.core.unicode import to_well_formed
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call, Citation, Json, Native, Part, Reasoning, ServerCall, Text
from chat.llm.reply import Delta, OnDelta, Reply, Stop, Usage

_find_surrogate = re.compile("[\ud800-\udfff]").search
_MAX_AMOUNT = 10**14  # larger values are not real prices and would overflow the column
_COST_FIELDS = {"cost": 1, "cost_rub": 1, "credits_consumed": 1, "cost_in_usd_ticks": 10**10}


class PartBuilder:
    """Accumulates one part. It gets its index with its first delta, so an empty part is omitted from the reply."""

    __slots__ = ("_builder", "_high_surrogate", "_index", "chunks", "citations", "id", "kind", "name")

    def __init__(self, builder: ReplyBuilder, kind: str, name: str = "", id: str = "") -> None:
        self.kind = kind
        self.name = to_well_formed(name)
        self.id = id
        self.chunks: list[str] = []
        self.citations: dict[str, Citation] = {}
        self._builder = builder
        self._index = -1
        self._high_surrogate = ""  # buffered until the low surrogate arrives

    @property
    def text(self) -> str:
        return "".join(self.chunks)

    def append_text(self, text: str) -> None:
        if self._high_surrogate or (not text.isascii() and _find_surrogate(text)):
            text = self._high_surrogate + text
            self._high_surrogate = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            text = to_well_formed(text.removesuffix(self._high_surrogate))
        if text:
            self.chunks.append(text)
            self.emit_delta(text)

    def emit_delta(self, text: str = "") -> None:
        builder = self._builder
        if self._index < 0:
            self._index = len(builder.part_builders)
            builder.part_builders.append(self)
        builder.progress += len(text) or 1
        builder.on_delta(Delta(self._index, self.kind, text, self.name))

    def apply_snapshot(self, snapshot: str) -> None:
        """Replace the streamed text with the provider's `snapshot`, unless `snapshot` is empty."""
        if not snapshot:
            return
        self._high_surrogate = ""
        snapshot, streamed_text = to_well_formed(snapshot), self.text
        if snapshot.startswith(streamed_text):
            self.append_text(snapshot[len(streamed_text) :])
        else:
            self.chunks = [snapshot]

    def close(self) -> None:
        if self._high_surrogate:
            self._high_surrogate = ""
            self.append_text("\ufffd")
        if self.kind == Call.kind and len(self.chunks) > 1:
            self.chunks = [_join_argument_chunks(self.chunks)]

    def add_citations(self, sources: Iterable[Json]) -> None:
        for source in sources:
            if (url := source.get("url") or "").lower().startswith(("http://", "https://")):
                self.citations.setdefault(url, Citation(to_well_formed(url), to_well_formed(source.get("title") or "")))

    def build_part(self) -> Part:
        match self.kind:
            case Text.kind:
                return Text(self.text, tuple(self.citations.values()))
            case Reasoning.kind:
                return Reasoning(self.text)
            case Call.kind:
                return Call(to_well_formed(self.id), self.name, self.text)
        return ServerCall(self.name, self.text)


def _join_argument_chunks(chunks: list[str]) -> str:
    """Join `chunks`, removing any that the server repeated.

    Valid chunks can look like repeats ("100" then "00"), so plain concatenation is tried first.
    """
    joined_text = "".join(chunks)
    if parse_object(joined_text) is not None:
        return joined_text
    is_cumulative = all(later.startswith(earlier) for earlier, later in pairwise(chunks))
    if is_cumulative or joined_text == chunks[-1] * 2:
        return chunks[-1]
    if chunks[0] == "{}" and parse_object(joined_text[2:]) is not None:  # a placeholder came first
        return joined_text[2:]
    return joined_text


class ReplyBuilder:
    def __init__(self, on_delta: OnDelta) -> None:
        self.on_delta = on_delta
        self.part_builders: list[PartBuilder] = []  # in order of appearance
        self.progress = 0  # approximate count of characters received, excluding heartbeats
        self._opened_builders: list[PartBuilder] = []

    def open_part(self, kind: str, name: str = "", id: str = "") -> PartBuilder:
        self._opened_builders.append(part_builder := PartBuilder(self, kind, name, id))
        if name:
            part_builder.emit_delta()
        return part_builder

    def get_or_open(self, kind: str) -> PartBuilder:
        """Return the last opened builder if it has this `kind`, or else open a new one."""
        return (
            self._opened_builders[-1]
            if self._opened_builders and self._opened_builders[-1].kind == kind
            else self.open_part(kind)
        )

    def get_parts(self) -> list[Part]:
        for part_builder in self._opened_builders:
            part_builder.close()
        return [part_builder.build_part() for part_builder in self.part_builders]


class Reader(ABC):
    """Turns one response's events into deltas and then a Reply."""

    STOP_REASONS: ClassVar[dict[str, Stop]]  # any other reason maps to Stop.END

    def __init__(self, on_delta: OnDelta) -> None:
        self.builder = ReplyBuilder(on_delta)
        self.stop_reason = ""
        self.is_ended = False  # the end marker has arrived
        self.usage_fields: Json = {}

    @abstractmethod
    def feed(self, event: Json) -> None:
        """Process one streamed event. Raise ErrorEvent if it reports an error."""

    @abstractmethod
    def feed_response(self, response: Json) -> None:
        """Process the JSON body of a non-streaming response."""

    @abstractmethod
    def finish(self) -> Any:
        """Flush buffered text, and return the reply in the provider's native format."""

    @abstractmethod
    def get_usage(self) -> Usage: ...

    @property
    def is_complete(self) -> bool:
        """Servers omit either the stop reason or the end marker, so one of them is enough."""
        return self.is_ended or bool(self.stop_reason)

    def get_parts(self) -> list[Part]:
        return self.builder.get_parts()

    def build_reply(self, origin: str) -> Reply:
        output = self.finish()
        parts, stop = self.get_parts(), self.STOP_REASONS.get(self.stop_reason, Stop.END)
        if stop is Stop.REFUSAL and parts and isinstance(parts[-1], Call) and parse_object(parts[-1].arguments) is None:
            parts.pop()  # an error result for it would prompt the model to repeat the refused call
        # An empty reply with a stop reason and output tokens is intentional, so a retry would be empty too.
        if stop is Stop.END and not parts and not (self.stop_reason and self.get_usage().output_tokens):
            raise ProviderError(ProviderErrorKind.BROKEN_STREAM, "The reply was empty.")
        native = Native(origin, json.dumps(output, separators=(",", ":")))
        return Reply(tuple(parts), native, stop, to_well_formed(self.stop_reason), self.get_usage())

    def record_usage(self, usage_fields: Json | None) -> None:
        """Providers send cumulative, partial or revised usage, so the latest value of each field is used."""
        self.usage_fields.update({name: value for name, value in (usage_fields or {}).items() if value is not None})

    def get_count(self, *path: str) -> int:
        value: Any = self.usage_fields
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0

    def get_cost(self) -> Decimal | None:
        for name, divisor in _COST_FIELDS.items():
            if (amount := parse_amount(self.usage_fields.get(name))) is not None:
                return amount / divisor
        return None


class ErrorEvent(Exception):
    """A failure reported inside a successful response."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


def parse_amount(value: Any) -> Decimal | None:
    """Return `value` as a non-negative Decimal, or None. Gateways use -1 for a variable price."""
    try:
        amount = Decimal(str(value))
        return amount if amount.is_finite() and 0 <= amount < _MAX_AMOUNT else None
    except InvalidOperation:
        return None
