"""Relays one conversation to one socket: deltas as they stream, and the stored state shortly after it changes."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

from django.db import DatabaseError, InterfaceError, connection

from chat.accounts import access
from chat.conversations import transcript
from chat.core import database, events
from chat.core.events import Event
from chat.llm.reply import Delta
from chat.models import Conversation, Run

DEBOUNCE_SECONDS = 0.04  # changes come in bursts, and the first text should not wait behind a render
ACTIVE_POLL_SECONDS = 8  # during a run, the state is reread after this long without an event, as events can be lost
IDLE_POLL_SECONDS = 120

Frame = Any  # JSON; None sends nothing


class Presenter(Protocol):
    """Builds the frames for one kind of client."""

    def begin_draft(self, draft_id: int, parent_id: int) -> None:
        """Start a draft. The next deltas contain its whole text so far. `draft_id` is the id of its model call."""

    def is_costly(self, deltas: list[Delta]) -> bool:
        """Whether `build_delta_frame` must run on a thread, and not on the event loop."""

    def build_delta_frame(self, deltas: list[Delta]) -> Frame:
        """Return the frame that appends `deltas` to the latest draft."""

    def build_state_frame(self, conversation: Conversation, run: Run | None) -> Frame:
        """Return the frame for the stored state. This runs on a thread, inside one database snapshot."""

    def build_storage_error_frame(self) -> Frame:
        """Return the frame that reports a failing database."""


class AccessLost(Exception):
    pass


class Watcher:
    """Buffers at most one reply's text for a slow client: deltas accumulate in a list, and changes set a flag."""

    open_count = 0  # on this process

    def __init__(
        self,
        conversation: Conversation,
        presenter: Presenter,
        send: Callable[[Frame], Awaitable[None]],
        is_signed_in: Callable[[], bool],
    ) -> None:
        assert conversation.user_id
        self._conversation_id, self._user_id = conversation.pk, conversation.user_id
        self._presenter = presenter
        self._send = send
        self._is_signed_in = is_signed_in
        self._draft_id = self._parent_id = self._sequence = 0
        self._is_new_draft = False
        self._deltas: list[Delta] = []
        self._has_text = asyncio.Event()
        self._is_stale = asyncio.Event()
        self._text_send_lock = asyncio.Lock()
        self._has_received_event = self._has_storage_error = self._must_authenticate = False
        self._needs_snapshot = True

    async def relay_events(self) -> None:
        """Returns when the user may no longer see the conversation, or the client has disconnected."""
        groups = [events.get_watcher_group(self._conversation_id), events.get_user_group(self._user_id)]
        Watcher.open_count += 1
        try:
            async with events.subscribe_to_groups(groups, self._on_event) as channel, asyncio.TaskGroup() as tasks:
                tasks.create_task(self._relay_text())
                with suppress(AccessLost):
                    await self._relay_state(channel)
                tasks.cancel()
        except* OSError:
            pass  # the client has disconnected
        finally:
            Watcher.open_count -= 1

    def request_resync(self) -> None:
        self._needs_snapshot = True
        self._is_stale.set()

    def _on_event(self, event: Event) -> None:
        self._has_received_event = True
        match event["type"]:
            case "delta" if (event["id"], event["sequence"]) == (self._draft_id, self._sequence + 1):
                self._buffer_deltas(event)
            case "delta" | "draft" if (event["id"], event["sequence"]) <= (self._draft_id, self._sequence):
                pass  # already received in a snapshot
            case "delta":
                self.request_resync()
            case "draft":
                self._draft_id, self._is_new_draft, self._deltas = event["id"], True, []
                self._parent_id = event["parent_id"]
                self._buffer_deltas(event)
            case event_type:
                self._must_authenticate |= event_type == "recheck"
                self._has_storage_error |= event_type == "unsaved"
                self._is_stale.set()

    def _buffer_deltas(self, event: Event) -> None:
        self._sequence = event["sequence"]
        self._deltas += map(Delta._make, event["deltas"])
        self._has_text.set()

    async def _relay_text(self) -> None:
        while await self._has_text.wait():
            self._has_text.clear()
            if self._is_new_draft:
                self._presenter.begin_draft(self._draft_id, self._parent_id)
            deltas, self._deltas, self._is_new_draft = self._deltas, [], False
            if self._presenter.is_costly(deltas):
                frame = await database.run_socket_read(self._user_id, self._presenter.build_delta_frame, deltas)
            else:
                frame = self._presenter.build_delta_frame(deltas)
            async with self._text_send_lock:
                await self._send(frame)

    async def _relay_state(self, channel: str) -> None:
        while True:
            frame, is_running = await database.run_socket_read(self._user_id, self._read_state)
            await self._send(frame)
            if self._needs_snapshot and is_running:
                await events.publish_event(
                    events.get_run_group(self._conversation_id), {"type": "snapshot", "reply_to": channel}
                )
            self._needs_snapshot = False
            await self._wait_until_stale(ACTIVE_POLL_SECONDS if is_running else IDLE_POLL_SECONDS)
            await asyncio.sleep(DEBOUNCE_SECONDS)
            if not self._must_authenticate:
                async with self._text_send_lock:
                    pass  # nothing is rendered for a client that is not reading

    async def _wait_until_stale(self, poll_seconds: float) -> None:
        while not self._is_stale.is_set():
            self._has_received_event = False
            with suppress(TimeoutError):
                async with asyncio.timeout(poll_seconds * random.uniform(0.8, 1.2)):
                    await self._is_stale.wait()
            if not (self._has_received_event or self._is_stale.is_set()):
                self._must_authenticate = True
                self.request_resync()

    def _read_state(self) -> tuple[Frame, bool]:
        self._is_stale.clear()  # cleared this late so that changes made while waiting for a thread cause no second read
        must_authenticate, has_storage_error, self._must_authenticate, self._has_storage_error = (
            self._must_authenticate,
            self._has_storage_error,
            False,
            False,
        )
        try:
            if must_authenticate and not self._is_signed_in():
                raise AccessLost
            with database.read_snapshot():
                if not (conversation := access.find_conversation(self._user_id, self._conversation_id)):
                    raise AccessLost
                if has_storage_error:
                    return self._presenter.build_storage_error_frame(), True
                run = transcript.get_current_run(conversation)
                is_running = bool(run and run.is_active and run.status != Run.Status.AWAITING_APPROVAL)
                return self._presenter.build_state_frame(conversation, run), is_running
        except DatabaseError, InterfaceError:
            connection.close()
            self._must_authenticate = True
            return self._presenter.build_storage_error_frame(), True
