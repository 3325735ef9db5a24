"""Conversion of a stored history for each model."""

import base64
import re
from itertools import product

import pytest

from chat.llm.history_converter import CONTINUE_PROMPT
from chat.llm.parts import Call, ModelTurn, Reasoning, Result, Text, UserTurn
from chat.llm.request import PROTOCOLS
from tests.llm.helpers import CHAT, HELLO, WEATHER, build_model, capture_request, read_turn
from tests.support.files import build_file
from tests.support.provider import MockCall, MockReply

WEATHER_REPLY = MockReply(
    "Looking.", [MockCall("weather", '{"z": 1,  "city": "Омск"}', "call_1")], reasoning="Private."
)


def build_call_turn(*calls):
    return ModelTurn(calls, tuple(Result("ok") for _ in calls))


@pytest.mark.parametrize(("source_protocol", "target_protocol"), list(product(PROTOCOLS, repeat=2)))
async def test_another_model_gets_text_calls_and_results_only(source_protocol, target_protocol):
    request = capture_request(
        build_model(target_protocol, name="other"),
        HELLO,
        await read_turn(WEATHER_REPLY, source_protocol),
        await read_turn(MockReply("Snow."), source_protocol),
        HELLO,
    )
    assert request.kinds == ["user", "assistant", "call", "result", "assistant", "user"]
    assert b"Private" not in request.raw and b"SIGNED" not in request.raw and b"item_" not in request.raw


async def test_same_model_gets_signed_reasoning_and_verbatim_arguments(protocol):
    request = capture_request(protocol, HELLO, await read_turn(WEATHER_REPLY, protocol))
    assert request.kinds == ["user", "reasoning", "assistant", "call", "result"]
    assert request.get_entries("reasoning")[0].id.startswith("SIGNED")
    [call] = request.get_entries("call")
    assert call.id == "call_1" and call.text.startswith('{"z": 1,')


async def test_reasoning_before_reasoning_from_is_omitted(protocol):
    first_turn, second_turn = [
        await read_turn(MockReply(calls=[MockCall("f")], reasoning=text), protocol) for text in ("Old.", "New.")
    ]
    assert capture_request(protocol, HELLO, first_turn, second_turn, reasoning_from=2).get_texts("reasoning") == [
        "New."
    ]


async def test_invalid_calls_are_normalized_in_native_output(protocol):
    invalid_calls = [
        MockCall("a b" * 40, "[1]", "x"),
        MockCall("f", '{"n": NaN}', "x"),
        MockCall("f", '{"n": 1e999}', "y" * 99),
    ]
    invalid_calls.append(MockCall("f", '{"n":' * 500 + "1" + "}" * 500))
    assert (
        capture_request(
            protocol, HELLO, await read_turn(MockReply(calls=invalid_calls, chunk_size=999), protocol)
        ).get_texts("call")
        == ["{}"] * 4
    )


def test_only_invalid_or_duplicate_ids_are_replaced(protocol):
    call_turn = build_call_turn(*(Call(id, "f", "{}") for id in ("call_1", "call_1", "functions.f:0", "")))
    ids = [entry.id for entry in capture_request(protocol, HELLO, call_turn).get_entries("call")]
    assert ids[0] == "call_1" and all(re.fullmatch("[a-f0-9]{9}", id) for id in ids[1:])
    short_id_calls = capture_request(build_model(protocol, short_call_ids=True), HELLO, call_turn).get_entries("call")
    assert [len(entry.id) for entry in short_id_calls] == [9] * 4


async def test_nonportable_id_is_replayed_to_its_own_model():
    model_turn = await read_turn(MockReply(calls=[MockCall("f", id="functions.f:0")]))
    assert capture_request(CHAT, HELLO, model_turn).get_entries("result")[0].id == "functions.f:0"


def test_stopped_and_blank_turns_are_omitted(protocol):
    stopped_turn = ModelTurn((Reasoning("Hm"), Text(" \n")))
    request = capture_request(protocol, UserTurn("One"), stopped_turn, UserTurn(" "), ModelTurn(()), UserTurn("Two"))
    assert [entry.text for entry in request.history] == ["One", "Two"]


def test_continue_prompt_is_appended_after_final_model_turn(protocol):
    assert capture_request(protocol, HELLO, ModelTurn((Text("Once upon"),))).get_texts("user") == [
        "Hello",
        CONTINUE_PROMPT,
    ]


def test_user_turn_is_inserted_before_initial_model_turn(protocol):
    assert capture_request(protocol, ModelTurn((Text("Hi"),)), HELLO).kinds == ["user", "assistant", "user"]


def test_alternate_roles_merges_and_inserts_messages():
    request = capture_request(
        build_model(alternate_roles=True), HELLO, HELLO, build_call_turn(Call("a", "f", "{}")), HELLO
    )
    assert [message["role"] for message in request.items] == ["user", "assistant", "tool", "assistant", "user"]
    assert request.get_texts("user")[0] == "Hello\n\nHello"


def test_history_with_calls_is_valid_without_declared_tools(protocol):
    history = HELLO, build_call_turn(Call("a", "weather", "{}"))
    assert capture_request(protocol, *history, tool_choice="required", parallel_tool_calls=False).tools == []
    strict_model = build_model(protocol, history_needs_tools=True)
    assert (capture_request(strict_model, *history).tools, capture_request(strict_model, *history).tool_choice) == (
        ["weather"],
        "none",
    )
    assert capture_request(strict_model, HELLO).tools == []
    assert capture_request(strict_model, *history, tools=[WEATHER]).tool_choice == "auto"


def test_error_result_is_flagged_only_in_messages_format(protocol):
    failed_turn = ModelTurn((Call("a", "f", "{}"),), (Result("no", is_error=True),))
    assert capture_request(protocol, HELLO, failed_turn).get_entries("result")[0].is_error == (protocol == "messages")


FILES = (
    build_file("cat.png", "image/png", b"\x89PNG"),
    build_file("bill.pdf", "application/pdf", b"%PDF"),
    build_file("заметка.txt", "text/plain", "\ufeffСнег".encode()),
)


def test_attachments_are_encoded_by_media_type(protocol):
    request = capture_request(protocol, UserTurn("Look", FILES))
    image, pdf = request.get_texts("file")
    assert base64.b64encode(b"\x89PNG").decode() in image and "image/png" in image
    assert base64.b64encode(b"%PDF").decode() in pdf and "bill.pdf" in pdf
    assert request.get_texts("user") == ['<file name="заметка.txt">\nСнег\n</file>', "Look"]


def test_unsupported_file_is_replaced_with_note(protocol):
    request = capture_request(build_model(protocol, images=False, pdfs=False), UserTurn("", FILES))
    assert not request.get_entries("file")
    assert all(name in "".join(request.get_texts("user")) for name in ("cat.png", "bill.pdf", "Снег"))


def test_nul_is_preserved_and_lone_surrogate_is_replaced(protocol):
    assert capture_request(protocol, UserTurn("a\0b\ud83d")).get_texts("user") == ["a\0b\ufffd"]
