"""Fits a request to a model's dialect, and infers that dialect from rejections when no preset describes it.

Settings are fields of `Dialect`, and `max_output_tokens` of `Model`.
"""

import re
from dataclasses import replace

from chat.llm.dialect import EFFORTS, Dialect
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import Json
from chat.llm.request import Model, Request

_UNSUPPORTED = "(unsupported|(not|n't) (support|permitted|allowed|enabled)|unknown|unrecognized|extra_forbidden)"


def _build_unsupported_pattern(field_pattern: str) -> str:
    return f"({field_pattern}).{{0,60}}{_UNSUPPORTED}|{_UNSUPPORTED}.{{0,60}}({field_pattern})"


_SETTINGS_BY_PATTERN: dict[str, Json] = {
    "reasoning.content.{0,40}(must be passed back|is missing)|missing.{1,2}reasoning_content": {
        "reasoning_replay": "always"
    },
    _build_unsupported_pattern("reasoning_content"): {"reasoning_replay": "never"},
    "missing a.{1,2}thought.signature": {"signed_calls": True},
    "call id.{0,120}length of 9": {"short_call_ids": True},
    "unexpected role .user. after role .tool|roles must alternate": {"alternate_roles": True},
    "use .max_completion_tokens. instead": {"max_tokens_field": "max_completion_tokens"},
    _build_unsupported_pattern("stream_options"): {"stream_usage": False},
    _build_unsupported_pattern("parallel_tool_calls"): {"parallel_switch": False},
    _build_unsupported_pattern("cache_control"): {"cache_marks": "none"},
    _build_unsupported_pattern("prompt_cache_key|session_id"): {"session_field": "none"},
    "encrypted content is not supported": {"encrypted_reasoning": False},
    "adaptive thinking is not supported|tag .adaptive. found|thinking.type.adaptive.{1,3}is not": {
        "thinking": "budget"
    },
    "thinking.type.enabled.{1,3}is not supported": {"thinking": "adaptive"},
    "blocks must define.{1,2}tools|toolConfig field must be defined": {"history_needs_tools": True},
    "tools with reasoning_effort are not supported": {"efforts": ["none"], "default_effort": "none"},
    "verified to generate reasoning summar": {"reasoning_summary": "never"},
    _build_unsupported_pattern(r"reasoning.summary|.summary'|thinking.{0,12}display"): {"reasoning_summary": "never"},
}
_SEARCH_REJECTED = _build_unsupported_pattern("web.search") + "|web search is (not available|disabled)"
_EFFORT_FIELD = r"effort|\bthink(ing)?\b|\breasoning\b"
_EFFORT_REJECTED = f"{_UNSUPPORTED}|invalid|must be|should be|mandatory|cannot be disabled|only works in"
# These errors mention thinking, but are caused by the history or another field.
_OTHER_CAUSE = r"(messages|input|tools)[.\[]\d|max_tokens|temperature|top_[pk]|schema"
_EFFORT_LIST = "(?:(?<!un)supported (?:values|levels|efforts)|valid (?:values|levels)|one of|must be|should be)(.*)"
_OUTPUT_LIMITS = (
    r"max_tokens: \d+ > (\d+)",
    r"supports at most (\d+) (?:completion|output) tokens",
    r"max_(?:completion_|output_)?tokens.{0,3} must be (?:less than or equal to|at most|<=) .?(\d+)",
    r"valid range of max_tokens is \[1, (\d+)\]",
)


def adapt_request(request: Request, dialect: Dialect) -> Request:
    """Return `request` with the nearest reasoning effort and tool choice that `dialect` accepts."""
    effort = _select_effort(request.effort, dialect)
    tool_choice = "auto" if request.is_choice_forced and not dialect.forced_choice else request.tool_choice
    return replace(request, effort=effort, tool_choice=tool_choice)


def infer_settings(model: Model, request: Request, error: ProviderError) -> Json:
    """Return the settings that avoid `error`, or an empty dict if none applies."""
    if error.status not in (400, 422) or error.kind is ProviderErrorKind.STALE_REASONING:
        return {}
    settings: Json = {}
    for pattern, pattern_settings in _SETTINGS_BY_PATTERN.items():
        if _search_pattern(pattern, error.detail):
            settings |= pattern_settings
    if request.web_search and _search_pattern(_SEARCH_REJECTED, error.detail):
        settings["search_tool"] = "none"
    for pattern in _OUTPUT_LIMITS:
        if (match := _search_pattern(pattern, error.detail)) and (output_limit := int(match[1])):
            settings["max_output_tokens"] = output_limit
    if not settings and error.kind is ProviderErrorKind.REFUSED and not _search_pattern(_OTHER_CAUSE, error.detail):
        return _infer_effort_settings(model, request.effort, error.detail)
    return settings


def apply_settings(model: Model, settings: Json) -> Model:
    if not settings:
        return model
    dialect_settings = dict(settings)
    output_limits = (dialect_settings.pop("max_output_tokens", None), model.max_output_tokens)
    max_output_tokens = min(filter(None, output_limits), default=None)
    return replace(model, dialect=replace(model.dialect, **dialect_settings), max_output_tokens=max_output_tokens)


def _select_effort(requested_effort: str, dialect: Dialect) -> str:
    if not requested_effort:
        return "" if dialect.default_effort == "usual" else dialect.default_effort
    if requested_effort in dialect.supported_efforts:
        return requested_effort

    def get_distance(effort: str) -> tuple[bool, int]:
        """Sort "none" last, so that it replaces a requested level only if no other is supported."""
        return effort == "none", abs(EFFORTS.index(effort) - EFFORTS.index(requested_effort))

    if requested_effort != "none" and dialect.supported_efforts == ("none",):
        return _select_effort("", dialect)
    return min(dialect.supported_efforts, key=get_distance, default="")


def _infer_effort_settings(model: Model, effort: str, detail: str) -> Json:
    if not (_search_pattern(_EFFORT_FIELD, detail) or f"'{effort}'" in detail) or not _search_pattern(
        _EFFORT_REJECTED, detail
    ):
        return {}
    if not effort:  # then only the request for a summary can have been rejected
        return {"reasoning_summary": "never"} if model.protocol != "chat_completions" else {}
    listed_efforts = _find_efforts(match[1]) if (match := _search_pattern(_EFFORT_LIST, detail)) else set()
    other_efforts = [level for level in model.dialect.supported_efforts if level != effort]
    if listed_efforts and effort not in listed_efforts:
        # On /messages "none" is a thinking type, so a list of effort levels says nothing about it.
        accepted_efforts = listed_efforts | ({"none"} if model.protocol == "messages" else set())
        return {"efforts": [level for level in other_efforts if level in accepted_efforts]}
    if effort == "none" or effort in _find_efforts(detail):
        return {"efforts": other_efforts}
    return {"efforts": []}


def _find_efforts(text: str) -> set[str]:
    return {word for word in re.findall(r"\w+", text) if word in EFFORTS}


def _search_pattern(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.IGNORECASE)
