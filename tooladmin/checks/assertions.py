"""Decides whether a model's replies meet what a check expects."""

from dataclasses import dataclass
from typing import Any, TypedDict

from django.utils.translation import gettext_lazy as _

from chat.core.strict_json import parse_object
from chat.llm.parts import Json
from chat.runs.error_messages import FAILURE_MESSAGES
from chat.tools.definition import Status
from tooladmin.models.checks import Check, Trial

REASONS = {
    "not_called": _("The tool was not called."),
    "invalid_call": _("The tool was called, but the call was not valid."),
    "other_arguments": _("These arguments differ:"),
    "called": _("A tool was called:"),
    "text_missing": _("The answer does not contain the text."),
    "no_answer": _("The model gave no answer."),
    **FAILURE_MESSAGES,
}


class ObservedCall(TypedDict):
    name: str
    arguments: str
    status: str  # `ready` if it passed validation
    result: str
    source: str  # a key of `recordings.SOURCE_LABELS`, or blank if no result was needed


class ObservedReply(TypedDict):
    text: str
    calls: list[ObservedCall]


@dataclass(frozen=True, slots=True)
class Expectation:
    expect: str
    tool: str  # its name in the evaluated configuration
    arguments: Json
    text: str


@dataclass(frozen=True, slots=True)
class CheckResult:
    verdict: Trial.Verdict
    reason: str = ""
    detail: str = ""


PASSED = CheckResult(Trial.Verdict.PASSED)


def evaluate_replies(expected: Expectation, replies: list[ObservedReply], *, is_last: bool) -> CheckResult | None:
    """Called after each reply. Return None if the result depends on a later reply."""
    calls = replies[-1]["calls"]
    if expected.expect == Check.Expect.NO_CALL and calls:
        return _build_failure("called", ", ".join(call["name"] for call in calls))
    if expected.expect == Check.Expect.TOOL and (
        tool_calls := [call for call in calls if call["name"] == expected.tool]
    ):
        # The first reply that calls the tool decides, so an invalid call fails even if a retry corrects it.
        results = [_evaluate_call(expected.arguments, call) for call in tool_calls]
        return PASSED if PASSED in results else results[0]
    if not is_last:
        return None
    reply_text = _normalize_text("\n".join(reply["text"] for reply in replies))
    match expected.expect:
        case Check.Expect.TOOL:
            return _build_failure("not_called")
        case Check.Expect.TEXT:
            return PASSED if _normalize_text(expected.text) in reply_text else _build_failure("text_missing")
    return PASSED if reply_text else _build_failure("no_answer")


def is_json_superset(actual: Any, expected: Any) -> bool:
    """Equal as JSON, except that an object may have more members than expected."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and not _find_differing_keys(actual, expected)
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(is_json_superset, actual, expected, strict=False))
        )
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)


def _evaluate_call(arguments: Json, call: ObservedCall) -> CheckResult:
    if call["status"] != Status.READY:
        return _build_failure("invalid_call")
    differing_keys = _find_differing_keys(parse_object(call["arguments"]) or {}, arguments)
    return _build_failure("other_arguments", ", ".join(differing_keys)) if differing_keys else PASSED


def _find_differing_keys(actual: Json, expected: Json) -> list[str]:
    return [name for name, value in expected.items() if name not in actual or not is_json_superset(actual[name], value)]


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())


def _build_failure(reason: str, detail: str = "") -> CheckResult:
    return CheckResult(Trial.Verdict.FAILED, reason, detail)
