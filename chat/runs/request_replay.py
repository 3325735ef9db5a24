"""Rebuilds a past request from its recipe and the immutable rows that it names, so no history is stored twice."""

from dataclasses import asdict, dataclass, replace

from chat.agent.context_window import Truncation
from chat.agent.plan import Plan
from chat.core import http_client
from chat.llm.client import Attempt
from chat.llm.dialect import Dialect
from chat.llm.encoding import encode_request
from chat.llm.parts import Json
from chat.llm.request import Model, Request
from chat.llm.request_body import RequestBody
from chat.models import ModelCall
from chat.runs.history import load_turns
from chat.runs.planner import build_base_request, load_declared_tools

RECIPE_VERSION = 2
# A recipe omits the dialect's default values. These had another default in recipes without a version.
UNVERSIONED_DIALECT: Json = {"reasoning_summary": "with_effort"}


@dataclass(frozen=True, slots=True)
class ReplayedRequest:
    model: Model  # without its key
    request: Request  # after truncation
    body: RequestBody
    size: int
    exact: bool  # False only if a later release encodes differently


def build_recipe(attempt: Attempt, truncation: Truncation, plan: Plan) -> Json:
    model = attempt.model
    return {
        "version": RECIPE_VERSION,
        "protocol": model.protocol,
        "base_url": model.base_url,
        "dialect": _get_non_default_fields(model.dialect),
        "extra_body": model.extra_body,
        "max_output_tokens": model.max_output_tokens,
        "tools": [tool.version_id for tool in plan.tools.values()],
        "tool_choice": attempt.request.tool_choice,
        "effort": attempt.request.effort,
        "shaping": _get_non_default_fields(truncation),
    }


def replay_request(call: ModelCall) -> ReplayedRequest | None:
    """Rebuild the request of `call`. Return None if the conversation was erased or the call has no run."""
    if not (call.after_id and call.provider_id and call.conversation_id and call.assistant_version):
        return None
    recipe = call.recipe
    model = Model(
        provider_id=call.provider_id,
        protocol=recipe["protocol"],
        base_url=recipe["base_url"],
        name=call.model,
        dialect=Dialect(**({} if "version" in recipe else UNVERSIONED_DIALECT) | recipe["dialect"]),
        extra_body=recipe["extra_body"],
        max_output_tokens=recipe["max_output_tokens"],
    )
    truncation = Truncation(**recipe["shaping"])
    request = replace(
        build_base_request(call.assistant_version, load_declared_tools(call), call.conversation_id),
        turns=load_turns(call.conversation_id, call.after_id, truncation.turns_from),
        tool_choice=recipe["tool_choice"],
        effort=recipe["effort"],
    )
    request = truncation.truncate_request(request)
    body = encode_request(model, request)
    summary = http_client.run_blocking(body.compute_summary())
    return ReplayedRequest(model, request, body, summary.size, exact=summary.digest == call.request_digest)


def _get_non_default_fields(value: Dialect | Truncation) -> Json:
    default = type(value)()
    return (
        {}
        if value == default
        else {name: field_value for name, field_value in asdict(value).items() if field_value != getattr(default, name)}
    )
