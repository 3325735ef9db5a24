"""Reduces a web page to the text that a reader would see, with headings, lists and links marked as in Markdown."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from chat.core.limits import limits

CHUNK_CHARACTERS = 2**18
HIDDEN_TAGS = {"script", "style", "template", "svg", "noscript", "nav", "select", "iframe"}
PARAGRAPH_TAGS = {"p", "title", "pre", "table", "ul", "ol", "dl", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"}
LINE_TAGS = {"br", "hr", "div", "li", "tr", "dt", "dd", "section", "article", "header", "footer", "main", "figcaption"}
MARKDOWN_PREFIXES = {"li": "- ", "td": " | ", "th": " | "} | {f"h{level}": "#" * level + " " for level in range(1, 7)}


def extract_text(html: str, base_url: str) -> str:
    """Stop parsing once the text exceeds `limits.result_characters`. Links are resolved against `base_url`."""
    extractor = _TextExtractor(base_url)
    # The parser raises on an unknown "<![", and buffers trailing text that could be an incomplete entity.
    html = html.replace("<![", "<!") + "\n"
    for start in range(0, len(html), CHUNK_CHARACTERS):
        extractor.feed(html[start : start + CHUNK_CHARACTERS])
        if sum(len(chunk.strip()) for chunk in extractor.chunks) > limits.result_characters:
            break
    lines = (line.rstrip() for line in "".join(extractor.chunks).splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _TextExtractor(HTMLParser):
    def __init__(self, base_url: str) -> None:
        super().__init__()
        self.base_url = base_url
        self.chunks = ["\n"]
        self.hidden_depth = 0
        self.is_preformatted = False
        self.link_url = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in HIDDEN_TAGS:
            self.hidden_depth += 1
        if self.hidden_depth:
            return
        self._add_line_break(tag)
        if tag in MARKDOWN_PREFIXES:
            self.handle_data(MARKDOWN_PREFIXES[tag])
        elif tag == "pre":
            self.is_preformatted = True
        elif tag == "a" and not self.link_url:
            self._open_link(dict(attrs).get("href") or "#")

    def handle_endtag(self, tag: str) -> None:
        if self.hidden_depth:
            self.hidden_depth -= tag in HIDDEN_TAGS
            return
        if tag == "a" and self.link_url:
            self.chunks.append(f"]({self.link_url})")
            self.link_url = ""
        elif tag == "pre":
            self.is_preformatted = False
        self._add_line_break(tag)

    def handle_data(self, data: str) -> None:
        if not self.is_preformatted:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.chunks[-1].endswith(("\n", " ")) else data
        if data and not self.hidden_depth:
            self.chunks.append(data)

    def _add_line_break(self, tag: str) -> None:
        if tag in PARAGRAPH_TAGS:
            self.chunks.append("\n\n")
        elif tag in LINE_TAGS and not self.chunks[-1].endswith("\n"):
            self.chunks.append("\n")

    def _open_link(self, href: str) -> None:
        with suppress(ValueError):
            if not href.startswith("#") and (target := urljoin(self.base_url, href)).startswith("http"):
                self.link_url = target
                self.chunks.append("[")
