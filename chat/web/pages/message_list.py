"""A conversation as a flat list of elements. The page renders them all, and the socket those that changed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, zip_longest
from typing import Any

from django.db.models import QuerySet
from django.template.loader import render_to_string

from chat.conversations import continuations, transcript
from chat.llm.parts import Call
from chat.models import Attachment, Conversation, Message, ModelCall, Run, ToolCall
from chat.models.compiled_queries import compile_query
from chat.runs import error_messages
from chat.web.pages import messages
from chat.web.pages.branch_index import BranchIndex
from chat.web.pages.messages import BranchSwitcher

PAGE_TURNS = 20
PAGE_WEIGHT = 400_000  # see `transcript.select_newest_messages`; older messages load when they scroll into view


@dataclass(frozen=True, slots=True)
class ListItem:
    id: str  # of its element
    state: object  # compared to detect that the element must be rendered again
    render: Callable[[], str]


class MessageList:
    def __init__(self, conversation: Conversation, run: Run | None, branch_index: BranchIndex) -> None:
        self.conversation = conversation
        self.run = run
        self.branch_index = branch_index
        self.is_active = bool(run and run.is_active)
        self.questions: list[Message] = []
        self._attachments: defaultdict[int, list[Attachment]] = defaultdict(list)  # filled only for what is rendered
        self.leaf: Message | None = None  # known once the last turn's items are listed

    @classmethod
    def from_conversation(cls, conversation: Conversation) -> MessageList:
        branch_index = BranchIndex(conversation.pk)
        branch_index.load_new_messages()
        branch_index.select_branch(conversation.leaf_id)
        return cls(conversation, transcript.get_current_run(conversation), branch_index)

    def list_newest_items(self, target_turn_index: int | None = None) -> list[ListItem]:
        """Return the last page of items, and also the page around `target_turn_index` if it is given."""
        start = max(0, self.branch_index.turn_count - PAGE_TURNS)
        if target_turn_index is not None:
            start = min(start, max(0, target_turn_index - 2))
        return [*self._build_gap_items(0, start), *self.list_items_from(start)]

    def list_items_from(self, start: int) -> list[ListItem]:
        """Return the items from the turn `start` to the end. A gap item replaces all but the first and last page."""
        turn_count = self.branch_index.turn_count
        head = range(start, min(turn_count, start + PAGE_TURNS))
        tail = range(max(head.stop, turn_count - PAGE_TURNS), turn_count)
        return [*self._build_items(head), *self._build_gap_items(head.stop, tail.start), *self._build_items(tail)]

    def list_gap_items(self, start: int, stop: int) -> list[ListItem]:
        """Return one page of the gap from `start` to `stop`: its last if `start` is 0, and otherwise its first."""
        stop = min(stop, self.branch_index.turn_count)
        if start:
            page = range(start, min(stop, start + PAGE_TURNS))
            return [*self._build_items(page), *self._build_gap_items(page.stop, stop)]
        page = range(max(0, stop - PAGE_TURNS), stop)
        return [*self._build_gap_items(0, page.start), *self._build_items(page)]

    def render_items(self, items: list[ListItem]) -> list[str]:
        item_ids = {item.id for item in items}
        if question_ids := [question.pk for question in self.questions if f"m{question.pk}" in item_ids]:
            for link in _query_attachment_links(question_ids):
                self._attachments[link.message_id].append(link.attachment)
        return [item.render() for item in items]

    def build_progress_context(self, ended_attempt: transcript.EndedAttempt) -> dict[str, Any]:
        """Return the context of the status line. Call it after listing the last turn's items, which sets `leaf`."""
        run, leaf = self.run, self.leaf
        if not leaf:
            return {}
        if run and run.is_active:
            return {"step": _get_progress_step(run, ended_attempt)}
        if run and run.status == Run.Status.FAILED:
            return {"failure": error_messages.format_failure_message(run)}
        if leaf.role == Message.Role.USER or leaf.ending == Message.Ending.FAILED:
            return {"unanswered": True}
        is_truncated = leaf.ending not in (Message.Ending.COMPLETE, Message.Ending.REFUSAL)
        return {"unfinished": is_truncated or bool(run and run.status == Run.Status.CANCELLED)}

    def _build_gap_items(self, start: int, stop: int) -> list[ListItem]:
        context = {"conversation_id": self.conversation.pk, "start": start, "stop": stop}
        gap = ListItem(f"gap-{start}-{stop}", None, partial(render_to_string, "chat/_gap.html", context))
        return [gap] if start < stop else []

    def _build_items(self, turn_range: range) -> Iterator[ListItem]:
        if not (turns := self.branch_index.get_turns(turn_range)):
            return
        message_ids = [pk for turn in turns for pk in turn]
        loaded_ids = transcript.select_newest_messages(message_ids, PAGE_WEIGHT)
        messages_by_id = {message.pk: message for message in _query_messages(loaded_ids)}
        calls = _load_calls_by_message(list(messages_by_id.values()))
        for deferred_ids in batched(message_ids[: -len(loaded_ids)], 500, strict=False):
            deferred_messages = Message.objects.defer("parts", "native", "text").select_related("feedback")
            messages_by_id |= deferred_messages.in_bulk(deferred_ids)
        self.leaf = messages_by_id.get(self.branch_index.path[-1], self.leaf)
        for turn in turns:
            yield from self._build_turn_items([messages_by_id[pk] for pk in turn if pk in messages_by_id], calls)

    def _build_turn_items(self, turn: list[Message], calls: dict[int | None, list[ToolCall]]) -> Iterator[ListItem]:
        for index, (message, next_message) in enumerate(zip_longest(turn, turn[1:])):
            if "parts" in message.get_deferred_fields():
                render = partial(messages.render_placeholder, message, next_message.pk if next_message else 0)
                yield ListItem(messages.get_element_id(message), "deferred", render)
                continue
            # The first reply's branch switcher is rendered in the footer.
            sibling_ids = self.branch_index.get_sibling_ids(message.pk)
            switcher = BranchSwitcher.from_siblings(sibling_ids, message.pk) if index != 1 else None
            if message.role == Message.Role.USER:
                self.questions.append(message)
                yield ListItem(
                    f"m{message.pk}",
                    switcher,
                    partial(messages.render_question, message, self._attachments[message.pk], switcher),
                )
            else:
                reply_calls = calls[message.pk]
                follows_cut_reply = bool(index) and continuations.is_truncated(turn[index - 1])
                renderer = messages.ReplyRenderer(
                    message,
                    reply_calls,
                    messages.CHAT_ROUTES,
                    follows_cut_reply=follows_cut_reply,
                    next_message=next_message,
                )
                state = (switcher, [call.status for call in reply_calls], renderer.is_continued)
                yield ListItem(messages.get_element_id(message), state, partial(renderer.render, switcher))
        if turn and not (self.is_active and turn[-1] is self.leaf):
            yield from self._build_footer_items(turn[0], turn[1:])

    def _build_footer_items(self, question: Message, replies: list[Message]) -> Iterator[ListItem]:
        if not replies and question is not self.leaf:
            return
        last_reply = replies[-1] if replies else None
        feedback = getattr(last_reply, "feedback", None)
        context = {
            "question": question.pk,
            "reply": last_reply and last_reply.pk,
            "switch": BranchSwitcher.from_siblings(
                self.branch_index.children[question.pk], replies[0].pk if replies else None
            ),
            "models": ", ".join(dict.fromkeys(reply.model for reply in replies if reply.model)),
            "good": bool(feedback and feedback.helpful),
            "bad": bool(feedback and not feedback.helpful),
            "comment": feedback.comment if feedback else "",
        }
        if last_reply or context["switch"]:
            yield ListItem(f"a{question.pk}", context, partial(render_to_string, "chat/_footer.html", context))


def _get_progress_step(run: Run, ended_attempt: transcript.EndedAttempt) -> str:
    if run.cancel_requested:
        return "stopping"
    if run.status == Run.Status.AWAITING_APPROVAL:
        return "approval"
    return "retrying" if ended_attempt.run_id == run.pk and ended_attempt.status != ModelCall.Status.OK else "thinking"


def _load_calls_by_message(loaded_messages: list[Message]) -> dict[int | None, list[ToolCall]]:
    caller_ids = [message.pk for message in loaded_messages if any(part["kind"] == Call.kind for part in message.parts)]
    calls = defaultdict(list)
    for call in _query_calls(caller_ids) if caller_ids else ():
        calls[call.message_id].append(call)
    return calls


@compile_query
def _query_messages(message_ids: list[int]) -> QuerySet[Message]:
    return Message.objects.filter(pk__in=message_ids).defer("native", "text").select_related("feedback")


@compile_query
def _query_calls(message_ids: list[int]) -> QuerySet[ToolCall]:
    return ToolCall.objects.filter(message__pk__in=message_ids).defer("request", "response")


@compile_query
def _query_attachment_links(message_ids: list[int]) -> QuerySet[Any]:
    links = Attachment.messages.through.objects.filter(message__pk__in=message_ids)
    return links.select_related("attachment").order_by("pk")
