"""Parsing and classification of real provider errors."""

import json
import time
from email.utils import formatdate

import pytest

from chat.llm.error_parser import parse_provider_error
from chat.llm.errors import ProviderErrorKind
from tests.llm.helpers import API_KEY

MESSAGES_BY_KIND = {
    ProviderErrorKind.TOO_LONG: [
        "This model's maximum context length is 128000 tokens. However, your messages resulted in 130001 tokens.",
        "Your input exceeds the context window of this model. Please adjust your input and try again.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        "Context size has been exceeded.",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "Please reduce the length of the messages or completion.",
        "Input is too long for requested model.",
    ],
    ProviderErrorKind.STALE_REASONING: [
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "Invalid signature in thinking block",
        "messages.1.content.0: Invalid `data` in `redacted_thinking` block",
        "The block is bound to a different conversation.",
        "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified.",
        "The encrypted content for item rs_1 could not be verified.",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
        "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.",
        "Corrupted thought signature.",
        "'messages.1' : property 'reasoning_details' is unsupported",
    ],
    ProviderErrorKind.FORCED_CHOICE: [
        "Thinking may not be enabled when tool_choice forces tool use.",
        "deepseek-reasoner does not support this tool_choice",
        "No endpoints found that support the provided 'tool_choice' value.",
        "This model doesn't support the toolConfig.toolChoice.any field.",
    ],
    ProviderErrorKind.NO_CREDIT: ["Your credit balance is too low to access the API.", "Insufficient Balance"],
    ProviderErrorKind.CREDENTIALS: ["API key not valid. Please pass a valid API key."],
    ProviderErrorKind.REFUSED: [
        "Bad turn order",
        "max_tokens is too large: 99999",
        "Invalid 'tools[0].function.name': string too long.",
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    ],
}


@pytest.mark.parametrize(
    ("expected_kind", "message"),
    [(expected_kind, message) for expected_kind in MESSAGES_BY_KIND for message in MESSAGES_BY_KIND[expected_kind]],
)
def test_status_400_is_classified_by_message_directly_and_through_gateway(expected_kind, message):
    direct_body = {"error": {"message": message}}
    gateway_body = {
        "error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": json.dumps(direct_body)}}
    }
    for error in (parse_provider_error(direct_body, API_KEY, 400), parse_provider_error(gateway_body, API_KEY)):
        assert error.kind is expected_kind and message in error.detail and not error.retryable


@pytest.mark.parametrize(
    ("status", "error", "expected_kind"),
    [
        *((status, {}, ProviderErrorKind.OVERLOADED) for status in (408, 409, 500, 502, 529)),
        (401, {}, ProviderErrorKind.CREDENTIALS),
        (402, {}, ProviderErrorKind.NO_CREDIT),
        (404, {}, ProviderErrorKind.REFUSED),
        (413, {}, ProviderErrorKind.TOO_LONG),
        (
            429,
            {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"},
            ProviderErrorKind.RATE_LIMITED,
        ),
        (429, {"code": "insufficient_quota"}, ProviderErrorKind.NO_CREDIT),
        (500, {"type": "exceed_context_size_error"}, ProviderErrorKind.TOO_LONG),
        (200, {"type": "rate_limit_error"}, ProviderErrorKind.RATE_LIMITED),
        (200, {"type": "invalid_request_error"}, ProviderErrorKind.REFUSED),
        (200, {"code": "context_length_exceeded"}, ProviderErrorKind.TOO_LONG),
        (200, {"code": "server_error"}, ProviderErrorKind.OVERLOADED),
        (200, {"code": "400"}, ProviderErrorKind.REFUSED),
        (200, {"code": "tool_use_failed", "status_code": 400}, ProviderErrorKind.REFUSED),
        (200, {"code": "usage_policy"}, ProviderErrorKind.REFUSED),
        (503, {"message": "No endpoint is free for this tool_choice"}, ProviderErrorKind.OVERLOADED),
    ],
)
def test_error_is_classified_by_status_and_code(status, error, expected_kind):
    assert parse_provider_error({"error": error}, API_KEY, status).kind is expected_kind


@pytest.mark.parametrize(
    "body",
    [
        '{"error": {"message": "No way"}}',
        '[{"error": {"message": "No way"}}]',
        '{"error": "No way"}',
        '{"error": "Bad Request", "message": "No way"}',
        '{"object": "error", "message": "No way"}',
        '{"detail": "No way"}',
        '"No way"',
        "No\n way",
        "<html><title>No way</title><body>…</body></html>",
    ],
)
def test_message_is_extracted_from_any_body_format(body):
    assert parse_provider_error(body, API_KEY, 400).detail == "No way"


def test_excerpts_are_truncated_after_key_is_redacted():
    error = parse_provider_error(API_KEY * 10_000, API_KEY, 400)
    assert set(error.detail + error.body) == {"*"} and len(error.body) <= 4000


@pytest.mark.parametrize(
    ("headers", "expected_seconds"),
    [
        ({"retry-after": "3"}, 3),
        ({"retry-after": "3", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
    ],
)
def test_retry_after_headers_are_parsed(headers, expected_seconds):
    assert parse_provider_error("", API_KEY, 429, headers).retry_after == expected_seconds


def test_retry_date_is_converted_to_seconds():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert parse_provider_error("", API_KEY, 503, headers).retry_after == pytest.approx(3600, abs=60)


def test_should_retry_header_overrides_status():
    assert not parse_provider_error("", API_KEY, 500, {"x-should-retry": "false"}).retryable
    assert parse_provider_error("", API_KEY, 400, {"x-should-retry": "true"}).retryable
