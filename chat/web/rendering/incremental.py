"""Renders a streaming reply, at a cost per chunk that does not grow with the reply's length.

Only a window of the source is rendered again. Finished blocks leave it, and the middle of a long open block is elided:
GAP replaces it. Patches are relative to the end, so those computed for the window also apply to the whole reply. A
change that extends back to GAP (a code block closes, a list becomes loose) is computed on the complete block.
"""

import re
from html import escape

from chat.web.rendering import render_window
from chat.web.rendering.markdown import to_html
from chat.web.rendering.patches import Patch, compute_patches
from chat.web.rendering.preprocessor import GAP, sanitize_text
from chat.web.rendering.segments import SEGMENT_CHARACTERS

MARKUP = re.compile(r'[\0-\x1f"#$&(-+/<=>@\[-`{-~\ud800-\udfff\ufdd0-\ufdd7\ufeff]|www\.')
LETTER = re.compile(r"[^\W\d_]")
END_TAGS = re.compile(r"(?:>\w+/<)*")  # matched against the reversed HTML
WINDOW_CHARACTERS = 400
MAX_WINDOW_CHARACTERS = 20_000  # a window that cannot be abridged is rendered whole for each chunk
MAX_HIGHLIGHT_CHARACTERS = 2000  # a longer block would stall the event loop, so it is highlighted once stored


class IncrementalRenderer:
    def __init__(self) -> None:
        self._source_chunks: list[str] = []  # the source of the window, without elision
        self._definitions = ""
        self._window = ""
        self._html = ""  # of the window
        self._search_offset = 0  # no block starts in the window before this offset
        self._elision_threshold = WINDOW_CHARACTERS
        self._plain_buffer: PlainTextBuffer | None = None
        self._character_count = 0
        self._is_unformatted = False
        self.open_character_count = 0  # the most source that the next `feed` renders besides its own text

    def feed(self, text: str) -> list[Patch]:
        """Return the patches that append `text` to the rendered reply.

        Past one segment, or once the window exceeds its limit, the rest is plain text until the reply is stored.
        """
        if self._is_unformatted:
            return [[1, escape(sanitize_text(text), quote=False)]] if text else []
        budget = SEGMENT_CHARACTERS - self._character_count if self._is_window_small else 0
        patches = self._format_chunk(text[:budget]) if budget else []
        if remainder := text[budget:]:
            self._is_unformatted, self.open_character_count = True, 0
            patches.append([0, f'<p class="unformatted">{escape(sanitize_text(remainder), quote=False)}</p>'])
        return patches

    @property
    def _is_window_small(self) -> bool:
        return len(self._definitions) + len(self._window) <= MAX_WINDOW_CHARACTERS

    def _format_chunk(self, text: str) -> list[Patch]:
        self._character_count += len(text)
        self.open_character_count += len(text)
        if self._plain_buffer and (patches := self._plain_buffer.append_text(text)) is not None:
            return patches
        self._flush_plain_buffer()
        patches = self._append_to_window(sanitize_text(text))
        self._drop_finished_blocks()
        if len(self._window) > self._elision_threshold:
            self._elide_window()
        self._plain_buffer = PlainTextBuffer.from_source_end(self._window, self._html)
        return patches

    def _render_source(self, source: str) -> str:
        return to_html(self._definitions + source, MAX_HIGHLIGHT_CHARACTERS)

    def _flush_plain_buffer(self) -> None:
        if self._plain_buffer and self._plain_buffer.chunks:
            text = "".join(self._plain_buffer.chunks)
            self._source_chunks.append(text)
            self._window += text
            self._html = self._plain_buffer.append_to_html(self._html)

    def _append_to_window(self, text: str) -> list[Patch]:
        html = self._render_source(self._window + text)
        patches, unchanged_length = compute_patches(self._html, html)
        if unchanged_length <= self._html.rfind(GAP):
            self._window, self._search_offset, self._elision_threshold = (
                "".join(self._source_chunks),
                0,
                WINDOW_CHARACTERS,
            )
            html = self._render_source(self._window + text)
            patches, _ = compute_patches(self._render_source(self._window), html)
        self._source_chunks.append(text)
        self._window += text
        self._html = html
        return patches

    def _drop_finished_blocks(self) -> None:
        block_offsets = render_window.find_block_starts(
            self._window, max(self._search_offset, self._window.rfind(GAP) + 1)
        )
        self._search_offset = (
            block_offsets[0] + 1
            if block_offsets
            else max(self._search_offset, render_window.find_ambiguous_offset(self._window))
        )
        for start in block_offsets:
            remaining_source = self._window[start:]
            html = self._render_source(remaining_source)
            if html and self._html.endswith(html) and self._render_source(self._window[:start]) + html == self._html:
                finished_source = "".join(self._source_chunks).removesuffix(remaining_source)
                self._definitions += render_window.extract_link_definitions(finished_source)
                self._source_chunks, self._window, self._html = [remaining_source], remaining_source, html
                self._search_offset, self._elision_threshold = 0, WINDOW_CHARACTERS
                self.open_character_count = len(self._definitions) + len(remaining_source)
                return

    def _elide_window(self) -> None:
        for elided_source in render_window.iterate_elisions(self._window):
            html = self._render_source(elided_source)
            html_before, gap, html_after = html.rpartition(GAP)
            is_equivalent = gap and self._html.startswith(html_before) and self._html.endswith(html_after)
            if is_equivalent and not render_window.has_open_delimiter(
                self._html, len(html_before), len(self._html) - len(html_after)
            ):
                self._window, self._html, self._search_offset = elided_source, html, 0
                break
        self._elision_threshold = max(WINDOW_CHARACTERS, len(self._window) * 3 // 2)


class PlainTextBuffer:
    """Text without markup that is appended to a line that ends in a plain word. It bypasses the Markdown parser."""

    def __init__(self, end_tags: str, word: str, spaces: str) -> None:
        self.chunks: list[str] = []
        self._end_tags = end_tags
        self._depth = end_tags.count("<")
        self._is_in_code = "</pre>" in end_tags
        self._tail = word + spaces
        # Markdown strips a line's trailing spaces, so they are buffered until another word follows.
        self._buffered_spaces = self._initial_spaces = "" if self._is_in_code else spaces

    @classmethod
    def from_source_end(cls, source: str, html: str) -> PlainTextBuffer | None:
        line = source[source.rfind("\n") + 1 :]
        text = line.rstrip(" ")
        word, spaces = text.rpartition(" ")[2], line[len(text) :]
        if MARKUP.search(word) or not LETTER.search(line) or "]:" in source or line.lstrip(" >").startswith(("`", "~")):
            return None
        body = html[: len(html) - END_TAGS.match(html[::-1]).end()]  # type: ignore[union-attr]
        end_tags = html[len(body) :]
        if "</table>" in end_tags or not body.endswith(word + spaces if "</pre>" in end_tags else word):
            return None
        return cls(end_tags, word, spaces)

    def append_text(self, text: str) -> list[Patch] | None:
        """Return the patches that append `text`, or None if it may contain markup."""
        tail = self._tail + text
        if MARKUP.search(tail):
            return None
        self._tail = tail[-4:]
        self.chunks.append(text)
        pending_text = self._buffered_spaces + text
        visible_text = pending_text if self._is_in_code else pending_text.rstrip(" ")
        self._buffered_spaces = pending_text[len(visible_text) :]
        return [[self._depth, visible_text]] if visible_text else []

    def append_to_html(self, html: str) -> str:
        visible_text = (self._initial_spaces + "".join(self.chunks)).removesuffix(self._buffered_spaces)
        return html.removesuffix(self._end_tags) + visible_text + self._end_tags
