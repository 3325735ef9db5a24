"""Property tests over generated streams, histories and schemas."""

import asyncio
import json
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from chat.llm import encoding
from chat.llm.dialect import Dialect
from chat.llm.errors import ProviderError
from chat.llm.history_converter import CONTINUE_PROMPT
from chat.llm.parts import ModelTurn, Text, UserTurn, join_reasoning_parts, join_text_parts
from chat.llm.request import PROTOCOLS, Request
from chat.llm.schemas import list_schema_changes, simplify_schema
from tests.llm.helpers import WEATHER, build_model, capture_request, get_part_texts, join_deltas, read_reply, read_turn
from tests.support.files import build_file
from tests.support.provider import MockCall, MockReply, encode_sse

seeded_settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)

protocols = st.sampled_from(PROTOCOLS)
texts = st.text('aя😀 \n\r\0\u2028"\\{}', max_size=12)
tool_calls = st.builds(
    MockCall,
    name=st.sampled_from(["weather", "a b", "я" * 70]),
    arguments=st.sampled_from(["", "{}", '{"city": "Омск"}', '{"city": "Om', "[]", "null"]),
    id=st.sampled_from(["", "a", "functions.f:0", "x" * 70]),
)
replies = st.builds(
    MockReply,
    text=texts,
    calls=st.lists(tool_calls, max_size=3),
    reasoning=texts,
    stop=st.sampled_from(["length", "refusal"]),  # either may be empty
    chunk_size=st.integers(1, 9),
)


@seeded_settings
@given(replies, protocols, st.sampled_from([b"\n", b"\r\n", b"\r"]), st.integers(1, 40))
def test_any_chunking_gives_the_same_reply(mock_reply, protocol, newline, chunk_size):
    mock_reply.stop = "length"
    stream = b"".join(mock_reply.encode_frames(protocol))
    converted_stream, deltas = stream.replace(b"\n", newline), []
    reply = asyncio.run(
        read_reply(
            [converted_stream[offset : offset + chunk_size] for offset in range(0, len(converted_stream), chunk_size)],
            protocol,
            deltas,
        )
    )
    assert reply == asyncio.run(read_reply(stream, protocol))
    assert (join_text_parts(reply.parts), join_reasoning_parts(reply.parts)) == (mock_reply.text, mock_reply.reasoning)
    assert [call.arguments for call in ModelTurn(reply.parts).calls] == [call.raw for call in mock_reply.calls]
    assert join_deltas(deltas) == get_part_texts(reply)


invalid_values = st.sampled_from([None, 7, True, "", "x", [], [None], [{}], {}, {"type": []}, 1e300])


@settings(seeded_settings, max_examples=300)
@given(protocols, invalid_values, st.data())
def test_any_field_of_the_wrong_type_gives_an_error_or_a_reply_that_can_be_replayed(protocol, value, data):
    frames = MockReply("Hi", [MockCall("f")], "Hm").encode_frames(protocol)
    events = [json.loads(frame.partition(b"data: ")[2]) for frame in frames if b"[DONE]" not in frame]
    node = events
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = value
    try:
        model_turn = asyncio.run(read_turn(encode_sse(*map(json.dumps, events)), protocol))
    except ProviderError:
        return
    for model in (protocol, build_model(protocol, name="other")):
        assert encoding.encode_request(
            build_model(model) if isinstance(model, str) else model, Request([UserTurn("Hi"), model_turn])
        )


turns = st.one_of(
    st.builds(UserTurn, texts, st.sampled_from([(), (build_file("a.png", "image/png", b"x"),)])),
    st.builds(lambda text: ModelTurn((Text(text),)), texts),
    st.builds(lambda mock_reply, protocol: asyncio.run(read_turn(mock_reply, protocol)), replies, protocols),
)
dialects = st.fixed_dictionaries(
    {
        "short_call_ids": st.booleans(),
        "calls_last": st.booleans(),
        "history_needs_tools": st.booleans(),
        "cache_marks": st.sampled_from(["usual", "blocks"]),
    }
)


@seeded_settings
@given(st.lists(turns, max_size=6), dialects, st.integers(0, 3), st.sampled_from([(), (WEATHER,)]))
def test_any_history_is_valid_in_every_format_and_has_stable_prefix(history, dialect, reasoning_from, tools):
    history = [UserTurn("Hi"), *history]
    for protocol in PROTOCOLS:
        model, fields = build_model(protocol, **dialect), {"tools": tools, "reasoning_from": reasoning_from}
        assert capture_request(model, *history, **fields).raw == capture_request(model, *history, **fields).raw
        assert capture_request(build_model(protocol, alternate_roles=True), *history).kinds
        histories = [
            capture_request(model, *history[:turn_count], **fields).history for turn_count in range(1, len(history) + 1)
        ]
        for previous_entries, next_entries in pairwise(
            [entry[:4] for entry in entries if entry.kind != "file"] for entries in histories
        ):
            # A following user turn replaces the continue prompt.
            stable_prefix = previous_entries[:-1] if previous_entries[-1][1] == CONTINUE_PROMPT else previous_entries
            assert next_entries[: len(stable_prefix)] == stable_prefix


schemas = st.recursive(
    st.sampled_from(
        [
            True,
            {},
            {"type": "array"},
            {"type": ["string", "integer", "null"], "pattern": "a", "format": "uri"},
            {"$ref": "#"},
            {"$ref": "#/properties/a"},
            {"const": 1, "nullable": True},
            {"required": ["a"]},
        ]
    ),
    lambda inner: st.one_of(
        st.fixed_dictionaries({"properties": st.dictionaries(st.sampled_from(["a", "type", "я"]), inner)}),
        st.fixed_dictionaries({"type": st.just("array"), "items": inner}),
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=2)),
    ),
    max_leaves=8,
)


@seeded_settings
@given(schemas.filter(lambda schema: schema is not True), protocols, st.sampled_from(["usual", "basic", "grammar"]))
def test_simplified_schema_is_valid_and_simplification_is_idempotent(schema, protocol, rules):
    dialect = Dialect(schema_rules=rules)
    result = simplify_schema(schema, protocol, dialect)
    Draft202012Validator.check_schema(result)
    assert list_schema_changes(result, protocol, dialect) == []
