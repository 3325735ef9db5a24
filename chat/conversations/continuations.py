"""A truncated reply and its continuation are stored as two messages, but displayed as one text.

For display, the trailing text of the first moves to the start of the second's text.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from chat.llm.parts import Part, Reasoning, Text, join_text_parts
from chat.models import Message

TRUNCATED_ENDINGS = (Message.Ending.LENGTH, Message.Ending.STOPPED)
SEARCH_OVERLAP_CHARACTERS = 100


def is_truncated(message: Message) -> bool:
    return message.role == Message.Role.ASSISTANT and message.ending in TRUNCATED_ENDINGS


def is_continued(message: Message, next_message: Message | None) -> bool:
    if not (next_message and next_message.role == Message.Role.ASSISTANT and is_truncated(message)):
        return False
    return bool(split_trailing_text(message.typed_parts)[1]) and _starts_with_text(next_message.typed_parts)


def split_trailing_text(parts: Sequence[Part]) -> tuple[Sequence[Part], Sequence[Part]]:
    """Split `parts` before the run of text parts that it ends with."""
    index = len(parts)
    while index and isinstance(parts[index - 1], Text):
        index -= 1
    return parts[:index], parts[index:]


def join_replies(messages: Iterable[Message]) -> Iterator[tuple[Message, Sequence[Part]]]:
    """Yield each message of a branch with the parts to show for it."""
    carried_parts: list[Part] = []
    for message, next_message in pairwise(chain(messages, [None])):
        assert message
        parts = _insert_text(message.typed_parts, carried_parts)
        carried_parts = []
        if is_continued(message, next_message):
            parts, trailing_parts = split_trailing_text(parts)
            carried_parts = [*trailing_parts]
        yield message, parts


def load_joined_parts(message: Message, *, is_continued: bool = False) -> Sequence[Part]:
    """Return what `join_replies` gives for `message`, reading the replies that it continues from the database."""
    parts: Sequence[Part] = message.typed_parts
    if is_continued and _is_only_text(parts):
        return split_trailing_text(parts)[0]
    parts = _insert_text(parts, _load_carried_parts(message))
    return split_trailing_text(parts)[0] if is_continued else parts


def get_search_text(parent_text: str, text: str) -> str:
    """The indexed text of a continuation starts with its parent's last words, so that a split word is found."""
    overlap = parent_text[-SEARCH_OVERLAP_CHARACTERS:]
    return (overlap.split(" ", 1)[-1] if overlap != parent_text else overlap) + text


def join_text(replies: Iterable[Message]) -> str:
    """Return the Markdown text of `replies`, with continuations joined."""
    return "\n\n".join(text for _, parts in join_replies(replies) if (text := join_text_parts(parts).strip()))


def _load_carried_parts(message: Message) -> list[Part]:
    truncated_replies = Message.objects.filter(ending__in=TRUNCATED_ENDINGS).defer("native", "text")
    reversed_parts: list[Part] = []
    while (parent := truncated_replies.filter(pk=message.parent_id or 0).first()) and is_continued(parent, message):
        reversed_parts += reversed(split_trailing_text(parent.typed_parts)[1])
        if not _is_only_text(parent.typed_parts):
            break
        message = parent
    return reversed_parts[::-1]


def _is_only_text(parts: Sequence[Part]) -> bool:
    """Whether nothing but reasoning precedes the text that `parts` ends with."""
    return all(isinstance(part, Reasoning) for part in split_trailing_text(parts)[0])


def _find_first_output(parts: Sequence[Part]) -> int | None:
    return next((index for index, part in enumerate(parts) if not isinstance(part, Reasoning)), None)


def _starts_with_text(parts: Sequence[Part]) -> bool:
    index = _find_first_output(parts)
    return index is not None and isinstance(parts[index], Text)


def _insert_text(parts: Sequence[Part], text_parts: list[Part]) -> Sequence[Part]:
    if not text_parts:
        return parts
    index = _find_first_output(parts)
    return [*parts[:index], *text_parts, *parts[index:]]
