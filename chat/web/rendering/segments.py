"""Long text as segments that are rendered one at a time, which bounds the time and memory of each rendering."""

import re
from collections.abc import Iterator

SEGMENT_CHARACTERS = 200_000
FENCE = re.compile(r"^(`{3,80}+|~{3,80}+)([^`\n]{0,200})$", re.M)


def split_text(text: str) -> Iterator[str]:
    """Yield at least one segment. Each ends at a paragraph, a line or a word if its second half has one."""
    start = 0
    while len(text) - start > SEGMENT_CHARACTERS:
        stop = start + SEGMENT_CHARACTERS
        indexes = (text.rfind(separator, stop - SEGMENT_CHARACTERS // 2, stop) for separator in ("\n\n", "\n", " "))
        stop = next((index + 1 for index in indexes if index >= 0), stop)
        yield text[start:stop]
        start = stop
    yield text[start:]


def split_markdown(text: str) -> Iterator[str]:
    """Like `split_text`, but a code block that a segment leaves open is reopened in the next."""
    segment = ""
    for chunk in split_text(text):
        fence, info = find_open_fence(segment)
        segment = f"{fence}{info}\n{chunk}" if fence else chunk
        yield segment


def find_open_fence(text: str) -> tuple[str, str]:
    """Return the fence and info string of the code block that `text` leaves open, or two empty strings."""
    open_fence = open_info = ""
    for fence, info in FENCE.findall(text) if "```" in text or "~~~" in text else ():
        if not open_fence:
            open_fence, open_info = fence, info
        elif fence.startswith(open_fence) and not info.strip():
            open_fence = open_info = ""
    return open_fence, open_info
