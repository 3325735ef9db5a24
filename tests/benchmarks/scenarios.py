"""Each scenario gets a fresh server with default settings, and returns its metrics."""

import asyncio
import socket
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from itertools import pairwise

import aiohttp
from websockets.sync.client import connect

from tests.benchmarks import heavy_member
from tests.benchmarks.streaming import StreamingLoad, get_cpu_seconds, get_memory_mib, get_percentile_ms
from tests.support.process import WEATHER_SCHEMA, ApiClient, Node
from tests.support.provider import MockCall, MockProvider, MockReply, ThrottledReply

ONE_DELTA = {"streams": 20, "deltas": 1}


def create_scenario(**options):
    return lambda node, api: asyncio.run(StreamingLoad(**options).collect_metrics(node, api))


def measure_many_tools(node, api):
    fields = {f"field_{index}": {"type": "string", "description": "What this field is for."} for index in range(8)}
    parameters = {**WEATHER_SCHEMA, "properties": WEATHER_SCHEMA["properties"] | fields}
    with MockProvider() as provider:
        tools = [api.add_tool(provider.create_script(), f"tool_{index}", parameters=parameters) for index in range(128)]
    return create_scenario(**ONE_DELTA, tools=tools)(node, api)


def measure_tool_loop(node, api):
    """Time the interval between model requests, which includes the mock provider and tool."""
    with MockProvider() as provider:
        script = provider.create_script()
        assistant = api.add_assistant(script.base_url, [api.add_tool(script)])
        step_seconds = []
        for _ in range(10):
            script.requests.clear()
            script.add(
                *[MockReply(calls=[MockCall("weather", {"city": "Omsk"})])] * 10, MockReply("The end.", chunk_size=100)
            )
            chat = api.create_conversation(assistant)
            with connect(api.socket_url(chat), additional_headers=api.headers, proxy=None) as websocket:
                api.send(chat)
                while "The end." not in websocket.recv(timeout=30):
                    pass
            step_seconds += [later.received_at - earlier.received_at for earlier, later in pairwise(script.requests)]
    return {"step_ms_p50": get_percentile_ms(step_seconds, 0.5), "step_ms_p95": get_percentile_ms(step_seconds, 0.95)}


def measure_long_conversation(node, api):
    def get_database_kib():
        with closing(sqlite3.connect(node.data / "toolchat.sqlite3")) as database:
            return database.execute(
                "SELECT page_count * page_size / 1024 FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]

    with MockProvider() as provider:
        script = provider.create_script(default=MockReply("An **answer** with `code` in it. " * 20, chunk_size=1000))
        chat = api.create_conversation(api.add_assistant(script.base_url))
        sizes = [get_database_kib()]
        for _ in range(2):
            for _ in range(500):
                api.wait_for_run(api.send(chat, "A question. " * 10))
                script.requests.clear()
            sizes.append(get_database_kib())
    with node.create_session_client() as browser:
        open_page_ms = measure_median_ms(lambda: browser.get(f"/c/{chat}/").raise_for_status())
    return {
        "open_page_ms": open_page_ms,
        "list_messages_ms": measure_median_ms(lambda: api.get_messages(chat)),
        "kib_for_first_1000": sizes[1] - sizes[0],
        "kib_for_second_1000": sizes[2] - sizes[1],
    }


def measure_idle_sockets(node, api):
    async def collect_metrics():
        with MockProvider() as provider:
            assistant = api.add_assistant(provider.create_script().base_url)
        chats = [api.create_conversation(assistant) for _ in range(500)] * 10
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(api.url, headers=api.headers, connector=connector) as http:
            initial_memory_mib = get_memory_mib(node)
            sockets = [await http.ws_connect(f"/ws/conversations/{chat}/") for chat in chats]
            reader_tasks = [asyncio.create_task(drain_socket(websocket)) for websocket in sockets]
            await asyncio.sleep(5)
            initial_cpu_seconds = get_cpu_seconds(node)
            await asyncio.sleep(40)
            metrics = {
                "kib_per_socket": (get_memory_mib(node) - initial_memory_mib) * 1024 // len(sockets),
                "idle_cpu_percent": round((get_cpu_seconds(node) - initial_cpu_seconds) / 40 * 100, 1),
                "first_text_ms_p50": (await StreamingLoad(**ONE_DELTA).collect_metrics(node, api))["first_text_ms_p50"],
            }
            return metrics | {"sockets_closed": sum(task.done() for task in reader_tasks)}

    async def drain_socket(websocket):
        async for _ in websocket:
            pass

    return asyncio.run(collect_metrics())


def measure_stalled_clients(node, api):
    """Twenty sockets never read a 3 MB reply, while twenty others stream their own runs."""
    with MockProvider() as provider, ExitStack() as exit_stack:
        script = provider.create_script(
            ThrottledReply(MockReply(("word " * 199 + "end\n\n") * 3000, chunk_size=5000), 0.02)
        )
        chat = api.create_conversation(api.add_assistant(script.base_url))
        for _ in range(20):
            raw_socket = socket.create_connection(("127.0.0.1", node.port))
            raw_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            options = {
                "additional_headers": api.headers,
                "max_queue": 1,
                "close_timeout": 0,
                "ping_interval": None,
                "max_size": None,
            }
            exit_stack.enter_context(connect(api.socket_url(chat), sock=raw_socket, **options))
        api.send(chat)
        return create_scenario(stream_count=20)(node, api)


def measure_dashboard_contention(node, api):
    """Stream 100 runs while a reviewer exports 100,000 messages and reloads the statistics repeatedly."""

    async def request_repeatedly(http, path):
        while True:
            async with http.get(path) as response:
                response.raise_for_status()
                async for _ in response.content.iter_any():
                    pass

    async def generate_dashboard_load(http):
        await asyncio.gather(
            request_repeatedly(http, "/api/logs/export.jsonl"), request_repeatedly(http, "/api/stats/usage/")
        )

    data_directory = node.data / "history"
    subprocess.run(
        [sys.executable, "-m", "tests.benchmarks.big_history", data_directory, "--conversations=10000"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    with Node(data_directory) as history_node:
        return asyncio.run(
            StreamingLoad().collect_metrics(history_node, ApiClient(history_node), generate_dashboard_load)
        )


def measure_startup(node, api):
    restart_ms = measure_median_ms(node.restart, 5)
    api.get("conversations/")
    return {"restart_ms": restart_ms, "memory_mib": get_memory_mib(node)}


def measure_median_ms(action, repeat_count=9):
    def measure_seconds():
        started_at = time.perf_counter()
        action()
        return time.perf_counter() - started_at

    return round(statistics.median(measure_seconds() for _ in range(repeat_count)) * 1000, 1)


SCENARIOS = {
    "start-up": measure_startup,
    "one-delta": create_scenario(**ONE_DELTA),
    "one-delta-after-200-messages": create_scenario(stream_count=10, delta_count=1, history_length=200),
    "one-delta-with-128-tools": measure_many_tools,
    "100-answers": create_scenario(ramp_seconds=1),
    "200-answers": create_scenario(stream_count=200),
    "1000-answers": create_scenario(stream_count=1000),
    "responses": create_scenario(protocol="responses"),
    "messages": create_scenario(protocol="messages"),
    "reasoning": create_scenario(reply_kind="reasoning"),
    "arguments": create_scenario(reply_kind="arguments"),
    "500-deltas": create_scenario(stream_count=20, deltas_per_second=200),
    "4000-deltas": create_scenario(stream_count=20, deltas_per_second=200, delta_count=4000),
    "2000-lines-of-code": create_scenario(stream_count=20, deltas_per_second=200, delta_count=4000, reply_kind="code"),
    "tool-loop": measure_tool_loop,
    "2000-messages": measure_long_conversation,
    "5000-idle-sockets": measure_idle_sockets,
    "stalled-clients": measure_stalled_clients,
    "beside-the-dashboard": measure_dashboard_contention,
    **heavy_member.SCENARIOS,
}
