"""Parses a search query into index terms, and builds snippets of the text that matches it."""

import re
from itertools import islice
from typing import NamedTuple

from chat.core.ngrams import UNSPACED_LETTERS, UNSPACED_RUN, split_ngrams

MAX_WORDS = 12
MAX_TERMS = 200
SNIPPET_CHARACTERS = 160
LEADING_CONTEXT_CHARACTERS = 30

_LETTER = rf"[^\W_{UNSPACED_LETTERS}]"
# Older Unicode tables, such as SQLite's, classify the excluded letters as combining marks.
_WORD = re.compile(rf"{UNSPACED_RUN.pattern}|[^\W_\u19b0-\u19c9\u1cf2\u1cf3{UNSPACED_LETTERS}]+")
# Markdown is stripped with patterns, because a parser would misread an excerpt that starts mid-element.
_LINK = re.compile(r"!?\[([^\]\n]*)\]\([^)\s]*\)?")
_MARKDOWN_SYNTAX = re.compile(
    r"""^[ |:-]*---[ |:-]*$                                     # a thematic break or a table's delimiter row
      | ^[ ]*(?:\#{1,6}[ ]|>[ ]?|[-*+][ ](?:\[[ xX]\][ ])?)     # a heading, quote or list marker
      | (?<![\w)*])\*{1,3}(?=[^\s*])|(?<=[^\s*])\*{1,3}(?![\w(*])  # emphasis, but not multiplication
      | ~~|`+""",
    re.MULTILINE | re.VERBOSE,
)
_CELL_BORDERS = re.compile(r"(?<!\S)\|(?:\s+\|)*(?!\S)")


class SnippetSegment(NamedTuple):
    """Plain text, which the caller must escape."""

    text: str
    matched: bool


def parse_query(query: str) -> list[str]:
    """Return the index terms that `query` requires: its words, with each unspaced run as its whole trigrams."""
    terms = []
    for word in _split_words(query):
        terms += (split_ngrams(word)[:-2] or [word]) if UNSPACED_RUN.match(word) else [word]
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def is_prefix_term(term: str) -> bool:
    return len(term) > 1 or bool(UNSPACED_RUN.match(term))


def _split_words(query: str) -> list[str]:
    """Return runs of letters and digits only, so that `query` cannot inject FTS or regular expression syntax."""
    return [word[0][:100].replace("ё", "е").replace("Ё", "Е") for word in islice(_WORD.finditer(query), MAX_WORDS)]


def build_snippet(text: str, query: str) -> list[SnippetSegment]:
    """Return a one-line excerpt of `text` around the first match of `query`."""
    pattern = _compile_query_pattern(query)
    first_match = pattern.search(text)
    start = max(0, first_match.start() - LEADING_CONTEXT_CHARACTERS) if first_match else 0
    if first_match and start:
        start = text.find(" ", start, first_match.start()) + 1 or first_match.start()
    end = start + SNIPPET_CHARACTERS
    excerpt = _strip_markdown(text[start:end])
    if first_match and not pattern.search(excerpt):  # the match is in a link's URL
        excerpt = text[start:end]
    line = ("…" if start else "") + " ".join(excerpt.split()) + ("…" if end < len(text) else "")
    return [SnippetSegment(segment, bool(index % 2)) for index, segment in enumerate(pattern.split(line)) if segment]


def _strip_markdown(excerpt: str) -> str:
    return _CELL_BORDERS.sub("·", _MARKDOWN_SYNTAX.sub("", _LINK.sub(r"\1", excerpt))).strip("· \n")


def _compile_query_pattern(query: str) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(_build_word_pattern, _split_words(query))) or '(?!)'})", re.IGNORECASE)


def _build_word_pattern(word: str) -> str:
    """A word matches any that starts with it, a single letter only itself, and an unspaced run anywhere."""
    if UNSPACED_RUN.match(word):
        return word
    ending = f"{_LETTER}*" if is_prefix_term(word) else f"(?!{_LETTER})"
    return f"(?<!{_LETTER}){re.sub('[еЕ]', '[её]', word)}{ending}"
