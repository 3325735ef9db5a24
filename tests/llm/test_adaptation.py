"""Inference of dialect settings from real provider errors, and adaptation of requests to a dialect."""

from dataclasses import replace

import pytest

from chat.llm.dialect import EFFORTS, Dialect
from chat.llm.dialect_adapter import adapt_request, apply_settings, infer_settings
from chat.llm.error_parser import parse_provider_error
from chat.llm.errors import ProviderErrorKind
from chat.llm.parts import Call
from chat.llm.presets import PRESETS
from chat.llm.request import Request
from tests.llm.helpers import API_KEY, CHAT, HELLO, MESSAGES, RESPONSES, build_model, capture_request
from tests.support.files import build_file

SETTINGS_BY_MESSAGE = {
    "The `reasoning_content` in the thinking mode must be passed back to the API.": {"reasoning_replay": "always"},
    "thinking is enabled but reasoning_content is missing in assistant message 2": {"reasoning_replay": "always"},
    "'messages.1' : property 'reasoning_content' is unsupported": {"reasoning_replay": "never"},
    "Function call is missing a thought_signature in functionCall parts.": {"signed_calls": True},
    "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.": {"short_call_ids": True},
    "Unexpected role 'user' after role 'tool'": {"alternate_roles": True},
    "'max_tokens' is not supported. Use 'max_completion_tokens' instead.": {
        "max_tokens_field": "max_completion_tokens"
    },
    "Unrecognized request argument supplied: stream_options": {"stream_usage": False},
    "Unrecognized request argument supplied: prompt_cache_key": {"session_field": "none"},
    "Unsupported parameter: 'parallel_tool_calls'": {"parallel_switch": False},
    "cache_control: Extra inputs are not permitted": {"cache_marks": "none"},
    "Encrypted content is not supported with this model.": {"encrypted_reasoning": False},
    "adaptive thinking is not supported on this model": {"thinking": "budget"},
    '"thinking.type.enabled" is not supported. Use "thinking.type.adaptive" and "output_config.effort"': {
        "thinking": "adaptive"
    },
    "Requests which include `tool_use` or `tool_result` blocks must define `tools`.": {"history_needs_tools": True},
    "Your organization must be verified to generate reasoning summaries.": {"reasoning_summary": "never"},
    "Unsupported parameter: 'reasoning.summary' is not supported with this model.": {"reasoning_summary": "never"},
    "thinking.adaptive.display: Extra inputs are not permitted": {"reasoning_summary": "never"},
    "Web search options not supported with this model.": {"search_tool": "none"},
    "Unknown parameter: 'web_search_options'.": {"search_tool": "none"},
    "Hosted tool 'web_search' is not supported with gpt-4.1-nano.": {"search_tool": "none"},
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions.": {
        "efforts": ["none"],
        "default_effort": "none",
    },
    "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens": {"max_output_tokens": 8192},
    "max_tokens is too large: 9000. This model supports at most 4096 completion tokens": {"max_output_tokens": 4096},
    "messages.1.content.0.thinking: Invalid value": {},
    "`temperature` is not supported when thinking is enabled": {},
    "Bad turn order": {},
}


def infer_from_message(message, effort="high", protocol=CHAT, status=400):
    request = Request([HELLO], effort=effort, web_search=True)
    return infer_settings(build_model(protocol), request, parse_provider_error(message, API_KEY, status))


def get_efforts_except(excluded):
    return " ".join(effort for effort in EFFORTS if effort != excluded)


@pytest.mark.parametrize("message", SETTINGS_BY_MESSAGE)
def test_setting_is_inferred_from_error_message(message):
    assert infer_from_message(message) == SETTINGS_BY_MESSAGE[message]


def test_no_setting_is_inferred_from_server_error():
    assert infer_from_message("Unknown error near stream_options", status=500) == {}


@pytest.mark.parametrize(
    ("protocol", "effort", "message", "expected"),
    [
        (CHAT, "high", "Unrecognized request argument supplied: reasoning_effort", ""),
        (RESPONSES, "low", "Unsupported parameter: 'reasoning.effort' is not supported with this model.", ""),
        (CHAT, "low", '"llama3.2" does not support thinking', ""),
        (CHAT, "high", "reasoning_effort is not enabled for this model", ""),
        (CHAT, "low", "reasoning_effort='low' is not supported. Must be one of (none, high)", "none high"),
        (CHAT, "max", "`reasoning_effort` must be one of `low`, `medium`, or `high`", "low medium high"),
        (CHAT, "xhigh", 'invalid reasoning value: \'xhigh\' (must be "high", "low", or "none")', "none low high"),
        (CHAT, "none", "Reasoning is mandatory for this endpoint and cannot be disabled.", get_efforts_except("none")),
        (CHAT, "xhigh", "Unsupported value: reasoning_effort 'xhigh'", get_efforts_except("xhigh")),
        (
            RESPONSES,
            "minimal",
            "Unsupported value: 'minimal' is not supported with the 'gpt-5.1' model. "
            "Supported values are: 'none', 'low', 'medium', and 'high'.",
            "none low medium high",
        ),
        (MESSAGES, "none", '"thinking.type.disabled" is not supported for this model.', get_efforts_except("none")),
        (
            MESSAGES,
            "xhigh",
            "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium.",
            "none low medium high max",
        ),
    ],
)
def test_rejected_effort_narrows_supported_levels(protocol, effort, message, expected):
    assert infer_from_message(message, effort, protocol) == {"efforts": expected.split()}


@pytest.mark.parametrize(
    ("efforts", "requested", "expected"),
    [
        ("none high", "minimal", "high"),
        ("low medium high", "none", "low"),
        ("low medium high max", "xhigh", "high"),
        ("none", "high", ""),
        ("", "high", ""),
        ("low", "", ""),
    ],
)
def test_nearest_supported_effort_is_sent(efforts, requested, expected):
    assert adapt_request(Request([HELLO], effort=requested), Dialect(efforts=efforts.split())).effort == expected


def test_learned_output_limit_caps_default_max_tokens():
    assert (
        capture_request(apply_settings(build_model(MESSAGES), {"max_output_tokens": 8192})).body["max_tokens"] == 8192
    )


@pytest.mark.parametrize(
    ("preset", "name", "protocol", "field", "expected"),
    [
        ("anthropic", "claude-opus-5-5", MESSAGES, "thinking", {"type": "adaptive", "display": "summarized"}),
        ("generic", "claude-sonnet-5", MESSAGES, "thinking", {"type": "adaptive", "display": "summarized"}),
        ("anthropic", "claude-opus-4-8", MESSAGES, "thinking", None),  # thinking is off by default
        ("anthropic", "claude-haiku-4-5", MESSAGES, "thinking", None),
        ("openai", "gpt-5.6", RESPONSES, "reasoning", {"summary": "auto"}),
        ("generic", "m", RESPONSES, "reasoning", {"summary": "auto"}),
        ("azure", "gpt-4.1", RESPONSES, "reasoning", None),
    ],
)
def test_readable_reasoning_is_requested_at_default_effort(preset, name, protocol, field, expected):
    assert (
        capture_request(build_model(protocol, name=name, **PRESETS[preset].get_dialect_fields(name))).body.get(field)
        == expected
    )


def test_caicaini_models_use_thinking_budget():
    model = build_model(MESSAGES, **PRESETS["caicaini"].get_dialect_fields("caicaini/sonnet"))
    assert capture_request(model, effort="low").body["thinking"] == {"type": "enabled", "budget_tokens": 2048}
    assert PRESETS["caicaini"].get_dialect_fields("caicaini/haiku")["efforts"] == []


def test_mistral_receives_pdf_as_document_url():
    turn = replace(HELLO, files=(build_file("a.pdf", "application/pdf", b"%PDF"),))
    [part, _text] = capture_request(build_model(**PRESETS["mistral"].get_dialect_fields("m")), turn).body["messages"][
        0
    ]["content"]
    expected_url = "data:application/pdf;base64,JVBERg=="
    assert part == {"type": "document_url", "document_url": expected_url, "document_name": "a.pdf"}


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (400, {"message": "You have reached your specified workspace API usage limits."}, ProviderErrorKind.NO_CREDIT),
        (403, {"message": "Key limit exceeded (monthly limit)."}, ProviderErrorKind.NO_CREDIT),
        (400, {"message": "Budget has been exceeded! Current cost: 11, Max budget: 10"}, ProviderErrorKind.NO_CREDIT),
        (429, {"message": "Your project has exceeded its monthly spending cap."}, ProviderErrorKind.NO_CREDIT),
        (403, {"code": "unsupported_country_region_territory", "message": "No."}, ProviderErrorKind.FORBIDDEN),
        (400, {"message": "User location is not supported for the API use."}, ProviderErrorKind.FORBIDDEN),
        (403, {"type": "forbidden", "message": "Request not allowed"}, ProviderErrorKind.FORBIDDEN),
        (403, {"message": "This model requires moderation. Your input was flagged."}, ProviderErrorKind.REFUSED),
        (400, {"code": "model_decommissioned", "message": "No longer supported."}, ProviderErrorKind.UNKNOWN_MODEL),
        (400, {"message": "acme/old is not a valid model ID"}, ProviderErrorKind.UNKNOWN_MODEL),
        (400, {"type": "invalid_model", "message": "Invalid model: old"}, ProviderErrorKind.UNKNOWN_MODEL),
        (404, {"type": "not_found_error", "message": "model: claude-2"}, ProviderErrorKind.UNKNOWN_MODEL),
        (404, {"code": "DeploymentNotFound", "message": "No such deployment."}, ProviderErrorKind.UNKNOWN_MODEL),
        (
            429,
            {"message": "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"},
            ProviderErrorKind.TOO_LONG,
        ),
        (429, {"message": "Rate limit reached for gpt-4o on tokens per min (TPM)"}, ProviderErrorKind.RATE_LIMITED),
    ],
)
def test_provider_error_is_classified(status, error, expected):
    assert parse_provider_error({"error": error}, API_KEY, status).kind is expected


def test_retry_delay_is_read_from_body():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}]
    assert (
        parse_provider_error(
            [{"error": {"code": 429, "message": "Quota", "details": details}}], API_KEY, 429
        ).retry_after
        == 34.5
    )


def test_rejected_call_is_parsed_from_failed_generation():
    error = {"code": "tool_use_failed", "failed_generation": '{"name": "weather", "arguments": {"city": 7}}'}
    assert parse_provider_error({"error": error}, API_KEY, 400).rejected_call == Call("", "weather", '{"city": 7}')
