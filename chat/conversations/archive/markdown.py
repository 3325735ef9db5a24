"""Exports the current branch of a conversation as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from urllib.parse import quote

from django.utils import translation
from django.utils.translation import gettext as _

from chat.conversations import transcript
from chat.conversations.continuations import join_replies
from chat.core.unicode import to_storable
from chat.llm.parts import Call, Part, Reasoning, ServerCall, Text
from chat.models import Conversation, Message


def stream_markdown(conversation: Conversation) -> Iterator[bytes]:
    path = transcript.MessageTree(conversation.pk).get_path(conversation.leaf_id)
    # Only the leaf's tool calls can still change, so it is loaded now, in the same snapshot as `path`.
    leaf_messages = list(transcript.load_display_messages(path[-1:]))
    ancestors = chain.from_iterable(map(transcript.load_display_messages, transcript.split_by_size(path[:-1])))
    return _encode_messages(conversation.title, chain(ancestors, leaf_messages), translation.get_language())


def _encode_messages(title: str, messages: Iterable[Message], language: str | None) -> Iterator[bytes]:
    """`language` is passed because the response is streamed on another thread than the request's."""
    with translation.override(language):
        yield to_storable(f"# {_escape_markdown(title or _('Conversation'))}\n").encode()
        last_heading = ""
        for message, parts in join_replies(messages):
            is_question = message.role == Message.Role.USER
            heading = f"## {_('You') if is_question else _escape_markdown(message.model or _('Assistant'))}"
            blocks = [heading if is_question or heading != last_heading else "", *_render_blocks(message, parts)]
            last_heading = heading
            transcript.release_message(message)
            yield from (b"\n%b\n" % to_storable(block).encode() for block in blocks if block.strip())


def _render_blocks(message: Message, parts: Sequence[Part]) -> Iterator[str]:
    if names := [_escape_markdown(attachment.name) for attachment in message.attachments.all()]:
        yield _("Attached: %(names)s") % {"names": ", ".join(names)}
    calls = iter(message.tool_calls.all())
    text = ""  # citations split one paragraph into several parts
    for part in parts:
        if isinstance(part, Text):
            text += part.text
            continue
        yield _close_code_fence(text)
        text = ""
        if isinstance(part, Reasoning):
            yield "\n".join(f"> {line}" for line in [f"**{_('Reasoning')}**", "", *part.text.splitlines()])
        elif isinstance(part, Call):
            call = next(calls)
            yield from (
                f"**{_escape_markdown(part.name)}** ({call.status})",
                _render_code_block(call.arguments),
                _render_code_block(call.result),
            )
        elif isinstance(part, ServerCall):
            yield from (f"**{_escape_markdown(part.name)}**", _render_code_block(part.arguments))
    yield _close_code_fence(text)
    yield _render_sources(parts)


def _render_sources(parts: Sequence[Part]) -> str:
    titles_by_url = {
        citation.url: citation.title for part in parts if isinstance(part, Text) for citation in part.citations
    }
    return "\n".join(
        f"- [{_escape_markdown(title or url)}]({quote(url, safe=':/?#@&=+%', errors='replace')})"
        for url, title in titles_by_url.items()
        if url.startswith(("http://", "https://"))
    )


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>#&|~$])", r"\\\1", " ".join(text.split()))


def _render_code_block(text: str) -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}" if text else ""


def _close_code_fence(text: str) -> str:
    """Close a code block that `text` leaves open, which would otherwise include all later messages."""
    open_fence = ""
    for fence, info_string in re.findall(r"^(`{3,}+|~{3,}+)([^`\n]*)$", text, re.MULTILINE):
        if not open_fence:
            open_fence = fence
        elif fence.startswith(open_fence) and not info_string.strip():
            open_fence = ""
    return f"{text.rstrip()}\n{open_fence}".rstrip()
