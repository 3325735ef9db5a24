"""The socket's frames for the chat page. static/js/chat/thread.js reads them.

[edit, …]                  more of the latest draft; see `DraftRenderer.render_deltas`. The reply to "ping" is [].
{"draft": id, "edits": …}  a draft from its beginning
{…}                        stored state, with only the keys whose values changed:
    items     [id, html] for each element from the one named in `from` (null: the first); null html is unchanged
    progress  the HTML under the last message
    run       the active run's id, or 0
    key       the Idempotency-Key of the current run, which confirms a request whose response was lost
    closed    drafts up to this id have ended: each is now a stored reply, or must be removed
    controls  a fingerprint of the title and options
    cursor    the query string to reconnect with, so that only missed changes are sent
"""

from datetime import tzinfo
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone

from chat.conversations import continuations, transcript
from chat.llm.parts import join_text_parts
from chat.llm.reply import Delta
from chat.models import Conversation, Message, Run
from chat.runs import error_messages
from chat.web.pages import controls
from chat.web.pages.branch_index import BranchIndex, format_cursor
from chat.web.pages.message_list import ListItem, MessageList
from chat.web.rendering.segments import SEGMENT_CHARACTERS
from chat.web.socket.draft_patches import DraftRenderer
from chat.web.socket.watcher import Frame

MAX_EVENT_LOOP_CHARACTERS = 2000  # the most Markdown that is rendered on the event loop


class HtmlPresenter:
    def __init__(self, conversation_id: int, leaf_id: int = 0, newest_id: int = 0, zone: tzinfo | None = None) -> None:
        """The page shows the branch that ends in `leaf_id`, as it was when `newest_id` was the newest message."""
        self._zone = zone
        self._draft = DraftRenderer()
        self._unsent_draft_id = 0
        self._open_texts: dict[int, str] = {}  # the text that Continue would extend, by the leaf's id
        self._branch_index = BranchIndex(conversation_id)
        self._leaf_id, self._newest_id = leaf_id, newest_id
        self._item_states: dict[str, object] = {}  # the states of the elements last sent
        self._state: dict[str, Any] = {}

    def begin_draft(self, draft_id: int, parent_id: int) -> None:
        self._draft = DraftRenderer(self._open_texts.get(parent_id, ""))
        self._unsent_draft_id = draft_id

    def is_costly(self, deltas: list[Delta]) -> bool:
        return self._draft.open_character_count + sum(len(delta.text) for delta in deltas) > MAX_EVENT_LOOP_CHARACTERS

    def build_delta_frame(self, deltas: list[Delta]) -> Frame:
        edits, draft_id, self._unsent_draft_id = self._draft.render_deltas(deltas), self._unsent_draft_id, 0
        return {"draft": draft_id, "edits": edits} if draft_id else edits or None

    def build_state_frame(self, conversation: Conversation, run: Run | None) -> Frame:
        ended_attempt = transcript.get_last_ended_attempt(conversation)
        self._branch_index.load_new_messages()
        message_list = MessageList(conversation, run, self._branch_index)
        frame = self._diff_items(message_list)
        self._update_open_text(message_list.leaf)
        with timezone.override(self._zone):
            progress = message_list.build_progress_context(ended_attempt)
        state = {
            "progress": progress,
            "run": run.pk if run and run.is_active else 0,
            "key": run.idempotency_key if run else "",
            "closed": ended_attempt.id,
            "controls": controls.compute_fingerprint(conversation),
            "cursor": format_cursor(self._branch_index),
        }
        if frame:
            frame["run"] = state["run"]  # the page assumed one when it sent the question
        return frame | self._diff_state(state) or None

    def build_storage_error_frame(self) -> Frame:
        return (
            self._diff_state({"progress": {"storage_error": str(error_messages.FAILURE_MESSAGES["storage"])}}) or None
        )

    def _update_open_text(self, leaf: Message | None) -> None:
        if not (leaf and continuations.is_truncated(leaf)):
            self._open_texts = {}
        elif leaf.pk not in self._open_texts:
            text = join_text_parts(continuations.split_trailing_text(continuations.load_joined_parts(leaf))[1])
            self._open_texts = {leaf.pk: text if len(text) <= SEGMENT_CHARACTERS else ""}

    def _diff_state(self, state: dict[str, Any]) -> dict[str, Any]:
        changed = {key: value for key, value in state.items() if self._state.get(key) != value}
        self._state |= changed
        if "progress" in changed:
            changed["progress"] = render_to_string("chat/_progress.html", {"progress": changed["progress"]})
        return changed

    def _diff_items(self, message_list: MessageList) -> dict[str, Any]:
        first_id, items = self._list_items_from_first_change(message_list)
        previous_states, self._item_states = self._item_states, {item.id: item.state for item in items}
        changed = [item for item in items if item.id not in previous_states or previous_states[item.id] != item.state]
        if not changed and list(previous_states)[-1:] == list(self._item_states)[-1:]:
            return {}
        html_by_id = dict(zip((item.id for item in changed), message_list.render_items(changed), strict=True))
        return {"from": first_id, "items": [[item.id, html_by_id.get(item.id)] for item in items]}

    def _list_items_from_first_change(self, message_list: MessageList) -> tuple[str | None, list[ListItem]]:
        """Return the id of the page's first element that may be stale, and the current items from that one on."""
        branch_index, leaf_id = self._branch_index, message_list.conversation.leaf_id
        branch_index.select_branch(self._leaf_id)
        branch_ids = set(branch_index.get_path(leaf_id))
        # The parent of the first message that left the branch or gained a sibling.
        stale_indexes = (
            index - 1
            for index, pk in enumerate(branch_index.path)
            if pk not in branch_ids or branch_index.get_sibling_ids(pk)[-1] > self._newest_id
        )
        turn_index = branch_index.get_turn_index(next(stale_indexes, len(branch_index.path)))
        first_id = f"m{branch_index.get_question_id(turn_index)}" if branch_index.path else None
        branch_index.select_branch(leaf_id)
        self._leaf_id, self._newest_id = leaf_id or 0, branch_index.newest_id
        return first_id, message_list.list_items_from(turn_index) if first_id else message_list.list_newest_items()
