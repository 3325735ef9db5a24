"""Parses the error responses and error events of providers into a ProviderError."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from chat.core import strict_json
from chat.core.strict_json import to_text
from chat.core.unicode import to_storable, to_well_formed
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Call

MAX_DETAIL_LENGTH = 600
MAX_BODY_LENGTH = 4000
MIN_REDACTED_KEY_LENGTH = 6  # a dummy key of a local server, such as "x", must not be redacted


def _compile_alternatives(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Gemini's transient rate limit error also contains "exceeded your current quota", so that phrase is not matched.
_NO_CREDIT = _compile_alternatives(
    "insufficient[_ ](quota|credits?|balance|funds)",
    "credit balance is too low",
    "billing_(error|hard_limit|not_active)",
    "exceeded_current_quota",
    "недостаточно средств",
    r"(reached|exceeded).{0,40}(api usage|spend(ing)?|budget|billing) (limit|cap)",
    r"(key|budget|spend(ing)?|hard) limit (has been |was )?(exceeded|reached)",
    "budget (has been )?exceeded|exceeded ?budget|spend_limit|blocked_api_access",
)
_REGION_BLOCKED = _compile_alternatives(
    "unsupported_country",
    "(country|region|territory|location).{0,20} not supported",
    "not (available|allowed|supported).{0,40}(your|unsupported) (country|countries|region|location)",
    "organization (has been disabled|must be verified to (use|stream))",
)
_UNKNOWN_MODEL = _compile_alternatives(
    "model_(not_found|decommissioned|deprecated|not_available)|invalid_model|DeploymentNotFound",
    r"\bmodels?\b.{0,120}(does not exist|not found|decommissioned|has been (deprecated|retired)|no longer available)",
    r"(unknown|invalid|no such) model\b|not a valid model|model not exist|no endpoints found for",
    r"not_found_error.{0,20}\bmodel:",
)
_MODERATED = _compile_alternatives("moderation", "flagged", "content.(policy|filter)", "guardrail")
_INVALID_KEY = _compile_alternatives(
    "api key not valid", "(invalid|incorrect)[_ ]api[_ ]key", "api_key_invalid", "pass a valid api key"
)
_TOO_LONG = _compile_alternatives(
    "context[_ ](length|window|size)[_ ](has been |is )?exceeded",
    "exceeds?[_ ](the |this )?(model's |available |maximum )*context",
    "maximum (context|prompt|model) length",
    "(prompt|input|request) (is )?too (long|large)",
    "request_too_large",
    "input token count.{0,40}exceeds",
    "reduce the length of the messages",
    "exceeded model token limit",
    "greater than the context length",
    "larger than the max context size",
    "range of input length",
)
# A 429 that a retry cannot fix: this request alone exceeds the per-minute limit.
_EXCEEDS_RATE_LIMIT = _compile_alternatives("request too large")
_STALE_REASONING = _compile_alternatives(
    "bound to a different conversation",
    "invalid.{0,3}(signature|data).{0,8}(redacted_)?thinking",
    "thinking.{0,80}cannot be modified",
    r"thinking\.signature",
    "invalid_encrypted_content",
    "encrypted content.{0,120}could not be (verified|decrypted)",
    "(corrupted|invalid) thought.signature",
    "thought.signature is not valid",
    "without its required.{0,16}item",
    "item with id .{0,2}rs_.{0,120}not found",
    "reasoning_details.{0,60}(unsupported|not permitted|not allowed)",
    "extra_forbidden.{0,120}reasoning_details",
)
_FORCED_CHOICE = _compile_alternatives("(?<!auto. )(?<!auto-)tool[_ ]?choice", "forced (tool|function)")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")  # Gemini's RetryInfo, possibly quoted by a gateway
_TOOL_NAME = re.compile(r"(?:<function=|for tool |call tool ')([\w-]+)")

# The equivalent HTTP status of an error reported inside a 200 response.
_STATUS_BY_PATTERN = (
    (_compile_alternatives("rate_limit", "resource_exhausted", "too_many_requests"), 429),
    (_compile_alternatives("overloaded", "server_error", "api_error", "unavailable", "timeout", "internal"), 503),
    (_compile_alternatives("authentication", "unauthenticated", "permission"), 401),
    (_compile_alternatives("not_found"), 404),
    (
        _compile_alternatives(
            "invalid", "unsupported", "bad_request", "content_filter", "policy", "moderation", "context"
        ),
        400,
    ),
)


def parse_provider_error(
    payload: Any, api_key: str, status: int = 200, headers: Mapping[str, str] | None = None
) -> ProviderError:
    """`payload` is a response's body or an error event, as text or parsed."""
    headers = headers or {}
    error = _unwrap_error(payload)
    body = redact_key(to_text(payload), api_key)
    redirect_message = (
        f"The address has moved to {headers['location']}" if 300 <= status < 400 and "location" in headers else ""
    )
    detail = redact_key(redirect_message or _extract_message(error), api_key)[:MAX_DETAIL_LENGTH]
    effective_status = status if status >= 300 else _infer_status(error)
    error_codes = " ".join(str(error.get(name, "")) for name in ("code", "type", "status", "param"))
    return ProviderError(
        _classify_error(effective_status, f"{error_codes} {detail}"),
        detail,
        status=effective_status,
        body=body[:MAX_BODY_LENGTH],
        retryable={"true": True, "false": False}.get(headers.get("x-should-retry", "")),
        retry_after=_parse_retry_after(headers, body),
        rejected_call=_parse_rejected_call(error, detail),
    )


def redact_key(text: str, api_key: str) -> str:
    """Return `text` with `api_key` redacted and unstorable characters replaced."""
    if len(api_key := api_key.strip()) >= MIN_REDACTED_KEY_LENGTH:
        text = text.replace(api_key, "***").replace(api_key.replace("/", r"\/"), "***")
    return to_storable(text)


def _unwrap_error(payload: Any) -> dict[str, Any]:
    """Return the object that contains the message, unwrapping lists, `error` envelopes and JSON strings."""
    if isinstance(payload, str):
        with suppress(ValueError):
            payload = strict_json.loads(payload, strict=False)
    if isinstance(payload, list) and payload:
        payload = payload[0]
    if not isinstance(payload, dict):
        return {"message": payload}
    if not (inner_error := payload.get("error")):
        return payload
    if isinstance(inner_error, str) and payload.get("message"):  # then `error` is only the name of the status
        return payload
    return payload | _unwrap_error(inner_error)


def _extract_message(error: dict[str, Any]) -> str:
    message = to_text(error.get("message") or error.get("detail"))
    if message.lstrip().startswith("<"):  # a proxy's error page
        title = re.search("<title>([^<]*)", message, re.IGNORECASE)
        message = title[1] if title else ""
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # a gateway includes the upstream provider's error
        message = f"{message}: {_extract_message(_unwrap_error(metadata['raw']))}"
    return " ".join(message.split())


def _infer_status(error: dict[str, Any]) -> int | None:
    values = [str(error.get(name)) for name in ("code", "status", "status_code", "type")]
    for value in values:
        if re.fullmatch("[45][0-9][0-9]", value):
            return int(value)
    return next((status for value in values for pattern, status in _STATUS_BY_PATTERN if pattern.search(value)), None)


def _classify_error(status: int | None, text: str) -> ProviderErrorKind:
    if status == 402 or _NO_CREDIT.search(text):
        return ProviderErrorKind.NO_CREDIT
    if status == 429:
        return ProviderErrorKind.TOO_LONG if _EXCEEDS_RATE_LIMIT.search(text) else ProviderErrorKind.RATE_LIMITED
    if status == 401 or _INVALID_KEY.search(text):
        return ProviderErrorKind.CREDENTIALS
    if status == 413 or _TOO_LONG.search(text):
        return ProviderErrorKind.TOO_LONG
    if _STALE_REASONING.search(text):
        return ProviderErrorKind.STALE_REASONING
    if status is None or status in (408, 409) or status >= 500:
        return ProviderErrorKind.OVERLOADED
    if _UNKNOWN_MODEL.search(text):
        return ProviderErrorKind.UNKNOWN_MODEL
    if _REGION_BLOCKED.search(text) or (status in (403, 451) and not _MODERATED.search(text)):
        return ProviderErrorKind.FORBIDDEN
    return ProviderErrorKind.FORCED_CHOICE if _FORCED_CHOICE.search(text) else ProviderErrorKind.REFUSED


def _parse_rejected_call(error: dict[str, Any], detail: str) -> Call | None:
    """Groq validates tool calls itself, and returns an invalid one inside an error."""
    if error.get("code") != "tool_use_failed" or "did not call a tool" in detail:
        return None
    generation = to_well_formed(to_text(error.get("failed_generation")))
    match strict_json.parse_object(generation):
        case {"name": str(name), "arguments": arguments}:
            return Call("", to_well_formed(name), to_text(arguments))
    # Markup is never executed: with the provider's message in front, the arguments cannot parse as JSON.
    name_match = _TOOL_NAME.search(f"{generation} {detail}")
    return Call("", name_match[1] if name_match else "", f"Rejected: {detail}\n{generation}")


def _parse_retry_after(headers: Mapping[str, str], body: str) -> float | None:
    for name, units_per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) / units_per_second):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    return float(match[1]) if (match := _RETRY_DELAY.search(body)) else None
