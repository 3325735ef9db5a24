"""Parsing of /responses streams, complete and with missing events."""

import pytest

from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call, Citation, Reasoning, ServerCall, Text
from chat.llm.reply import Usage
from tests.llm.helpers import (
    HELLO,
    RESPONSES,
    build_model,
    capture_request,
    encode_json,
    get_part_texts,
    join_deltas,
    read_reply,
    read_turn,
)
from tests.support.provider import encode_sse

CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": '{"n":1}'}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"}


def build_message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": fields.pop("annotations", [])}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content, **fields}


def build_event(name, index=0, **fields):
    return {"type": f"response.{name}", **({} if index is None else {"output_index": index}), **fields}


def build_done_events(*items):
    return [build_event("output_item.done", index, item=item) for index, item in enumerate(items)]


def build_completed_event(*output, **fields):
    return {"type": "response.completed", "response": {"status": "completed", "output": output, **fields}}


ADDED_CALL = build_event("output_item.added", item=CALL | {"arguments": ""})
TEXT_PART, CALL_PART = Text("Hi"), Call("a", "f", '{"n":1}')
PARTIAL_STREAM_CASES = {
    "an empty final output": (
        [*build_done_events(build_message("Hi"), CALL), build_completed_event()],
        [TEXT_PART, CALL_PART],
    ),
    "only the final output": ([build_completed_event(build_message("Hi"), CALL)], [TEXT_PART, CALL_PART]),
    "only deltas": ([build_event("output_text.delta", delta="Hi"), build_completed_event()], [TEXT_PART]),
    "arguments only when done": (
        [ADDED_CALL, build_event("function_call_arguments.done", arguments='{"n":1}'), build_completed_event()],
        [CALL_PART],
    ),
    "an empty snapshot": (
        [
            ADDED_CALL,
            build_event("function_call_arguments.delta", delta='{"n":1}'),
            *build_done_events(CALL | {"arguments": ""}),
        ],
        [CALL_PART],
    ),
    "an empty message": (
        [build_event("output_text.delta", delta="Hi"), *build_done_events(build_message("") | {"content": []})],
        [TEXT_PART],
    ),
    "ids that change": (
        [build_event("output_text.delta", item_id=id, delta=id) for id in "Hi"]
        + build_done_events(build_message("Hi")),
        [TEXT_PART],
    ),
    "every item at index 0": (
        [
            build_event("output_text.delta", delta="Hi"),
            *(event for id in "ab" for event in (ADDED_CALL, *build_done_events(CALL | {"call_id": id}))),
            *build_done_events(build_message("Hi")),
        ],
        [TEXT_PART, CALL_PART, Call("b", "f", '{"n":1}')],
    ),
    "a call only in a final output with different indexes": (
        [build_event("output_text.delta", delta="Hi"), build_completed_event(REASONING, build_message("Hi"), CALL)],
        [TEXT_PART, CALL_PART],
    ),
    "arguments only in the final output": (
        [*build_done_events(CALL | {"arguments": ""}), build_completed_event(CALL)],
        [CALL_PART],
    ),
    "no indexes": (
        [
            build_event("output_item.added", None, item=build_message("")),
            build_event("output_text.delta", None, delta="Hi"),
            build_event("output_item.added", None, item=CALL | {"arguments": ""}),
            build_event("function_call_arguments.delta", None, delta='{"n":1}'),
            build_event("output_text.done", None, text="Hi"),
            build_event("output_item.done", None, item=build_message("Hi")),
            build_event("output_item.done", None, item=CALL),
        ],
        [TEXT_PART, CALL_PART],
    ),
}


@pytest.mark.parametrize("case", PARTIAL_STREAM_CASES)
async def test_items_are_parsed_from_deltas_snapshots_or_final_output(case):
    events, parts = PARTIAL_STREAM_CASES[case]
    deltas = []
    reply = await read_reply(encode_sse(*events, build_completed_event()), RESPONSES, deltas)
    assert list(reply.parts) == parts and join_deltas(deltas) == get_part_texts(reply)
    request = capture_request(
        RESPONSES, HELLO, await read_turn(encode_sse(*events, build_completed_event()), RESPONSES), HELLO
    )
    assert [entry.text for entry in request.history if entry.kind in ("assistant", "call")] == get_part_texts(reply)


async def test_snapshot_replaces_deltas_that_differ():
    stream = encode_sse(
        build_event("output_text.delta", delta="Ho"), *build_done_events(build_message("Hi")), build_completed_event()
    )
    assert (await read_reply(stream, RESPONSES)).parts == (TEXT_PART,)


async def test_items_are_replayed_from_done_events():
    items = [REASONING, build_message("Hi", phase="commentary", novel=1), CALL]
    model_turn = await read_turn(
        encode_sse(
            *build_done_events(*items), build_completed_event(REASONING | {"encrypted_content": "X"}, *items[1:])
        ),
        RESPONSES,
    )
    assert capture_request(RESPONSES, HELLO, model_turn).items[1:4] == items


@pytest.mark.parametrize(
    ("reasoning", "reasoning_from"), [(REASONING, 2), (REASONING | {"encrypted_content": None}, 0)]
)
async def test_item_ids_are_omitted_with_their_reasoning(reasoning, reasoning_from):
    model_turn = await read_turn(
        encode_sse(build_completed_event(reasoning, build_message("Hi", phase="commentary"), CALL)), RESPONSES
    )
    _, message, call, _ = capture_request(RESPONSES, HELLO, model_turn, reasoning_from=reasoning_from).items
    assert message["phase"] == "commentary" and "id" not in message and "id" not in call


async def test_reasoning_encrypted_only_in_final_output_is_replayed():
    stream = encode_sse(
        *build_done_events(REASONING | {"encrypted_content": None}, CALL), build_completed_event(REASONING, CALL)
    )
    assert capture_request(RESPONSES, HELLO, await read_turn(stream, RESPONSES)).items[1:3] == [REASONING, CALL]


async def test_empty_message_is_omitted_and_its_reasoning_is_replayed():
    model_turn = await read_turn(
        encode_sse(build_completed_event(REASONING, build_message("") | {"content": []}, CALL)), RESPONSES
    )
    assert capture_request(RESPONSES, HELLO, model_turn).items[1:3] == [REASONING, CALL]


async def test_repeated_call_is_replayed_without_item_id():
    model_turn = await read_turn(encode_sse(build_completed_event(CALL, CALL)), RESPONSES)
    assert [item.get("id") for item in capture_request(RESPONSES, HELLO, model_turn).items[1:3]] == ["fc_1", None]


async def test_trailing_reasoning_is_not_replayed():
    model_turn = await read_turn(encode_sse(build_completed_event(build_message("Hi"), REASONING)), RESPONSES)
    assert capture_request(RESPONSES, HELLO, model_turn, HELLO).kinds == ["user", "assistant", "user"]


async def test_calls_last_moves_text_before_calls():
    model_turn = await read_turn(encode_sse(build_completed_event(CALL, build_message("Hi"))), RESPONSES)
    assert capture_request(build_model(RESPONSES, calls_last=True), HELLO, model_turn).kinds == [
        "user",
        "assistant",
        "call",
        "result",
    ]


async def test_summaries_are_paragraphs_and_raw_reasoning_is_not_shown_twice():
    summary = [{"type": "summary_text", "text": text} for text in "AB"]
    events = [
        build_event("reasoning_summary_text.delta", summary_index=index, delta=text) for index, text in enumerate("AB")
    ]
    events += [
        build_event("reasoning_text.delta", delta="raw"),
        *build_done_events(REASONING | {"summary": summary}),
        build_completed_event(),
    ]
    deltas = []
    assert (await read_reply(encode_sse(*events), RESPONSES, deltas)).parts == (Reasoning("A\n\nB"),)
    assert join_deltas(deltas) == ["A\n\nB"]


async def test_web_search_is_parsed_with_citations_and_replayed_without_result():
    search = {"type": "web_search_call", "id": "ws_1", "action": {"query": "Omsk"}}
    cited_message = build_message("Hi", annotations=[{"type": "url_citation", "url": "https://a.test", "title": "A"}])
    model_turn = await read_turn(
        encode_sse(*build_done_events(search, cited_message), build_completed_event()), RESPONSES
    )
    assert model_turn.parts == (
        ServerCall("web_search", '{"query": "Omsk"}'),
        Text("Hi", (Citation("https://a.test", "A"),)),
    )
    assert capture_request(RESPONSES, HELLO, model_turn, HELLO).items[1:3] == [search, cited_message]


QUOTA_ERROR = {"code": "insufficient_quota", "message": "No quota"}


@pytest.mark.parametrize(
    "error_event",
    [
        {"type": "error", **QUOTA_ERROR},
        {"type": "error", "error": QUOTA_ERROR},
        {"type": "response.failed", "response": {"error": QUOTA_ERROR}},
    ],
)
async def test_every_error_event_format_raises_provider_error(error_event):
    with pytest.raises(ProviderError, match=r"^No quota$") as error_info:
        await read_reply(encode_sse(error_event), RESPONSES)
    assert error_info.value.kind is ProviderErrorKind.NO_CREDIT


async def test_non_streaming_response_is_parsed():
    usage_fields = {
        "input_tokens": 9,
        "output_tokens": 5,
        "input_tokens_details": {"cached_tokens": 8},
        "output_tokens_details": {"reasoning_tokens": 4},
    }
    reply = await read_reply(
        encode_json(build_completed_event(build_message("Hi"), CALL, usage=usage_fields)["response"]), RESPONSES
    )
    assert reply.parts == (TEXT_PART, CALL_PART) and reply.usage == Usage(9, 5, 8, 0, 4)
