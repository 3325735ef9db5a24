"""/messages streams, thinking and provider-side tools."""

from dataclasses import replace
from decimal import Decimal

import pytest

from chat.llm.errors import ProviderError
from chat.llm.history_converter import CONTINUE_PROMPT
from chat.llm.parts import Call, Citation, ServerCall, Text
from chat.llm.reply import Stop, Usage
from tests.llm.helpers import CHAT, HELLO, MESSAGES, build_model, capture_request, encode_json, read_reply, read_turn
from tests.support.provider import MockCall, MockReply, encode_sse
from tests.support.streams import generate_block_events

SEARCH_CALL = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
QUERY_DELTAS = [{"type": "input_json_delta", "partial_json": '{"query": "Omsk"}'}]
SEARCH_RESULT = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"encrypted_content": "X"}]}


def build_text_block(text, *deltas):
    return {"type": "text", "text": ""}, [*deltas, {"type": "text_delta", "text": text}]


def build_stream(*blocks, stop="end_turn", usage=None):
    return encode_sse(*generate_block_events(blocks, stop, usage))


def get_block_types(message):
    return [block["type"] for block in message["content"]]


async def test_signed_and_redacted_thinking_are_replayed_but_unsigned_thinking_and_blank_text_are_not():
    omitted = {"type": "thinking", "thinking": ""}, [{"type": "signature_delta", "signature": "SIG"}]
    redacted = {"type": "redacted_thinking", "data": "X"}
    unsigned = {"type": "thinking", "thinking": "hmm", "signature": ""}
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}, "caller": {"type": "direct"}}
    model_turn = await read_turn(
        build_stream(omitted, (redacted, []), (unsigned, []), build_text_block(" "), (call, [])), MESSAGES
    )
    assert capture_request(MESSAGES, HELLO, model_turn).items[1]["content"] == [
        omitted[0] | {"signature": "SIG"},
        redacted,
        call,
    ]


async def test_text_split_by_citations_is_one_part_and_is_replayed_as_blocks():
    source = {"url": "https://a.test", "title": "A", "encrypted_index": "X"}
    cited_block = build_text_block("snow", {"type": "citations_delta", "citation": source})
    model_turn = await read_turn(
        build_stream(
            (SEARCH_CALL, QUERY_DELTAS),
            (SEARCH_RESULT, []),
            build_text_block("Expect "),
            cited_block,
            build_text_block("."),
        ),
        MESSAGES,
    )
    assert model_turn.parts == (
        ServerCall("web_search", '{"query": "Omsk"}'),
        Text("Expect snow.", (Citation("https://a.test", "A"),)),
    )
    search, search_result, _, snow_block, _ = capture_request(MESSAGES, HELLO, model_turn, HELLO).items[1]["content"]
    assert (search["input"], search_result, snow_block["citations"]) == ({"query": "Omsk"}, SEARCH_RESULT, [source])


async def test_paused_search_is_resumed_only_by_same_model_in_next_request():
    paused_stream = build_stream(build_text_block("Looking."), (SEARCH_CALL, QUERY_DELTAS), stop="pause_turn")
    assert (await read_reply(paused_stream, MESSAGES)).stop is Stop.PAUSE
    paused_turn, resumed_turn = (
        await read_turn(paused_stream, MESSAGES),
        await read_turn(build_stream((SEARCH_RESULT, []), build_text_block("Snow.")), MESSAGES),
    )

    assert get_block_types(capture_request(MESSAGES, HELLO, paused_turn).items[-1]) == ["text", "server_tool_use"]
    merged_message = capture_request(MESSAGES, HELLO, paused_turn, resumed_turn, HELLO).items[1]
    assert get_block_types(merged_message) == ["text", "server_tool_use", "web_search_tool_result", "text"]
    assert get_block_types(capture_request(MESSAGES, HELLO, paused_turn, HELLO).items[1]) == ["text"]
    assert get_block_types(capture_request(MESSAGES, HELLO, resumed_turn, HELLO).items[1]) == ["text"]
    for other_model in (CHAT, build_model(MESSAGES, name="other")):
        assert capture_request(other_model, HELLO, paused_turn).get_texts("user") == ["Hello", CONTINUE_PROMPT]


async def test_usage_is_overwritten_field_by_field():
    events = list(generate_block_events([build_text_block("Hi")], usage={"input_tokens": 900}))
    events[-2]["usage"] = {"input_tokens": 20, "cache_read_input_tokens": 880, "credits_consumed": 76}
    events.insert(-1, {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 7}})
    assert (await read_reply(encode_sse(*events), MESSAGES)).usage == Usage(900, 7, 880, cost=Decimal(76))


async def test_truncated_call_is_stored_verbatim_and_replayed_with_empty_arguments():
    truncated_reply = MockReply(calls=[MockCall("f", '{"t": "Dear Ma', "a")], stop="length")
    assert (await read_reply(truncated_reply, MESSAGES)).stop is Stop.LENGTH
    model_turn = await read_turn(truncated_reply, MESSAGES)
    assert model_turn.parts == (Call("a", "f", '{"t": "Dear Ma'),)
    assert capture_request(MESSAGES, HELLO, model_turn).get_texts("call") == ["{}"]


async def test_schema_enforcement_failure_is_retryable():
    with pytest.raises(ProviderError) as error_info:
        await read_reply(build_stream(build_text_block("Hi"), stop="schema_enforcement_failed"), MESSAGES)
    assert error_info.value.retryable


async def test_non_streaming_response_is_parsed():
    content = [{"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}]
    reply = await read_reply(encode_json({"content": content, "stop_reason": "tool_use"}), MESSAGES)
    assert reply.parts == (Text("Hi"), Call("a", "f", '{"n": 1}'))


@pytest.mark.parametrize("limit", [None, 1025, 4000])
def test_thinking_budget_is_less_than_max_tokens(limit):
    body = capture_request(build_model(MESSAGES, thinking="budget"), effort="max", max_output_tokens=limit).body
    assert 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"]


async def test_thinking_budget_is_omitted_in_loop_started_without_thinking():
    budget_model = build_model(MESSAGES, thinking="budget")
    plain_turn = await read_turn(MockReply(calls=[MockCall("f")]), MESSAGES)
    thinking_turn = await read_turn(MockReply(calls=[MockCall("f")], reasoning="Hm."), MESSAGES)
    assert "thinking" not in capture_request(budget_model, HELLO, plain_turn, effort="low").body
    assert "thinking" in capture_request(budget_model, HELLO, thinking_turn, plain_turn, effort="low").body
    assert (
        "thinking"
        in capture_request(
            budget_model, HELLO, plain_turn, await read_turn(MockReply("Hi"), MESSAGES), HELLO, effort="low"
        ).body
    )


def test_default_max_tokens_is_capped_by_model_limit():
    assert capture_request(replace(build_model(MESSAGES), max_output_tokens=4096)).body["max_tokens"] == 4096


async def test_cumulative_arguments_are_deduplicated():
    chunks = [{"type": "input_json_delta", "partial_json": text} for text in ('{"n":', '{"n":6}')]
    stream = encode_sse(
        *generate_block_events([({"type": "tool_use", "id": "a", "name": "f", "input": {}}, chunks)], "tool_use")
    )
    assert (await read_reply(stream, MESSAGES)).parts == (Call("a", "f", '{"n":6}'),)


async def test_provider_side_mcp_call_is_replayed_with_result():
    blocks = [
        {"type": "mcp_tool_use", "id": "m1", "name": "find", "server_name": "docs", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "m1", "content": []},
        {"type": "text", "text": "Hi"},
    ]
    model_turn = await read_turn(encode_sse(*generate_block_events([(block, []) for block in blocks])), MESSAGES)
    assert capture_request(MESSAGES, HELLO, model_turn, HELLO).items[1]["content"] == blocks
