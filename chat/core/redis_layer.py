"""The channel layer for a cluster: Redis pub/sub, over connections that never block the caller.

channels-redis takes a lock and a round trip for each event, raises during an outage, and loses the
subscriptions that were requested during it.
"""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context
from functools import cached_property
from typing import Any
from uuid import uuid4
from zlib import crc32

from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from chat.core import events
from chat.core.events import Event, LocalLayer
from chat.core.outages import OutageLogger
from chat.core.strict_json import load_trusted, to_json

TIMEOUT_SECONDS = 5
RETRY_SECONDS = 0.5
POLL_SECONDS = 5  # during an outage, subscribers poll the database at this interval
RECHECK_PAYLOAD = b'{"type": "recheck"}'


class RedisLayer(LocalLayer):
    """Each group or channel is a topic on one Redis server. Events from there go to this process's queues."""

    def __init__(self, urls: list[str], prefix: str) -> None:
        super().__init__()
        self._urls, self._prefix = urls, f"{prefix}:"

    async def new_channel(self, prefix: str = "redis.") -> str:
        channel = await super().new_channel(f"{prefix}{uuid4().hex}.")
        self._set_subscription(channel, True)
        return channel

    def remove_channel(self, channel: str) -> None:
        super().remove_channel(channel)
        self._set_subscription(channel, False)

    async def group_add(self, group: str, channel: str) -> None:
        await super().group_add(group, channel)
        self._set_subscription(group, True)

    async def group_discard(self, group: str, channel: str) -> None:
        await super().group_discard(group, channel)
        if group not in self.groups:
            self._set_subscription(group, False)

    async def send(self, channel: str, message: Event) -> None:
        topic, payload, index = self._prefix + channel, to_json(message).encode(), self._get_shard_index(channel)
        if asyncio.get_running_loop() is events.serving_loop:
            self._connections[index].publish(topic, payload)
            return
        # A management command publishes from a loop that ends at once, so it has to wait for Redis.
        async with _create_client(self._urls[index]) as redis:
            await redis.publish(topic, payload)

    async def group_send(self, group: str, message: Event) -> None:
        await self.send(group, message)

    async def flush(self) -> None:
        for connection in self._connections:
            await connection.close()

    @cached_property
    def _connections(self) -> list[RedisConnection]:
        return [RedisConnection(url, self._deliver_payload, self._recheck_channels) for url in self._urls]

    def _get_shard_index(self, name: str) -> int:
        return crc32(name.encode()) % len(self._urls)

    def _set_subscription(self, name: str, is_subscribed: bool) -> None:
        self._connections[self._get_shard_index(name)].set_subscription(self._prefix + name, is_subscribed)

    def _deliver_payload(self, topic: str, payload: bytes) -> None:
        name, event = topic.removeprefix(self._prefix), load_trusted(payload.decode())
        for channel in self.groups.get(name, [name]):
            self.enqueue_event(channel, event)

    def _recheck_channels(self) -> None:
        for channel in self.queues:
            self._deliver_payload(channel, RECHECK_PAYLOAD)


class RedisConnection:
    """Publishes pending events in batches. Subscribers that may have missed an event receive `recheck`."""

    def __init__(self, url: str, on_message: Callable[[str, bytes], None], on_loss: Callable[[], None]) -> None:
        self._url, self._on_message, self._on_loss = url, on_message, on_loss
        self._outage = OutageLogger("Redis")
        self._topics: set[str] = set()
        self._subscription_changes: dict[
            str, bool
        ] = {}  # by topic: a subscribe (True) or unsubscribe that is not sent yet
        self._pending_events: list[tuple[str, bytes]] = []
        self._missed_topics: set[str] = set()
        self._has_work = asyncio.Event()
        self._task = asyncio.create_task(self._maintain_connection(), context=Context())

    def publish(self, topic: str, payload: bytes) -> None:
        if self._outage.is_active:
            self._missed_topics.add(topic)
        else:
            self._pending_events.append((topic, payload))
            self._has_work.set()

    def set_subscription(self, topic: str, is_subscribed: bool) -> None:
        (self._topics.add if is_subscribed else self._topics.discard)(topic)
        self._subscription_changes[topic] = is_subscribed
        self._has_work.set()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _maintain_connection(self) -> None:
        polled_at = 0.0
        while True:
            try:
                await self._run_session()
            except* (RedisError, OSError) as errors:
                self._outage.record_failure(errors.exceptions[0])
            self._missed_topics.update(channel for channel, _ in self._pending_events)
            self._pending_events, self._subscription_changes = [], {}
            if time.monotonic() > polled_at + POLL_SECONDS:
                polled_at = time.monotonic()
                self._on_loss()
            await asyncio.sleep(RETRY_SECONDS)

    async def _run_session(self) -> None:
        async with _create_client(self._url) as redis, redis.pubsub() as pubsub:
            await redis.ping()
            await pubsub.connect()
            assert pubsub.connection
            # redis-py may reconnect transparently, and the events published in between are lost.
            pubsub.connection.register_connect_callback(self._on_reconnect)
            self._subscription_changes = dict.fromkeys(self._topics, True)
            if self._outage.is_active:
                self._outage.record_success()
                self._pending_events, self._missed_topics = (
                    [(channel, RECHECK_PAYLOAD) for channel in self._missed_topics],
                    set(),
                )
                self._on_loss()
            self._has_work.set()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send_batches(redis, pubsub))
                tasks.create_task(self._receive_events(pubsub))

    async def _send_batches(self, redis: Redis, pubsub: PubSub) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            changes, self._subscription_changes = self._subscription_changes, {}
            for command, is_subscribed in ((pubsub.subscribe, True), (pubsub.unsubscribe, False)):
                if names := [name for name in changes if changes[name] is is_subscribed]:
                    await command(*names)
            if event_count := len(self._pending_events):
                batch = redis.pipeline(transaction=False)
                for channel, message in self._pending_events:
                    batch.publish(channel, message)
                await batch.execute()
                del self._pending_events[:event_count]

    async def _receive_events(self, pubsub: PubSub) -> None:
        while True:
            if message := await pubsub.get_message(ignore_subscribe_messages=True, timeout=None):
                self._on_message(message["channel"].decode(), message["data"])

    def _on_reconnect(self, connection: object) -> None:
        self._on_loss()


def _create_client(url: str) -> Redis:
    timeouts: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    return Redis.from_url(url, retry=Retry(NoBackoff(), 0), socket_keepalive=True, **timeouts)
