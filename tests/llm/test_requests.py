"""Request options, URLs and headers."""

from dataclasses import replace

import pytest

from chat.llm import encoding
from chat.llm.dialect import Dialect
from chat.llm.presets import PRESETS
from chat.llm.request import ToolSpec
from tests.llm.helpers import (
    API_KEY,
    CHAT,
    HELLO,
    MESSAGES,
    RESPONSES,
    WEATHER,
    build_model,
    capture_request,
    read_turn,
)
from tests.support.provider import MockCall, MockReply
from tooladmin.common.serializer_fields import DialectOverridesField

CACHE_CONTROL = {"type": "ephemeral"}


def test_optional_fields_are_omitted_by_default(protocol):
    expected = {
        CHAT: {"messages", "stream_options"},
        RESPONSES: {"input", "store", "include", "reasoning"},
        MESSAGES: {"messages", "max_tokens", "cache_control"},
    }
    assert set(capture_request(protocol, tools=[WEATHER], session="s").body) == {
        "model",
        "stream",
        "tools",
        *expected[protocol],
    }


def test_system_prompt_is_sent_and_declaration_equals_preview(protocol):
    request = capture_request(protocol, system="Be brief.", tools=[WEATHER])
    assert request.system == "Be brief." and request.body["tools"] == [encoding.preview_tool(WEATHER, protocol)]


@pytest.mark.parametrize("choice", ["auto", "none", "required", "weather"])
def test_tool_choice_is_sent_if_dialect_supports_it(protocol, choice):
    fields = {
        "tools": [WEATHER],
        "tool_choice": {"type": "function", "name": choice} if choice == "weather" else choice,
    }
    assert capture_request(protocol, **fields).tool_choice == choice
    assert capture_request(build_model(protocol, forced_choice=False), **fields).tool_choice == (
        "none" if choice == "none" else "auto"
    )


def test_undeclared_tool_cannot_be_forced(protocol):
    assert (
        capture_request(protocol, tools=[WEATHER], tool_choice={"type": "function", "name": "gone"}).tool_choice
        == "auto"
    )


OPTION_CASES = [
    (build_model(), {"parallel_tool_calls": False}, {"parallel_tool_calls": False}),
    (build_model(RESPONSES), {"parallel_tool_calls": False}, {"parallel_tool_calls": False}),
    (
        build_model(MESSAGES),
        {"parallel_tool_calls": False},
        {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
    ),
    (build_model(parallel_switch=False), {"parallel_tool_calls": False}, {}),
    (build_model(), {"effort": "low"}, {"reasoning_effort": "low"}),
    (build_model(effort_field="none"), {"effort": "low"}, {}),
    (build_model(effort_field="reasoning"), {"effort": "low"}, {"reasoning": {"effort": "low"}}),
    (build_model(effort_field="thinking"), {"effort": "none"}, {"thinking": {"type": "disabled"}}),
    (
        build_model(effort_field="thinking"),
        {"effort": "max"},
        {"thinking": {"type": "enabled"}, "reasoning_effort": "max"},
    ),
    (build_model(RESPONSES), {"effort": "low"}, {"reasoning": {"effort": "low", "summary": "auto"}}),
    (build_model(MESSAGES), {"effort": "none"}, {"thinking": {"type": "disabled"}}),
    (
        build_model(MESSAGES),
        {"effort": "minimal", "max_output_tokens": 99},
        {
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": "low"},
            "max_tokens": 99,
        },
    ),
    (replace(build_model(), max_output_tokens=50), {"max_output_tokens": 99}, {"max_tokens": 50}),
    (build_model(max_tokens_field="max_completion_tokens"), {"max_output_tokens": 99}, {"max_completion_tokens": 99}),
    (build_model(RESPONSES), {"max_output_tokens": 99}, {"max_output_tokens": 99}),
    (build_model(session_field="session_id"), {"session": "s"}, {"session_id": "s"}),
    (build_model(), {"web_search": True}, {"web_search_options": {}}),
    (build_model(MESSAGES, search_tool="none"), {"web_search": True}, {}),
]


@pytest.mark.parametrize(("model", "options", "expected_fields"), OPTION_CASES)
def test_option_adds_expected_body_fields(model, options, expected_fields):
    assert (
        capture_request(model, tools=[WEATHER], **options).body
        == capture_request(model, tools=[WEATHER]).body | expected_fields
    )


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (build_model(search_tool="aitunnel:web_search"), "aitunnel:web_search"),
        (build_model(RESPONSES), "web_search"),
        (build_model(MESSAGES), "web_search"),
    ],
)
def test_web_search_is_appended_to_tools(model, name):
    assert capture_request(model, tools=[WEATHER], web_search=True).tools == ["weather", name]


def test_declared_web_search_tool_overrides_provider_tool():
    admin_tool = ToolSpec("web_search", "Ours", {"type": "object"})
    assert [
        tool["description"] for tool in capture_request(MESSAGES, tools=[admin_tool], web_search=True).body["tools"]
    ] == ["Ours"]


@pytest.mark.parametrize("protocol", [CHAT, MESSAGES])
async def test_cache_control_is_set_on_system_prompt_and_last_block(protocol):
    model_turn = await read_turn(MockReply(calls=[MockCall("f")]), protocol)
    request = capture_request(build_model(protocol, cache_marks="blocks"), HELLO, model_turn, system="Be brief.")
    assert (
        request.raw.count(b"cache_control") == 2 and request.items[-1]["content"][-1]["cache_control"] == CACHE_CONTROL
    )
    assert b"cache_control" not in capture_request(build_model(protocol, cache_marks="none")).raw


def test_extra_body_is_merged_except_reserved_fields():
    model_fields = {
        "temperature": 1,
        "provider": {"sort": "price"},
        "stream_options": None,
        "messages": [],
        "stream": False,
    }
    request_fields = {"temperature": 0, "provider": {"zdr": True}, "tools": [{"type": "code"}]}
    request = capture_request(
        replace(build_model(), extra_body=model_fields), tools=[WEATHER], extra_body=request_fields
    )
    assert (request.body["temperature"], request.body["provider"]) == (0, {"sort": "price", "zdr": True})
    assert request.tools == ["weather", "code"] and "stream_options" not in request.body
    assert model_fields["provider"] == {"sort": "price"}


def test_url_retains_base_url_query():
    assert (
        encoding.build_url(build_model(RESPONSES, "https://a.test/v1/?version=2"))
        == "https://a.test/v1/responses?version=2"
    )


def test_api_key_is_sent_in_at_most_one_header():
    def get_auth_headers(model):
        return {
            name: value
            for name, value in encoding.build_headers(model).items()
            if name in ("authorization", "x-api-key")
        }

    assert (
        get_auth_headers(build_model())
        == get_auth_headers(build_model(MESSAGES, bearer_auth=True))
        == {"authorization": f"Bearer {API_KEY}"}
    )
    assert get_auth_headers(replace(build_model(MESSAGES), api_key=f" {API_KEY}\n")) == {"x-api-key": API_KEY}
    assert get_auth_headers(replace(build_model(), api_key="")) == {}


@pytest.mark.parametrize("key", PRESETS)
async def test_each_preset_has_a_valid_dialect_and_writes_valid_requests(key):
    preset, model_turn = PRESETS[key], await read_turn(MockReply("Hi", [MockCall("weather")], "Hm."))
    for fields in (preset.dialect, *preset.model_dialects.values()):
        assert DialectOverridesField().to_internal_value(fields) == fields
    for protocol in preset.protocols:
        model = build_model(protocol, **preset.get_dialect_fields("claude"))
        assert capture_request(
            model, HELLO, model_turn, HELLO, tools=[WEATHER], effort="high", web_search=True
        ).get_entries("result")


@pytest.mark.parametrize(
    ("name", "thinking"),
    [
        ("claude-3-7-sonnet", "budget"),
        ("claude-sonnet-4-20250514", "budget"),
        ("anthropic/claude-haiku-4.5", "budget"),
        ("claude-opus-4-6", "adaptive"),
        ("claude-sonnet-5", "adaptive"),
    ],
)
def test_preset_selects_thinking_mode_by_model_name(name, thinking):
    assert Dialect(**PRESETS["anthropic"].get_dialect_fields(name)).thinking == thinking
