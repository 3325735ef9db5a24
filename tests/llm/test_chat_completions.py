"""Parsing of /chat/completions streams, including the deviations of real servers."""

from decimal import Decimal

import pytest

from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call, Citation, ModelTurn, Reasoning, Text, join_text_parts
from chat.llm.reply import Stop, Usage
from tests.llm.helpers import (
    CHAT,
    HELLO,
    STREAM_END,
    build_model,
    capture_request,
    encode_json,
    get_part_texts,
    join_deltas,
    read_reply,
    read_turn,
)
from tests.support.provider import build_chunk, encode_sse

HI_CHUNK = encode_sse(build_chunk(content="Hi"))


def build_text_stream(*chunks):
    return encode_sse(*(build_chunk(content=text) for text in chunks)) + STREAM_END


def build_call_chunk(arguments="", name=None, **fields):
    return build_chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


TEXT_CASES = {
    "Unicode line separators": (build_text_stream("a\u2028b\u2029c\x85d\x0ce"), "a\u2028b\u2029c\x85d\x0ce"),
    "keep-alives": (b":\n\n: busy\n\ndata:\n\ndata: : keepalive\n\nid: 1\nretry: 5\n\n" + HI_CHUNK + STREAM_END, "Hi"),
    "no space after the colon": ((HI_CHUNK + STREAM_END).replace(b"data: ", b"data:"), "Hi"),
    "CRLF": ((HI_CHUNK + STREAM_END).replace(b"\n", b"\r\n"), "Hi"),
    "CR": ((HI_CHUNK + STREAM_END).replace(b"\n", b"\r"), "Hi"),
    "byte order mark": (b"\xef\xbb\xbf" + HI_CHUNK + STREAM_END, "Hi"),
    "data on two lines": (HI_CHUNK.replace(b' "choices"', b'\ndata: "choices"') + STREAM_END, "Hi"),
    "split surrogates": (build_text_stream("a\ud83d", "\ude00b"), "a😀b"),
    "lone surrogates": (build_text_stream("\ude00a\ud83d", "b\ud83d"), "\ufffda\ufffdb\ufffd"),
    "NUL": (build_text_stream("a\0b"), "a\0b"),
    "no choices": (
        encode_sse({"choices": []}, {"choices": None}, {}, {"choices": [{"delta": None}]}) + HI_CHUNK + STREAM_END,
        "Hi",
    ),
    "no end marker": (HI_CHUNK + encode_sse(build_chunk("stop")), "Hi"),
    "no finish reason": (HI_CHUNK + encode_sse("[DONE]"), "Hi"),
    "no last blank line": (HI_CHUNK + b"data: [DONE]", "Hi"),
    "lists and strings": (build_text_stream([{"type": "text", "text": "H"}], None, "i"), "Hi"),
    "refusal text": (encode_sse(build_chunk(content=None, refusal="No")) + STREAM_END, "No"),
    "a choice index that counts up": (
        HI_CHUNK + encode_sse({"choices": [{"index": 1, "delta": {"content": "!"}}]}) + STREAM_END,
        "Hi!",
    ),
    "the finish reason inside the delta": (HI_CHUNK + encode_sse(build_chunk(finish_reason="stop")), "Hi"),
    "cut off in the usage": (HI_CHUNK + encode_sse(build_chunk("stop")) + b'data: {"usage": {"pro', "Hi"),
    "untrimmed": (build_text_stream("\n ", " Hi \n"), "\n  Hi \n"),
}


@pytest.mark.parametrize("case", TEXT_CASES)
async def test_text_is_parsed_from_stream_variants(case):
    stream, text = TEXT_CASES[case]
    deltas = []
    assert (await read_reply(stream, deltas=deltas)).parts == (Text(text),)
    assert join_deltas(deltas) == [text]
    assert capture_request(CHAT, HELLO, await read_turn(stream), HELLO).get_entries("assistant")


ARGS_1, ARGS_2 = '{"n":1}', '{"n":2}'
CALL_CASES = {
    "no index": (
        [build_call_chunk(ARGS_1[:3], "f", id="a"), build_call_chunk(ARGS_1[3:], id="")],
        [("a", "f", ARGS_1)],
    ),
    "neither index nor id": (
        [build_call_chunk(ARGS_1, "f"), build_call_chunk(ARGS_2, "f")],
        [("", "f", ARGS_1), ("", "f", ARGS_2)],
    ),
    "an index only later": (
        [build_call_chunk(ARGS_1[:3], "f", id="a"), build_call_chunk(ARGS_1[3:], index=0)],
        [("a", "f", ARGS_1)],
    ),
    "first index is 3": ([build_call_chunk(ARGS_1, "f", id="a", index=3)], [("a", "f", ARGS_1)]),
    "interleaved": (
        [
            build_call_chunk("{", "f", id="a", index=0),
            build_call_chunk(ARGS_2, "g", id="b", index=1),
            build_call_chunk(ARGS_1[1:], index=0),
        ],
        [("a", "f", ARGS_1), ("b", "g", ARGS_2)],
    ),
    "all at index 0": (
        [
            build_call_chunk(ARGS_1, "f", id="a", index=0),
            build_call_chunk("{", "g", id="b", index=0),
            build_call_chunk(ARGS_2[1:], index=0),
        ],
        [("a", "f", ARGS_1), ("b", "g", ARGS_2)],
    ),
    "interleaved at index 0": (
        [
            build_call_chunk("{", "f", id="a", index=0),
            build_call_chunk(ARGS_2, "g", id="b", index=0),
            build_call_chunk(ARGS_1[1:], id="a", index=0),
        ],
        [("a", "f", ARGS_1), ("b", "g", ARGS_2)],
    ),
    "all at 0 without ids": (
        [build_call_chunk(ARGS_1, "f", index=0), build_call_chunk(ARGS_2, "f", index=0)],
        [("", "f", ARGS_1), ("", "f", ARGS_2)],
    ),
    "id and name repeated": (
        [build_call_chunk(fragment, "f", id="a", index=0) for fragment in ARGS_1],
        [("a", "f", ARGS_1)],
    ),
    "a new id on each chunk": (
        [build_call_chunk("{", "f", id="a", index=0), build_call_chunk(ARGS_1[1:], id="b", index=0)],
        [("a", "f", ARGS_1)],
    ),
    "the name comes late": (
        [build_call_chunk(id="a", index=0), build_call_chunk(ARGS_1, "f", index=0)],
        [("a", "f", ARGS_1)],
    ),
    "one id twice": (
        [build_call_chunk(ARGS_1, "f", id="a", index=0), build_call_chunk(ARGS_2, "f", id="a", index=1)],
        [("a", "f", ARGS_1), ("a", "f", ARGS_2)],
    ),
    "blank arguments": ([build_call_chunk("", "f", id="a", index=0)], [("a", "f", "")]),
    "parsed arguments": ([build_call_chunk({"n": 1}, "f", id="a", index=0)], [("a", "f", '{"n": 1}')]),
    "cumulative": (
        [build_call_chunk(ARGS_1[:length], "f", id="a", index=0) for length in (2, 5, 7)],
        [("a", "f", ARGS_1)],
    ),
    "resent": (
        [build_call_chunk(fragment, "f", id="a", index=0) for fragment in (ARGS_1[:2], ARGS_1[2:], ARGS_1)],
        [("a", "f", ARGS_1)],
    ),
    "a placeholder first": (
        [build_call_chunk("{}", "f", id="a", index=0), build_call_chunk(ARGS_1, index=0)],
        [("a", "f", ARGS_1)],
    ),
    "valid repeated chunks": (
        [build_call_chunk(fragment, "f", id="a", index=0) for fragment in ('{"n":1', "00", "00", "}")],
        [("a", "f", '{"n":10000}')],
    ),
    "truncated": ([build_call_chunk('{"t":"Dear Ma', "f", id="a", index=0)], [("a", "f", '{"t":"Dear Ma')]),
    "a leaked token": (
        [build_call_chunk(ARGS_1, "f<|channel|>final", id="a", index=0)],
        [("a", "f<|channel|>final", ARGS_1)],
    ),
}


@pytest.mark.parametrize("case", CALL_CASES)
async def test_calls_are_stored_verbatim_and_replayed_in_valid_form(case):
    fragments, calls = CALL_CASES[case]
    model_turn = await read_turn(encode_sse(*fragments) + STREAM_END)
    assert model_turn.parts == tuple(Call(*call) for call in calls)
    assert len(capture_request(CHAT, HELLO, model_turn).get_entries("result")) == len(calls)


async def test_call_name_is_emitted_before_arguments():
    deltas = []
    await read_reply(
        encode_sse(build_call_chunk("", "f", id="a", index=0), build_call_chunk(ARGS_1, index=0)) + STREAM_END,
        deltas=deltas,
    )
    assert deltas == [(0, "call", "", "f"), (0, "call", ARGS_1, "f")]


@pytest.mark.parametrize("signature_first", [False, True])
async def test_thought_signature_is_replayed_on_its_call(signature_first):
    extra_content = {"google": {"thought_signature": "SIG"}}
    events = [build_call_chunk(ARGS_1, "f", id="a"), build_chunk(tool_calls=[{"extra_content": extra_content}])]
    model_turn = await read_turn(
        encode_sse(*(reversed(events) if signature_first else events), build_call_chunk(ARGS_2, "f", id="b"))
        + STREAM_END
    )
    first_call, second_call = capture_request(build_model(signed_calls=True), HELLO, model_turn).items[1]["tool_calls"]
    assert first_call["extra_content"] == extra_content and "extra_content" not in second_call
    foreign_call, _ = capture_request(build_model(name="other", signed_calls=True), HELLO, model_turn).items[1][
        "tool_calls"
    ]
    assert foreign_call["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}


def build_details_stream(*fragments):
    return encode_sse(*(build_chunk(reasoning_details=[fragment]) for fragment in fragments))


async def test_reasoning_details_are_joined_into_the_entries_that_were_signed():
    text = {"type": "reasoning.text", "index": 0}
    encrypted = {"type": "reasoning.encrypted", "index": 0, "data": "X"}
    summary = {"type": "reasoning.summary", "index": 0}
    stream = (
        build_details_stream(encrypted, encrypted, summary | {"summary": "In "}, summary | {"summary": "short. "})
        + build_details_stream(
            text | {"text": "One ", "signature": ""}, text | {"text": "two. "}, text | {"signature": "S1"}
        )
        + build_details_stream(text | {"text": "Three."})
        + HI_CHUNK
        + build_details_stream(text | {"signature": "S2", "format": "anthropic-claude-v1"})
    )
    model_turn = await read_turn(stream + STREAM_END)
    assert model_turn.parts == (Reasoning("In short. One two. Three."), Text("Hi"))
    assert capture_request(CHAT, HELLO, model_turn, HELLO).items[1]["reasoning_details"] == [
        encrypted,
        encrypted,
        summary | {"summary": "In short. "},
        text | {"text": "One two. ", "signature": "S1"},
        text | {"text": "Three.", "signature": "S2", "format": "anthropic-claude-v1"},
    ]


async def test_unsigned_details_are_omitted_for_signed_formats():
    stream = (
        build_details_stream({"type": "reasoning.text", "text": "Hm", "format": "google-gemini-v1"})
        + HI_CHUNK
        + STREAM_END
    )
    assert capture_request(CHAT, HELLO, await read_turn(stream), HELLO).items[1]["reasoning_details"] == []


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_plain_reasoning_is_replayed_according_to_dialect(field):
    model_turn = await read_turn(
        encode_sse(build_chunk(**{field: "Ea"}), build_chunk(**{field: "sy."})) + HI_CHUNK + STREAM_END
    )
    plain_message = {"role": "assistant", "content": "Hi"}

    def replay_message(replay_mode, previous_turn=model_turn):
        return capture_request(build_model(reasoning_replay=replay_mode), HELLO, previous_turn, HELLO).items[1]

    assert model_turn.parts == (Reasoning("Easy."), Text("Hi"))
    assert replay_message("as_received") == plain_message | {field: "Easy."}
    assert replay_message("never") == plain_message
    assert replay_message("always") == plain_message | {"reasoning_content": "Easy."}
    assert replay_message("always", ModelTurn(model_turn.parts)) == plain_message | {"reasoning_content": " "}


THINK_TAG_CASES = {
    "split tags": (["\n<th", "ink>a<b</thi", "nk>Six."], [Reasoning("a<b"), Text("Six.")]),
    "never closed": (["<think>hmm</th"], [Reasoning("hmm</th")]),
    "not a tag": (["<th", "ree>"], [Text("<three>")]),
    "half a tag at the end": (["<th"], [Text("<th")]),
    "in mid-answer": (["Use <think>x</think>."], [Text("Use <think>x</think>.")]),
    "closing tag only": (["hmm\n</thi", "nk>Six."], [Reasoning("hmm\n"), Text("Six.")]),
    "closing tag mentioned": (["End it with `</think>`."], [Text("End it with `</think>`.")]),
    "closing tag in code": (["```\n</think>\n```"], [Text("```\n</think>\n```")]),
}


@pytest.mark.parametrize("case", THINK_TAG_CASES)
async def test_think_tags_are_split_off_for_display_only(case):
    chunks, parts = THINK_TAG_CASES[case]
    model_turn = await read_turn(build_text_stream(*chunks))
    assert list(model_turn.parts) == parts
    replayed_texts = capture_request(CHAT, HELLO, model_turn, HELLO).get_texts("assistant")
    assert replayed_texts == (["".join(chunks)] if join_text_parts(parts) else [])


async def test_thinking_parts_are_parsed_as_reasoning_and_retained_in_native_output():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}
    deltas = []
    reply = await read_reply(build_text_stream([thinking], "Six."), deltas=deltas)
    assert reply.parts == (Reasoning("hmm"), Text("Six.")) and join_deltas(deltas) == get_part_texts(reply)
    assert '"thinking"' in reply.native.output


async def test_citations_are_deduplicated_and_limited_to_http_urls():
    urls = ["https://a.test", "https://a.test", "javascript:alert(1)"]
    annotations = [{"type": "url_citation", "url_citation": {"url": url, "title": "A"}} for url in urls]
    reply = await read_reply(encode_sse(build_chunk(annotations=annotations)) + HI_CHUNK + STREAM_END)
    assert reply.parts == (Text("Hi", (Citation("https://a.test", "A"),)),)


USAGE_CASES = [
    (
        {
            "prompt_tokens": 90,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 80, "cache_write_tokens": 5},
            "completion_tokens_details": {"reasoning_tokens": 4},
            "cost": 0.1,
        },
        Usage(90, 9, 80, 5, 4, Decimal("0.1")),
    ),
    ({"prompt_tokens": 9, "prompt_cache_hit_tokens": 8, "cost_rub": "1.50"}, Usage(9, 0, 8, cost=Decimal("1.5"))),
    (
        {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 42, "cost_in_usd_ticks": 5 * 10**9},
        Usage(10, 32, cost=Decimal("0.5")),
    ),
    ({"prompt_tokens": "many", "completion_tokens": -1, "prompt_tokens_details": None, "cost": {}}, Usage()),
    ({"cost": 1e30}, Usage()),
]


@pytest.mark.parametrize(("usage_fields", "expected"), USAGE_CASES)
async def test_usage_after_finish_reason_is_parsed(usage_fields, expected):
    assert (
        await read_reply(HI_CHUNK + encode_sse(build_chunk("stop"), {"choices": [], "usage": usage_fields}, "[DONE]"))
    ).usage == expected


async def test_error_after_finish_reason_is_raised():
    error_event = {"error": {"code": 400, "message": "Token limit reached"}, "usage": {"prompt_tokens": 43}}
    with pytest.raises(ProviderError, match="Token limit reached") as error_info:
        await read_reply(HI_CHUNK + encode_sse(build_chunk("length"), error_event, "[DONE]"))
    assert error_info.value.kind is ProviderErrorKind.REFUSED


async def test_non_streaming_response_is_parsed():
    calls = [{"id": "a", "function": {"name": "f", "arguments": arguments}} for arguments in (ARGS_1, ARGS_1)]
    choice = {"message": {"content": "Hi", "tool_calls": calls}, "finish_reason": "length"}
    reply = await read_reply(encode_json({"choices": [choice], "usage": {"prompt_tokens": 3}}))
    assert reply.parts == (Text("Hi"), Call("a", "f", ARGS_1), Call("a", "f", ARGS_1))
    assert (reply.stop, reply.usage.input_tokens) == (Stop.LENGTH, 3)
