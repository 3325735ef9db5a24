"""CPU time to read a delta and to encode a long request: python -m tests.benchmarks.wire_formats"""

import asyncio
import time

from chat.llm import encoding
from chat.llm.request import PROTOCOLS, Request, ToolSpec
from tests.llm.helpers import HELLO, build_model, read_reply, read_turn
from tests.support.provider import MockCall, MockReply

DELTA_COUNT = 100_000
PROPERTIES = {f"field_{index}": {"type": "string", "description": "What this field is for"} for index in range(10)}
TOOLS = [
    ToolSpec(f"tool_{index}", "What it does", {"type": "object", "properties": PROPERTIES}) for index in range(128)
]


async def measure_delta_us(protocol):
    packets = MockReply("слово " * DELTA_COUNT, chunk_size=6).encode_frames(protocol)
    started_at = time.process_time()
    await read_reply(packets, protocol)
    return (time.process_time() - started_at) / DELTA_COUNT * 1e6


async def measure_encoding_ms(protocol, turn_count):
    call_turn = await read_turn(
        MockReply("Looking it up.", [MockCall("tool_0", {"field_0": "Omsk"})], "thought " * 40), protocol
    )
    text_turn = await read_turn(MockReply("answer " * 100), protocol)
    request = Request([HELLO, call_turn, text_turn] * (turn_count // 3) + [HELLO], tools=TOOLS)
    durations = []
    for _ in range(5):
        started_at = time.process_time()
        encoding.encode_request(build_model(protocol), request)
        durations.append(time.process_time() - started_at)
    return min(durations) * 1e3


async def main():
    for protocol in PROTOCOLS:
        delta_us = await measure_delta_us(protocol)
        short_ms, long_ms = [await measure_encoding_ms(protocol, turn_count) for turn_count in (2000, 20_000)]
        print(
            f"{protocol:17} {delta_us:.1f} µs a delta, {short_ms:.0f} ms for 2,000 turns, {long_ms:.0f} ms for 20,000"
        )


if __name__ == "__main__":
    asyncio.run(main())
