import json

import httpx

from chat.llm import encoding
from chat.llm.client import Attempt
from chat.llm.dialect import Dialect
from chat.llm.parts import Call, ModelTurn, Result, UserTurn
from chat.llm.request import Model, Request, ToolSpec
from tests.support.provider import MockReply, ModelRequest, build_chunk, encode_sse

CHAT, RESPONSES, MESSAGES = "chat_completions", "responses", "messages"
API_KEY = "sk-a-rather-secret-key"
STREAM_END = encode_sse(build_chunk("stop"), "[DONE]")
WEATHER = ToolSpec("weather", "The weather now", {"type": "object", "properties": {"city": {"type": "string"}}})
HELLO = UserTurn("Hello")


def build_model(protocol=CHAT, base_url="http://127.0.0.1/v1", name="m", **dialect):
    return Model(1, protocol, base_url, name, API_KEY, Dialect(**dialect))


async def read_reply(stream, protocol=CHAT, deltas=None):
    """Parse a mock reply, bytes or a list of packets. No socket is used, so packet boundaries are preserved."""
    if isinstance(stream, MockReply):
        stream = stream.encode_frames(protocol)

    async def generate_packets():
        for packet in [stream] if isinstance(stream, bytes) else stream:
            yield packet

    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=generate_packets()))
    async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
        on_delta = ([] if deltas is None else deltas).append
        return await Attempt(build_model(protocol), Request([HELLO]), {}).send(client, on_delta, 30)


async def read_turn(stream, protocol=CHAT):
    """Return the reply in `stream` as a ModelTurn with a result for each call."""
    reply = await read_reply(stream, protocol)
    results = tuple(Result(f"result of {part.name}") for part in reply.parts if isinstance(part, Call))
    return ModelTurn(reply.parts, results, reply.native)


def capture_request(model, *turns, **fields):
    """Encode a request and assert that the strict mock provider accepts it. `model` is a Model or a protocol."""
    model = build_model(model) if isinstance(model, str) else model
    request = ModelRequest(model.protocol, bytes(encoding.encode_request(model, Request(turns or [HELLO], **fields))))
    assert request.validation_error is None
    return request


def join_deltas(deltas):
    texts = {}
    for delta in deltas:
        texts[delta.part] = texts.get(delta.part, "") + delta.text
    assert list(texts) == list(range(len(texts)))
    return list(texts.values())


def get_part_texts(reply):
    return [part.text if hasattr(part, "text") else part.arguments for part in reply.parts]


def encode_json(value):
    return json.dumps(value, indent=1).encode()
