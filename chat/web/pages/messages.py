"""One stored message as HTML, for the chat and, without its buttons, for the log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count, groupby, islice, zip_longest
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.http import Http404
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from chat.conversations import continuations
from chat.llm.parts import Call, Part, Reasoning, ServerCall, Text, join_text_parts
from chat.models import Attachment, Message, ToolCall
from chat.runs import error_messages
from chat.web.pages.calls import CallCard, format_preview
from chat.web.rendering import markdown
from chat.web.rendering.preprocessor import sanitize_text
from chat.web.rendering.segments import SEGMENT_CHARACTERS, split_markdown

ENDING_LABELS = {
    Message.Ending.LENGTH: _("This answer reached the model's length limit."),
    Message.Ending.REFUSAL: _("The model declined to answer."),
    Message.Ending.STOPPED: _("Stopped."),
    Message.Ending.FAILED: _("This answer broke off."),
}
REPLY_CHARACTERS = 2 * SEGMENT_CHARACTERS  # so that a segment of reasoning never hides the answer
BLOCK_OVERHEAD_CHARACTERS = 1000
MAX_SOURCES = 1000
LONG_QUESTION_CHARACTERS = 1500  # a longer question scrolls inside its bubble


@dataclass(frozen=True, slots=True)
class BranchSwitcher:
    """The "2 / 3" between a message's siblings."""

    position: int
    count: int
    previous: int | None
    next: int | None

    @classmethod
    def from_siblings(cls, sibling_ids: list[int], message_id: int | None) -> BranchSwitcher | None:
        """Return None without siblings. A `message_id` of None is a newest attempt that stored no message."""
        branch_ids: list[int | None] = [*sibling_ids] if message_id else [*sibling_ids, None]
        index = branch_ids.index(message_id)
        previous_id, _, next_id = [None, *branch_ids, None][index : index + 3]
        return cls(index + 1, len(branch_ids), previous_id, next_id) if len(branch_ids) > 1 else None


@dataclass(frozen=True, slots=True)
class Block:
    id: str  # a draft's blocks get the same ids, so that the page morphs each into the stored block
    kind: str
    content: Any
    is_open: bool = False  # Continue would extend it


class Routes(NamedTuple):
    """The names of the routes from which a message loads its deferred content."""

    call_details: str  # takes a call's id and responds with `calls.render_details`
    content: str  # takes a message's id and responds with `message_content.render_content`


CHAT_ROUTES = Routes("chat:call", "chat:message-content")


def render_read_only(messages: Sequence[Message], routes: Routes) -> list[SafeString]:
    """Render consecutive messages of a branch without their buttons."""
    fragments = []
    for index, (message, next_message) in enumerate(zip_longest(messages, messages[1:])):
        if message.role == Message.Role.USER:
            fragments.append(render_question(message, message.attachments.all(), editable=False))
            continue
        follows_cut_reply = not index or continuations.is_truncated(messages[index - 1])
        reply = ReplyRenderer(
            message, message.tool_calls.all(), routes, follows_cut_reply=follows_cut_reply, next_message=next_message
        )
        fragments.append(reply.render(editable=False))
    return fragments


def get_element_id(message: Message) -> str:
    return f"r{message.model_call_id}" if message.model_call_id else f"m{message.pk}"


def render_question(
    message: Message,
    attachments: Iterable[Attachment],
    switcher: BranchSwitcher | None = None,
    *,
    editable: bool = True,
) -> SafeString:
    text = sanitize_text(join_text_parts(message.typed_parts))
    context = {
        "message": message,
        "files": attachments,
        "text": text,
        "is_long": len(text) > LONG_QUESTION_CHARACTERS,
    }
    return render_to_string("chat/_question.html", {**context, "switch": switcher, "editable": editable})


def render_placeholder(message: Message, next_id: int) -> SafeString:
    """An element that is replaced by `message` once it scrolls into view."""
    return format_html(
        '<article id="{}" class="deferred-message" data-message="{}" aria-busy="true" hx-get="{}?next={}"'
        ' hx-trigger="intersect once, click" hx-swap="outerHTML" hx-sync="this:drop"></article>',
        *(get_element_id(message), message.pk, reverse(CHAT_ROUTES.content, args=[message.pk]), next_id),
    )


class ReplyRenderer:
    """A stored reply. One rendering is bounded: a long text, or a long list of blocks, ends in "Show more"."""

    def __init__(
        self,
        message: Message,
        calls: Iterable[ToolCall],
        routes: Routes,
        *,
        follows_cut_reply: bool,
        next_message: Message | None,
    ) -> None:
        """Pass `follows_cut_reply=False` only if the parent is known to be complete. It saves a query."""
        self._message, self._calls, self._routes = message, calls, routes
        self._follows_cut_reply = follows_cut_reply
        self._next_id = next_message.pk if next_message else 0
        self.is_continued = continuations.is_continued(message, next_message)

    def render(self, switcher: BranchSwitcher | None = None, *, editable: bool = True) -> SafeString:
        message = self._message
        context = {
            **self._build_blocks_context(0),
            "id": get_element_id(message),
            "message": message,
            "sources": _list_sources(self._parts),
            "notices": [
                error_messages.NOTICE_MESSAGES[notice]
                for notice in message.notices
                if notice in error_messages.NOTICE_MESSAGES
            ],
            "ending": None if self.is_continued else ENDING_LABELS.get(Message.Ending(message.ending)),
            "switch": switcher,
            "editable": editable,
        }
        return render_to_string("chat/_reply.html", context)

    def render_blocks(self, start_index: int, *, editable: bool) -> SafeString:
        context = {**self._build_blocks_context(start_index), "editable": editable}
        return render_to_string("chat/_blocks.html", context)

    def render_segment(self, block_index: int, segment_index: int) -> SafeString:
        for block in self._blocks[block_index : block_index + 1]:
            if isinstance(block.content, str):
                return self._render_text(block.content, block_index, segment_index)
        raise Http404

    @cached_property
    def _parts(self) -> Sequence[Part]:
        if self._follows_cut_reply or self.is_continued:
            return continuations.load_joined_parts(self._message, is_continued=self.is_continued)
        return self._message.typed_parts

    @cached_property
    def _blocks(self) -> list[Block]:
        """The content of text and reasoning blocks is still Markdown source here."""
        id_prefix, counts = get_element_id(self._message), defaultdict[str, Iterator[int]](count)
        cards = (CallCard(call, self._routes.call_details) for call in self._calls)
        return [
            Block(f"{id_prefix}-{kind}{next(counts[kind])}", kind, content)
            for kind, content in _iterate_block_contents(self._parts, cards)
        ]

    def _build_blocks_context(self, start_index: int) -> dict[str, Any]:
        blocks: list[Block] = []
        budget = REPLY_CHARACTERS
        for index, block in enumerate(self._blocks[start_index:], start_index):
            if budget <= 0:
                return {"blocks": blocks, "show_more_button": self._render_show_more(f"block={index}")}
            budget -= BLOCK_OVERHEAD_CHARACTERS
            if isinstance(text := block.content, str):
                budget -= min(len(text), SEGMENT_CHARACTERS)
                is_last = index == len(self._blocks) - 1 and not self.is_continued
                is_open = is_last and continuations.is_truncated(self._message) and len(text) <= SEGMENT_CHARACTERS
                block = replace(block, content=self._render_text(text, index, 0), is_open=is_open)
            blocks.append(block)
        return {"blocks": blocks, "show_more_button": ""}

    def _render_text(self, text: str, block_index: int, segment_index: int) -> SafeString:
        segments = islice(split_markdown(text), segment_index, None)
        html = markdown.render_markdown(next(segments, ""))
        if next(segments, None) is None:
            return html
        return html + self._render_show_more(f"block={block_index}&segment={segment_index + 1}")

    def _render_show_more(self, query: str) -> SafeString:
        url = f"{reverse(self._routes.content, args=[self._message.pk])}?next={self._next_id}&{query}"
        button = '<button class="button show-more" hx-get="{}" hx-swap="outerHTML" hx-sync="this:drop">{}</button>'
        return format_html(button, url, _("Show more"))


def _iterate_block_contents(all_parts: Sequence[Part], cards: Iterator[CallCard]) -> Iterator[tuple[str, Any]]:
    for kind, group in groupby(all_parts, lambda part: part.kind):
        parts = list(group)
        if kind == Text.kind:  # providers split a sentence wherever a citation begins
            yield kind, join_text_parts(parts)
            continue
        for part in parts:
            match part:
                case Reasoning():
                    yield kind, part.text
                case ServerCall():
                    yield kind, {"name": sanitize_text(part.name), "preview": partial(format_preview, part.arguments)}
                case Call() if card := next(cards, None):
                    yield kind, card


def _list_sources(parts: Sequence[Part]) -> list[dict[str, str]]:
    citations_by_url = {
        citation.url: citation for part in parts if isinstance(part, Text) for citation in part.citations
    }
    return [
        {"url": sanitize_text(url), "title": sanitize_text(citation.title), "host": host}
        for url, citation in islice(citations_by_url.items(), MAX_SOURCES)
        if (host := _get_http_host(sanitize_text(url)))
    ]


def _get_http_host(url: str) -> str | None:
    try:
        url_parts = urlsplit(url)
    except ValueError:
        return None
    return url_parts.hostname if url_parts.scheme in ("http", "https") else None
