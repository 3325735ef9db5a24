"""A reply in progress as patches. This is the server's hot path: no template and no query."""

from html import escape
from typing import Any, Protocol

from chat.llm.parts import Reasoning, Text
from chat.llm.reply import Delta
from chat.web.rendering.incremental import IncrementalRenderer
from chat.web.rendering.patches import Patch


class BlockRenderer(Protocol):
    open_character_count: int

    def feed(self, text: str) -> list[Patch]: ...


class VerbatimRenderer:
    open_character_count = 0

    def feed(self, text: str) -> list[Patch]:
        return [[0, escape(text, quote=False)]] if text else []


class DraftRenderer:
    def __init__(self, continued_text: str = "") -> None:
        """`continued_text` is the end of the reply that this one continues, which the draft shows in its place."""
        self._continued_text = continued_text
        self._renderers: list[BlockRenderer] = []  # one for each block
        self._block_indexes: dict[int, int] = {}  # by part index
        self._last_kind = ""

    @property
    def open_character_count(self) -> int:
        """The most source that `render_deltas` renders besides its deltas."""
        return len(self._continued_text) + sum(renderer.open_character_count for renderer in self._renderers[-1:])

    def render_deltas(self, deltas: list[Delta]) -> list[list[Any]]:
        """Return `[block_index, patches]` for each delta, followed by its kind and name if it opens the block."""
        edits: list[list[Any]] = []
        for part_index, kind, text, name in deltas:
            opens_block = part_index not in self._block_indexes and self._assign_block(part_index, kind)
            block_index = self._block_indexes[part_index]
            if self._continued_text and kind != Reasoning.kind:
                text = self._continued_text + text if kind == Text.kind else text
                self._continued_text = ""
            patches = self._renderers[block_index].feed(text)
            if opens_block:
                edits.append([block_index, patches, kind, name])
            elif patches:
                edits.append([block_index, patches])
        return edits

    def _assign_block(self, part_index: int, kind: str) -> bool:
        """Return whether the part opens a block. Consecutive text parts share one, as they do in a stored reply."""
        opens_block = not kind == self._last_kind == Text.kind
        if opens_block:
            self._renderers.append(IncrementalRenderer() if kind in (Text.kind, Reasoning.kind) else VerbatimRenderer())
        self._block_indexes[part_index] = len(self._renderers) - 1
        self._last_kind = kind
        return opens_block
