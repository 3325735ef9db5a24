"""One member loads the server while another uses it. Each scenario reports peak memory and the other's longest wait."""

import asyncio
import gzip
import io
import json
import multiprocessing
import re
import resource
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
import httpx
import psutil

from tests.benchmarks.large_files import measure_peak_memory
from tests.benchmarks.streaming import get_cpu_seconds
from tests.support.process import ACTIVE_STATUSES, WEATHER_SCHEMA, ApiClient
from tests.support.provider import MockCall, MockProvider, MockReply, ThrottledReply, ToolResponse
from tests.support.servers import PostgresServer

MARKDOWN_TEXT = "A paragraph with **bold** words and a [link](https://example.test).\n\n- one\n- two\n\n"
WIDE_TEXT = "😀" + "word " * 799_000  # one emoji makes Python store each character in four bytes
MEMORY_LIMIT_BYTES = 2**30
CREATE_MEMBERS = """
from django.db import transaction
from django.test import Client
from chat.llm.parts import Text
from chat.runs import lifecycle
users = [User.objects.create_user(name) for name in ("heavy", "other", "peer-1", "peer-2")]
for user in users:
    client = Client()
    client.force_login(user)
    print(ApiToken.issue_token(user, "benchmark"), client.session.session_key)
chat = Conversation.objects.create(user=users[0], assistant_id={assistant}).pk
print(chat)
parent_id = None
with transaction.atomic():
    for role, text in [("user", "Question"), ("assistant", {chunk!r} * {repeat_count})] * {turn_count}:
        parent_id = lifecycle.append_message(chat, parent_id, role, (Text(text),), text=text[:250_000]).pk
"""


@dataclass
class Member:
    api: ApiClient
    script: object
    assistant: int
    chat: int
    cookies: dict
    peers: list

    def create_session(self):
        options = {"headers": self.api.headers, "cookies": self.cookies, "connector": aiohttp.TCPConnector(limit=0)}
        return aiohttp.ClientSession(self.api.url, **options)


def measure_latency(node, headers, cookies, assistant, is_finished, max_latencies):
    """Load the page and write through the API, in a process of its own so that the load generator cannot delay it.

    The second of `longest_waits` is in the server's CPU time, which other load on the machine does not inflate.
    """
    with httpx.Client(base_url=node.url, headers=headers, cookies=cookies, trust_env=False, timeout=120) as http:
        while not is_finished.wait(0.05):
            for method, path, body in ("GET", "/", None), ("POST", "/api/conversations/", {"assistant": assistant}):
                start_time, start_cpu_seconds = time.monotonic(), get_cpu_seconds(node)
                http.request(method, path, json=body).raise_for_status()
                latencies = time.monotonic() - start_time, get_cpu_seconds(node) - start_cpu_seconds
                max_latencies[:] = list(map(max, max_latencies, latencies, strict=True))


def add_http_tools(admin, script, directory):
    config = {"method": "GET", "url": f"{script.api_url}/select", "select": "[0]"}
    select_tool = add_tool(admin, "select", "http", config)
    return [admin.add_tool(script, needs_approval=True), admin.add_tool(script, "lookup", "GET"), select_tool]


def add_tool(admin, name, kind, config):
    return admin.post("tools/", name=name, description="A tool.", parameters=WEATHER_SCHEMA, kind=kind, config=config)[
        "id"
    ]


def add_sqlite_tool(admin, script, directory):
    with closing(sqlite3.connect(path := directory / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    query = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers) SELECT max(n) FROM numbers"
    return [add_tool(admin, "query", "sql", {"database": f"sqlite:///{path}", "query": query})]


def query_large_cell(node, admin):
    with PostgresServer() as postgres:
        config = {"database": postgres.url, "query": "SELECT repeat('x', 300000000) AS cell"}
        add_tools = lambda *_: [add_tool(admin, "query", "sql", config)]  # noqa: E731
        return create_scenario(call_tool("query", 1, user_count=1), add_tools=add_tools)(node, admin)


def create_scenario(generate_load, chunk="", repeat_count=0, turn_count=0, add_tools=add_http_tools):
    """`load` runs against a chat of `turn_count` turns, whose replies are `chunk` repeated."""

    def run_scenario(node, admin):
        resource.prlimit(node.process.pid, resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
        with MockProvider() as provider, ThreadPoolExecutor() as executor:
            script = provider.create_script()
            assistant = admin.add_assistant(script.base_url, add_tools(admin, script, node.data))
            values = {"chunk": chunk, "repeat_count": repeat_count, "turn_count": turn_count, "assistant": assistant}
            process = node.run_command("shell", "--command", CREATE_MEMBERS.format(**values))
            assert process.returncode == 0, process.stderr
            token, session_key, other_token, other_session_key, *peer_credentials, chat = process.stdout.split()[-9:]
            peers = [ApiClient(node, peer_token) for peer_token in peer_credentials[::2]]
            member = Member(ApiClient(node, token), script, assistant, int(chat), {"sessionid": session_key}, peers)
            other_headers, other_cookies = ApiClient(node, other_token).headers, {"sessionid": other_session_key}
            httpx.get(node.url, cookies=other_cookies, trust_env=False, timeout=60)  # compiles the templates
            context = multiprocessing.get_context("fork")
            is_finished, max_latencies = context.Event(), context.Array("d", 2)
            arguments = (node, other_headers, other_cookies, assistant, is_finished, max_latencies)
            latency_process = context.Process(target=measure_latency, args=arguments)
            latency_process.start()
            tree_peak_bytes = executor.submit(measure_peak_memory, psutil.Process(node.process.pid), is_finished)
            start_cpu_seconds = get_cpu_seconds(node)
            try:
                metrics = asyncio.run(generate_load(member))
            finally:
                is_finished.set()
                latency_process.join()
        assert latency_process.exitcode == 0
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1])
        return metrics | {
            "peak_mib": max(peak_kib // 1024, tree_peak_bytes.result() // 2**20),
            "others_longest_wait_ms": round(max_latencies[0] * 1000),
            "others_longest_wait_cpu_ms": round(max_latencies[1] * 1000),
            "cpu_seconds": round(get_cpu_seconds(node) - start_cpu_seconds, 1),
        }

    return run_scenario


async def open_tabs(member):
    """Each tab loads the page and receives the whole state again on its socket."""

    async def open_tab():
        await (await http.get(f"/c/{member.chat}/", raise_for_status=True)).read()
        socket = await http.ws_connect(f"/ws/conversations/{member.chat}/", max_msg_size=0)
        assert "items" in await socket.receive_json()
        return socket

    async with member.create_session() as http:
        return {"tabs": len(await asyncio.gather(*(open_tab() for _ in range(20))))}


async def read_all_endpoints(member, repeat_count=10):
    api_path = f"/api/conversations/{member.chat}"
    paths = [f"{api_path}/messages/", f"{api_path}/export/markdown/", f"{api_path}/export/json/", "/c/list/?q=word"]

    async def read_response(path):
        response = await http.get(path, raise_for_status=True, headers={"Accept-Encoding": "identity"})
        return sum([len(chunk) async for chunk in response.content.iter_any()])

    async with member.create_session() as http:
        return {"read_mib": sum(await asyncio.gather(*map(read_response, paths * repeat_count))) // 2**20}


async def stall_downloads(member):
    async with member.create_session() as http:
        paths = [f"/api/conversations/{member.chat}/{suffix}/" for suffix in ("messages", "export/json")] * 100
        requests = [asyncio.create_task(http.get(path, headers={"Accept-Encoding": "identity"})) for path in paths]
        started_requests, pending_requests = await asyncio.wait(requests, timeout=8)
        for request in pending_requests:
            request.cancel()
        return {"started_downloads": len(started_requests)}


def post_invalid_json(element_count, element=b"{}", request_count=10):
    async def generate_load(member):
        body = b'{"text": "Hi", "attachments": [' + (element + b",") * element_count + b"{}]}"

        async def post_body():
            path, headers = f"/api/conversations/{member.chat}/messages/", {"Content-Type": "application/json"}
            return (await http.post(path, data=body, headers=headers)).status

        async with member.create_session() as http:
            [status] = set(await asyncio.gather(*(post_body() for _ in range(request_count))))
        return {"status": status}

    return generate_load


async def open_sockets(member):
    async def open_socket():
        socket = await http.ws_connect(f"/ws/conversations/{member.chat}/")
        return socket if (await socket.receive()).type == aiohttp.WSMsgType.TEXT else None

    async with member.create_session() as http:
        sockets = await asyncio.gather(*(open_socket() for _ in range(3000)))
        return {"open_sockets": len(list(filter(None, sockets)))}


async def watch_costly_stream(member):
    member.script.add(ThrottledReply(MockReply("*a " * 330_000 + "The end", chunk_size=500), 0.002))

    async def read_until_end(socket):
        while "The end" not in await socket.receive_str():
            pass

    async with member.create_session() as http:
        sockets = [await http.ws_connect(f"/ws/conversations/{member.chat}/", max_msg_size=0) for _ in range(20)]
        member.api.send(member.chat)
        await asyncio.gather(*map(read_until_end, sockets))
    return {"tabs": len(sockets)}


async def approve_suspended_runs(member):
    api, runs, calls, max_running_count = member.api, [], [], 0
    for _ in range(20):
        member.script.add(MockReply(calls=[MockCall("weather", {"city": "Omsk"})]))
        chat = api.create_conversation(member.assistant)
        runs.append(api.wait_for_run(api.send(chat))["id"])
        calls += api.get_calls(chat)
    member.script.add(*[ThrottledReply(MockReply("word " * 20, chunk_size=5), 0.1)] * 20)
    for call in calls:
        api.post(f"tool-calls/{call['id']}/approve/")
    while runs:
        # Newest first, so that a run and the later one that takes its slot are never both counted.
        statuses = {run: api.get(f"runs/{run}/")["status"] for run in sorted(runs, reverse=True)}
        max_running_count = max(max_running_count, [*statuses.values()].count("running"))
        runs = [run for run, status in statuses.items() if status in ACTIVE_STATUSES]
    return {"max_running": max_running_count}


async def import_conversation(http, messages):
    """Return the id of a new conversation whose one branch is `messages`, a list of roles with their parts."""
    entries = [{"parent": index - 1 if index else None, **message} for index, message in enumerate(messages)]
    document = {"format": "toolchat-conversation", "version": 1, "title": "Long", "leaf": len(entries) - 1}
    form = aiohttp.FormData()
    form.add_field("file", io.BytesIO(json.dumps(document | {"messages": entries}).encode()), filename="chat.json")
    return (await (await http.post("/api/conversations/import/", data=form, raise_for_status=True)).json())["id"]


def build_message(role, text, **fields):
    return {"role": role, "parts": [{"kind": "text", "text": text}], **fields}


def use_imported_history(reply_text, turn_count, conversation_count):
    """Import long conversations, then read, export, search and continue them all at once."""

    async def generate_load(member):
        messages = [build_message("user", "Question"), build_message("assistant", reply_text)] * turn_count
        member.script.default = MockReply("Done.")
        async with member.create_session() as http:
            chats = [await import_conversation(http, messages) for _ in range(conversation_count)]
        runs = [member.api.send(chat) for chat in chats]
        metrics = await read_all_endpoints(replace(member, chat=chats[0]), repeat_count=2)
        return metrics | {"completed_runs": sum(member.api.wait_for_run(run)["status"] == "completed" for run in runs)}

    return generate_load


async def open_continued_reply(member):
    """A reply that was truncated and continued 999 times reads as one text of 4 MB."""
    replies = [build_message("assistant", WIDE_TEXT[:3999], ending="length")] * 1000
    async with member.create_session() as http:
        member = replace(member, chat=await import_conversation(http, [build_message("user", "Question"), *replies]))
    return await open_tabs(member) | await read_all_endpoints(member, repeat_count=2)


async def watch_large_results(member):
    """Fifty JSON sockets on a turn with 256 results of 50,000 characters."""
    member.script.tool_responses["/lookup"] = ToolResponse("word " * 10_000)
    member.script.add(*[MockReply(calls=[MockCall("lookup", {"city": "Omsk"})] * 64)] * 4, MockReply("Done."))
    member.api.wait_for_run(member.api.send(member.chat))

    async def open_socket():
        socket = await http.ws_connect(f"/ws/conversations/{member.chat}/?format=json", max_msg_size=0)
        assert (await socket.receive_json())["type"] == "state"
        return socket

    async with member.create_session() as http:
        return {"sockets": len(await asyncio.gather(*(open_socket() for _ in range(50))))}


def call_tool(name, call_count, response=None, user_count=3):
    """Each of `user_count` users gets a reply with `call_count` calls."""

    async def generate_load(member):
        member.script.tool_responses[f"/{name}"] = response
        calls = MockReply(calls=[MockCall(name, {"city": "Omsk"})] * call_count)
        member.script.default = lambda request: MockReply("Done.") if "result" in request.kinds else calls
        chats = {api: api.create_conversation(member.assistant) for api in (member.api, *member.peers)[:user_count]}
        for api, run in [(api, api.send(chat)) for api, chat in chats.items()]:
            api.wait_for_run(run, timeout_seconds=180)
        statuses = [call["status"] for api, chat in chats.items() for call in api.get_calls(chat)]
        return {f"calls_{status}": count for status, count in Counter(statuses).items()}

    return generate_load


def call_compressed_tool(member):
    body = gzip.compress(gzip.compress(bytes(100 * 2**20)) * 10)
    return call_tool("lookup", 1, ToolResponse(body, headers={"Content-Encoding": "gzip, gzip"}), user_count=1)(member)


SCENARIOS = {
    "member-19-mb-reply": create_scenario(open_tabs, "*a ", 19 * 2**20 // 3, 1),
    "member-1-mb-chat": create_scenario(open_tabs, MARKDOWN_TEXT, 2**20 // 20 // len(MARKDOWN_TEXT), 20),
    "member-api-and-exports": create_scenario(read_all_endpoints, "*a ", 19 * 2**20 // 3, 1),
    "member-stalled-downloads": create_scenario(stall_downloads, "*a ", 19 * 2**20 // 3, 1),
    "member-57-mb-json": create_scenario(post_invalid_json(19 * 2**20)),
    "member-2-mb-json": create_scenario(post_invalid_json(690_000)),
    "member-3000-sockets": create_scenario(open_sockets),
    "member-costly-stream": create_scenario(watch_costly_stream),
    "member-nested-json": create_scenario(post_invalid_json(9000, b"[" * 100 + b"]" * 100, 30)),
    "member-60-mb-histories": create_scenario(use_imported_history(WIDE_TEXT, 15, 5)),
    "member-50000-messages": create_scenario(use_imported_history("word", 25_000, 5)),
    "member-continued-reply": create_scenario(open_continued_reply),
    "member-json-sockets": create_scenario(watch_large_results),
    "member-5-mb-select": create_scenario(
        call_tool("select", 2, ToolResponse("[" + "[[[[[1.5]]]]]," * 370_000 + "1]"))
    ),
    "member-nested-gzip": create_scenario(call_compressed_tool),
    "member-300-mb-cell": query_large_cell,
    "member-endless-queries": create_scenario(call_tool("query", 8, user_count=1), add_tools=add_sqlite_tool),
    "member-20-approvals": create_scenario(approve_suspended_runs),
}
