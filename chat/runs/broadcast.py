"""Buffers the deltas of a streaming reply, and publishes them to watchers in batches."""

import asyncio
import time
from collections.abc import Callable

from chat.core.events import Event
from chat.llm.parts import Call, Part, Reasoning, ServerCall, Text
from chat.llm.reply import Delta


class LiveReply:
    def __init__(
        self, model_call_id: int, send: Callable[[Event], None], frame_seconds: Callable[[], float], parent_id: int = 0
    ) -> None:
        self.id = model_call_id
        self._parent_id = parent_id
        self.started_at = time.monotonic()
        self.first_text_at: float | None = None
        self.sequence = 0
        self._send = send
        self._frame_seconds = frame_seconds
        self._parts: list[tuple[Delta, list[str]]] = []  # each part's first delta and all of its chunks
        self._sent_counts: dict[int, int] = {}  # by index of a part with unsent chunks: the number already sent
        self._timer: asyncio.Handle | None = None

    def add_delta(self, delta: Delta) -> None:
        is_new = delta.part == len(self._parts)
        if is_new:
            self._parts.append((delta, []))
            self.first_text_at = self.first_text_at or time.monotonic()
        chunks = self._parts[delta.part][1]
        self._sent_counts.setdefault(delta.part, len(chunks))
        chunks.append(delta.text)
        if is_new:
            # Send a part's first text without delay, with the other deltas of the same network packet.
            self._cancel_timer()
            self._timer = asyncio.get_running_loop().call_soon(self.flush_deltas)
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._frame_seconds(), self.flush_deltas)

    def flush_deltas(self) -> None:
        self._cancel_timer()
        if self._sent_counts:
            kind = "delta" if self.sequence else "draft"
            self.sequence += 1
            self._send(self._build_event(kind, self._sent_counts))
            self._sent_counts = {}

    def build_snapshot(self) -> Event:
        self.flush_deltas()
        for _, chunks in self._parts:  # so that repeated snapshots do not each join every chunk
            chunks[:] = ["".join(chunks)]
        return self._build_event("draft", dict.fromkeys(range(len(self._parts)), 0))

    def build_parts(self) -> list[Part]:
        return [_build_part(first_delta, "".join(chunks)) for first_delta, chunks in self._parts]

    def _build_event(self, kind: str, start_indexes: dict[int, int]) -> Event:
        deltas = []
        for index, start_index in start_indexes.items():
            first_delta, chunks = self._parts[index]
            deltas.append((index, first_delta.kind, "".join(chunks[start_index:]), first_delta.name))
        return {"type": kind, "id": self.id, "parent_id": self._parent_id, "sequence": self.sequence, "deltas": deltas}

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def _build_part(first_delta: Delta, text: str) -> Part:
    match first_delta.kind:
        case Text.kind:
            return Text(text)
        case Reasoning.kind:
            return Reasoning(text)
        case Call.kind:
            return Call("", first_delta.name, text)
    return ServerCall(first_delta.name, text)
