"""Live events on the channel layer. The database is the source of truth, so a lost event only delays an update.

To a conversation's watchers:
    draft    the whole content of the streaming reply: `id`, `parent_id`, `sequence`, `deltas`
    delta    the content added since the previous event: the same fields
    changed  something was stored: read it from the database
    unsaved  the run has ended, but a storage failure prevents saving its status
To a conversation's run:
    snapshot  a watcher requests a `draft`, sent to `reply_to`
    stop      the cancel flag of `run` was set
    decided   a call was approved or denied
To a user's sockets:
    recheck  the user may have lost access; also sent to every subscriber after events were lost
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from itertools import count
from typing import Any

from asgiref.sync import async_to_sync
from channels.layers import BaseChannelLayer, get_channel_layer
from django.db import transaction

logger = logging.getLogger(__name__)

type Send = Callable[[str, Event], Awaitable[None]]

# The loop that serves sockets or runs. A management command has none.
serving_loop: asyncio.AbstractEventLoop | None = None


def get_watcher_group(conversation_id: int) -> str:
    return f"conversation.{conversation_id}"


def get_run_group(conversation_id: int) -> str:
    return f"run.{conversation_id}"


def get_user_group(user_id: int) -> str:
    return f"user.{user_id}"


def publish_change(conversation_id: int) -> None:
    publish_on_commit(get_watcher_group(conversation_id), {"type": "changed"})


def recheck_access(user_id: int) -> None:
    publish_on_commit(get_user_group(user_id), {"type": "recheck"})


async def publish_event(group: str, event: Event) -> None:
    await _deliver_event(get_channel_layer().group_send, group, event)


async def _deliver_event(send: Send, address: str, event: Event) -> None:
    try:
        await send(address, event)
    except Exception as error:
        logger.warning("An event was not delivered: %r", error)


class Outbox:
    """Sends events in order for synchronous callbacks, which cannot await."""

    def __init__(self) -> None:
        self._layer = get_channel_layer()
        self._queue: asyncio.Queue[tuple[Send, str, Event]] = asyncio.Queue()

    def publish(self, group: str, event: Event) -> None:
        self._queue.put_nowait((self._layer.group_send, group, event))

    def send_reply(self, channel: str, event: Event) -> None:
        self._queue.put_nowait((self._layer.send, channel, event))

    async def __aenter__(self) -> None:
        self._send_task = asyncio.create_task(self._send_events())

    async def __aexit__(self, *exc_info: object) -> None:
        self._queue.shutdown()
        await self._send_task

    async def _send_events(self) -> None:
        with suppress(asyncio.QueueShutDown):
            while True:
                await _deliver_event(*await self._queue.get())


def publish_on_commit(group: str, event: Event) -> None:
    """Publish `event` when the current transaction commits. For synchronous code."""

    def schedule_publish() -> None:
        if serving_loop:
            Context().run(asyncio.run_coroutine_threadsafe, publish_event(group, event), serving_loop)
        else:
            async_to_sync(publish_event)(group, event)

    transaction.on_commit(schedule_publish)


@asynccontextmanager
async def subscribe_to_groups(groups: list[str], on_event: Callable[[Event], None]) -> AsyncIterator[str]:
    """Call `on_event` for each event sent to `groups` or to the yielded channel name."""
    layer = get_channel_layer()
    channel = await layer.new_channel()

    async def receive_events() -> None:
        while True:
            on_event(await layer.receive(channel))

    receive_task = asyncio.create_task(receive_events())
    try:
        for group in groups:
            await layer.group_add(group, channel)
        yield channel
    finally:
        receive_task.cancel()
        for group in groups:
            await layer.group_discard(group, channel)


type Event = dict[str, Any]


class LocalLayer(BaseChannelLayer):
    """An in-process layer that passes events by reference, and removes a channel whose reader is cancelled."""

    extensions = ["groups"]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.channel_counter = count()
        self.queues: dict[str, asyncio.Queue[Event]] = {}
        self.groups: defaultdict[str, set[str]] = defaultdict(set)

    async def new_channel(self, prefix: str = "local.") -> str:
        channel = f"{prefix}{next(self.channel_counter)}"
        self.queues[channel] = asyncio.Queue()
        return channel

    async def send(self, channel: str, message: Event) -> None:
        self.enqueue_event(channel, message)

    def enqueue_event(self, channel: str, event: Event) -> None:
        with suppress(KeyError):
            self.queues[channel].put_nowait(event)

    def remove_channel(self, channel: str) -> None:
        del self.queues[channel]

    async def receive(self, channel: str) -> Event:
        try:
            return await self.queues[channel].get()
        except asyncio.CancelledError:
            self.remove_channel(channel)
            raise

    async def group_add(self, group: str, channel: str) -> None:
        self.groups[group].add(channel)

    async def group_discard(self, group: str, channel: str) -> None:
        self.groups[group].discard(channel)
        if not self.groups[group]:
            del self.groups[group]

    async def group_send(self, group: str, message: Event) -> None:
        for channel in self.groups.get(group, ()):
            await self.send(channel, message)
