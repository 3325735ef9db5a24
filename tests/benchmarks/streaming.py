"""Concurrent runs on the browser's path: POST a message, and read the reply from the page's socket.

The provider and the clients share this process, and so its clock. CPU and memory are the server's.
"""

import asyncio
import re
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
import psutil
from aiohttp import web

from tests.support.provider import PROTOCOLS_BY_PATH, MockCall, MockReply

WORD_PATTERN = re.compile(r"wq(\d{5})x")
QUESTION_PATTERN = re.compile(rb"Question (\d+)\.")
DELTA_LENGTH = 10  # characters in a delta


def build_numbered_words(word_count, words_per_line=60, line_end="\n\n"):
    return "".join(
        f"wq{index:05}x" + (line_end if index % words_per_line == words_per_line - 1 else ", ")
        for index in range(word_count)
    )


def build_reply(reply_kind, delta_count):
    match reply_kind:
        case "reasoning":
            return MockReply("Done.", reasoning=build_numbered_words(delta_count), chunk_size=DELTA_LENGTH)
        case "arguments":
            return MockReply(
                calls=[MockCall("note", '{"notes":"' + build_numbered_words(delta_count, line_end=". ") + '"}')],
                chunk_size=DELTA_LENGTH,
            )
        case "code":
            return MockReply(
                "```python\n" + build_numbered_words(delta_count, 2, ",\n") + "```", chunk_size=DELTA_LENGTH
            )
    return MockReply(build_numbered_words(delta_count), chunk_size=DELTA_LENGTH)


def get_percentile_ms(seconds, quantile):
    return round(sorted(seconds)[int(quantile * (len(seconds) - 1))] * 1000, 1)


def get_cpu_seconds(node):
    return sum(psutil.Process(node.process.pid).cpu_times()[:2])


def get_memory_mib(node):
    return psutil.Process(node.process.pid).memory_info().rss // 2**20


@dataclass
class StreamStats:
    sent_at: list = field(default_factory=list)
    received_indexes: set = field(default_factory=set)
    lags: list = field(default_factory=list)
    first_text_seconds: float = float("inf")
    socket_bytes: int = 0


@dataclass
class StreamingLoad:
    stream_count: int = 100
    delta_count: int = 500
    deltas_per_second: float = 50
    ramp_seconds: float = 5
    history_length: int = 0
    protocol: str = "chat_completions"
    reply_kind: str = "text"
    tools: tuple = ()

    async def collect_metrics(self, node, api, background_load=None):
        """`background_load` is a coroutine function that takes the HTTP session and runs concurrently."""
        self.reply = build_reply(self.reply_kind, self.delta_count)
        self.packets = [
            (frame, bool(WORD_PATTERN.search(frame.decode()))) for frame in self.reply.encode_frames(self.protocol)
        ]
        self.pending_streams = {}
        connector = aiohttp.TCPConnector(limit=0)
        async with (
            self._run_provider() as url,
            aiohttp.ClientSession(api.url, headers=api.headers, connector=connector) as http,
        ):
            chats = await asyncio.to_thread(self._create_conversations, api, url)
            sockets = [await http.ws_connect(f"/ws/conversations/{chat}/", max_msg_size=0) for chat in chats]
            await asyncio.sleep(0.5)
            initial_cpu_seconds = get_cpu_seconds(node)
            background_task = background_load and asyncio.create_task(background_load(http))
            delays = [self.ramp_seconds * index / len(chats) for index in range(len(chats))]
            results = await asyncio.gather(
                *map(self._send_and_receive, [http] * len(chats), chats, sockets, delays, strict=False)
            )
            if background_task and not background_task.cancel():
                background_task.result()
            await asyncio.sleep(1)
            cpu_seconds, memory_mib = get_cpu_seconds(node) - initial_cpu_seconds, get_memory_mib(node)
            mismatch_count = await asyncio.to_thread(lambda: sum(not self._is_stored(api, chat) for chat in chats))
        return {
            "cpu_us_per_delta": round(cpu_seconds / len(chats) / self.delta_count * 1e6, 1),
            "first_text_ms_p50": get_percentile_ms([stream.first_text_seconds for stream in results], 0.5),
            "first_text_ms_p95": get_percentile_ms([stream.first_text_seconds for stream in results], 0.95),
            "lag_ms_p95": get_percentile_ms([lag for stream in results for lag in stream.lags], 0.95),
            "socket_kb_per_answer": round(sum(stream.socket_bytes for stream in results) / len(chats) / 1000, 1),
            "deltas_lost": sum(self.delta_count - len(stream.received_indexes) for stream in results),
            "stored_mismatches": mismatch_count,
            "memory_mib": memory_mib,
        }

    def _create_conversations(self, api, url):
        assistant = api.add_assistant(url, self.tools, self.protocol)
        warm_up_chat, *chats = [api.create_conversation(assistant) for _ in range(self.stream_count + 1)]
        for chat in [warm_up_chat, *chats * (self.history_length // 2)]:
            api.wait_for_run(api.send(chat, "An earlier question. " * 8))
        return chats

    def _is_stored(self, api, chat):
        last_messages = api.get_messages(chat)[-2:]
        stored_text = str(
            [
                (message["text"], message["reasoning"], [call["arguments"] for call in message["tool_calls"]])
                for message in last_messages
            ]
        )
        return [int(index) for index in WORD_PATTERN.findall(stored_text)] == list(range(self.delta_count))

    async def _send_and_receive(self, http, chat, socket, delay):
        await asyncio.sleep(delay)
        stream = self.pending_streams[chat] = StreamStats()
        posted_at = time.monotonic()
        question = {"text": f"Question {chat}."}
        post_task = asyncio.ensure_future(http.post(f"/api/conversations/{chat}/messages/", json=question))
        async with asyncio.timeout(self.delta_count / self.deltas_per_second + 120):
            async for frame in socket:
                stream.socket_bytes += len(frame.data)
                if new_indexes := set(map(int, WORD_PATTERN.findall(frame.data))) - stream.received_indexes:
                    stream.first_text_seconds = min(stream.first_text_seconds, time.monotonic() - posted_at)
                    stream.lags.append(time.monotonic() - stream.sent_at[min(new_indexes)])
                    stream.received_indexes |= new_indexes
                if self.delta_count - 1 in stream.received_indexes:
                    break
        async with await post_task as response:
            response.raise_for_status()
        return stream

    @asynccontextmanager
    async def _run_provider(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post(f"/v1/{{path:{'|'.join(PROTOCOLS_BY_PATH)}}}", self._stream_reply)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def _stream_reply(self, request):
        question_match = QUESTION_PATTERN.search(await request.read())
        stream = question_match and self.pending_streams.pop(int(question_match[1]), None)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        if not stream:
            await response.write(
                b"".join(MockReply("An earlier answer. " * 40, chunk_size=1000).encode_frames(self.protocol))
            )
            return response
        started_at = time.monotonic()
        for packet, has_word in self.packets:
            if has_word and len(stream.sent_at) < self.delta_count:
                await asyncio.sleep(started_at + len(stream.sent_at) / self.deltas_per_second - time.monotonic())
                stream.sent_at.append(time.monotonic())
            await response.write(packet)
        return response
