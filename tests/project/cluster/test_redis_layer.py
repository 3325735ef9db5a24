"""The channel layer on a real Redis. Each layer instance represents one node."""

import asyncio

import pytest
from redis import Redis as Client

from chat.core import events
from chat.core.redis_layer import RedisLayer
from tests.support.servers import RedisServer
from tests.support.subprocesses import wait_until

RECHECK = {"type": "recheck"}


@pytest.fixture
async def create_layer(redis, monkeypatch):
    monkeypatch.setattr(events, "serving_loop", asyncio.get_running_loop())
    layers = []

    async def start_layer(site="site", *extra_urls):
        layers.append(layer := RedisLayer([redis.url, *extra_urls], site))
        channel = await layer.new_channel()
        await layer.group_add("group", channel)
        return layer, channel

    yield start_layer
    for layer in layers:
        await layer.flush()


async def receive_event(layer, channel):
    async with asyncio.timeout(30):
        while (event := await layer.receive(channel)) == RECHECK or event["type"] == "echo":
            pass
    return event


async def wait_for_connection(layer, channel):
    """Return once an event has made a round trip through Redis."""
    queue = layer.queues[channel]
    async with asyncio.timeout(30):
        while queue.empty() or await layer.receive(channel) == RECHECK:
            await layer.send(channel, {"type": "echo"})
            await asyncio.sleep(0.05)
    return layer, channel


async def test_events_arrive_intact_and_in_order(create_layer):
    (sender, _), listener = await create_layer(), await wait_for_connection(*await create_layer())
    sent_events = [{"type": "delta", "text": f"{index} \0 \ud83d ё"} for index in range(3000)]
    for event in sent_events:
        await sender.group_send("group", event)
    is_in_order = [await receive_event(*listener) for _ in sent_events] == sent_events
    assert is_in_order


async def test_sites_on_one_redis_are_isolated(create_layer):
    first_site, second_site = (
        await wait_for_connection(*await create_layer()),
        await wait_for_connection(*await create_layer("other")),
    )
    await second_site[0].group_send("group", {"type": "theirs"})
    assert await receive_event(*second_site) == {"type": "theirs"}
    await first_site[0].group_send("group", {"type": "ours"})
    assert await receive_event(*first_site) == {"type": "ours"}


async def test_event_sent_from_a_temporary_loop_is_delivered(create_layer, redis):
    listener = await wait_for_connection(*await create_layer())
    await asyncio.to_thread(lambda: asyncio.run(RedisLayer([redis.url], "site").group_send("group", {"type": "stop"})))
    assert await receive_event(*listener) == {"type": "stop"}


async def test_subscription_polls_during_an_outage_and_then_recovers(create_layer, redis):
    redis.stop()
    try:
        layer, channel = await create_layer()
        await layer.group_send("group", {"type": "lost"})
        assert await asyncio.wait_for(layer.receive(channel), 30) == RECHECK
    finally:
        redis.start()
    await wait_for_connection(layer, channel)
    await layer.group_send("group", {"type": "changed"})
    assert await receive_event(layer, channel) == {"type": "changed"}


async def test_groups_are_sharded_across_servers(create_layer, redis):
    groups = [f"conversation.{index}" for index in range(20)]
    with RedisServer() as second_server:
        (sender, _), (layer, channel) = (
            await create_layer("site", second_server.url),
            await create_layer("site", second_server.url),
        )
        for group in groups:
            await layer.group_add(group, channel)

        def count_subscriptions(server):
            with Client.from_url(server.url) as client:
                return len(client.pubsub_channels("*conversation.*"))

        await asyncio.to_thread(
            wait_until, lambda: count_subscriptions(redis) + count_subscriptions(second_server) == len(groups)
        )
        assert 0 < count_subscriptions(second_server) < len(groups)
        for group in groups:
            await sender.group_send(group, {"type": group})
        assert {(await receive_event(layer, channel))["type"] for _ in groups} == set(groups)
