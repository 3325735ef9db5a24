"""Offsets at which a streaming reply's source can be shortened without changing how its end is rendered.

These are only candidates. `IncrementalRenderer` renders each one and accepts it if the HTML is equivalent.
"""

import re
from collections.abc import Iterator

from chat.web.rendering.preprocessor import GAP

# A line's first letter determines the kind of block that it opens, but a fence is ambiguous until code follows it.
BLOCK_START = re.compile(r"(?:(?<=\n\n)|(?<=```\n)|(?<=\n)(?=[#`]))(?=[`~].*\n\s*[^\s`~]|(?![\s`~]).*?[^\W\d_])")
LINK_DEFINITIONS = re.compile(r"(?:\A|\n\n)((?:\[[^\]^\n]+\]: *<?(?i:https?://|mailto:|tel:)\S*(?: +\".*\")? *\n)+)")
LINE_MARKERS = re.compile(rf"^(?:\d+[.)] |[^\w\n{GAP}])*+(?=[\w{GAP}])", re.M)
NUMBER = re.compile(r"\d+")
SPACED_WORD = re.compile(rf"(?<=[^\W_] )(?=[^\W_]|{GAP})|(?<=[，。、])(?=[^\W_]|{GAP})")
TAIL_CHARACTERS = 80
TEXT_BLOCKS = ("<p>", "<li>", "<td", "<th", "<h", "<pre")
UNAMBIGUOUS_MARKUP = re.compile(
    r"""<code>[^<]*</code> | <math.*?</math> | <[^>]*>
    | \[[\w ,]*\](?=[^(\[:])  # a citation
    | (?<=[^\W_])_(?=[^\W_]) | [ ][*_~][ ]  # snake_case, a * b
    | \$(?=\d[^$\\]*[ ]\$\d)  # a price that another follows
    """,
    re.X,
)
OPENING_DELIMITER = re.compile(r"[*_~`$\[|\\]|&lt;")


def find_block_starts(source: str, offset: int) -> list[int]:
    """Return the offsets of the last three lines from `offset` on that may open a top-level block, last first."""
    return [match.start() for match in BLOCK_START.finditer(source, offset)][:-4:-1]


def find_ambiguous_offset(source: str) -> int:
    """Return the offset of the last two lines, since further text may reveal that they open a block."""
    return source.rfind("\n", 0, max(0, source.rfind("\n")))


def extract_link_definitions(source: str) -> str:
    return "".join(f"{lines}\n" for lines in LINK_DEFINITIONS.findall(source)) if "]:" in source else ""


def iterate_elisions(source: str) -> Iterator[str]:
    """Yield `source` with GAP replacing its middle lines (items, rows, code), or the middle of its last line."""
    for start, end in (*_find_repeated_line_ranges(source), *_find_last_line_range(source)):
        if end - start > len(source) // 4 and GAP not in source[end + 1 :]:
            yield source[:start] + GAP + source[end:].removeprefix(GAP)


def has_open_delimiter(html: str, start: int, end: int) -> bool:
    """Whether `html[start:end]` contains a delimiter, such as a lone `*`, that later text could close."""
    block_offset = max(html.rfind(tag) for tag in TEXT_BLOCKS)
    if html.startswith("<pre", block_offset):
        return False
    return bool(OPENING_DELIMITER.search(UNAMBIGUOUS_MARKUP.sub("", html[max(start, block_offset) : end])))


def _find_repeated_line_ranges(source: str) -> Iterator[tuple[int, int]]:
    """Yield ranges from an early line's text to the text of the second-last line with the same markers."""
    offsets_by_markers: dict[str, list[int]] = {}
    for line in LINE_MARKERS.finditer(source):
        offsets_by_markers.setdefault(NUMBER.sub("0", line[0]), []).append(line.end())
    for offsets in sorted(offsets_by_markers.values(), key=lambda offsets: offsets[0] - offsets[-1])[:2]:
        for start in offsets[:-2][:2]:  # the first may be a table's header
            yield start, offsets[-2]


def _find_last_line_range(source: str) -> Iterator[tuple[int, int]]:
    line_offset = source.rfind("\n") + 1
    first_word = SPACED_WORD.search(source, line_offset)
    last_word = SPACED_WORD.search(source, max(line_offset, len(source) - TAIL_CHARACTERS))
    if first_word and last_word:
        yield first_word.start(), last_word.start()
