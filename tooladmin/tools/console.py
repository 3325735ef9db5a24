"""Tests a possibly unsaved tool: one call through the tool pipeline, or one request to a model."""

import time
from dataclasses import dataclass
from uuid import uuid4

from django.contrib.auth.models import User

from chat.accounts.identity import build_caller
from chat.core import http_client
from chat.core.unicode import to_storable
from chat.llm.errors import ProviderError
from chat.llm.parts import Call, UserTurn, join_text_parts
from chat.llm.request import Request, ToolSpec
from chat.models import Assistant, AssistantVersion, ModelCall, Provider, Secret, Tool
from chat.models.candidates import Candidate
from chat.runs.standalone_calls import CallRecorder
from chat.tools import pipeline
from chat.tools.definition import CallContext, Credential, Definition, Outcome
from chat.tools.validation import get_secret_origin
from tooladmin.common import versions
from tooladmin.models.audit import AuditEntry


@dataclass(frozen=True)
class TrialCall:
    """A call that the model requested. `problem` is the validation error that it would receive, if any."""

    name: str
    arguments: str
    problem: str


@dataclass(frozen=True)
class TrialResult:
    model: str
    chosen: bool = False
    calls: tuple[TrialCall, ...] = ()
    text: str = ""
    error: str = ""
    duration_ms: int = 0


def get_credentials(definition: Definition, entered_secret: str) -> dict[str, Credential]:
    """A stored secret keeps its origin, so the pipeline does not send it to an edited URL."""
    name, origin = definition.config.get("secret"), get_secret_origin(definition)
    if name and origin and entered_secret:
        return {name: Credential(origin, entered_secret)}
    return Secret.load_for_tool(definition)


def run_test(user: User, definition: Definition, arguments: str, entered_secret: str = "") -> Outcome:
    """Execute one call as `user`. Requesting the test counts as approval."""
    validated_call = pipeline.validate_call(definition.name, arguments, {definition.name: definition})
    if isinstance(validated_call, Outcome):
        return validated_call
    context = CallContext(build_caller(user), str(uuid4()), get_credentials(definition, entered_secret))
    AuditEntry.record(user, "tool.tested", definition.name, kind=definition.kind, origin=get_secret_origin(definition))
    return http_client.run_blocking(pipeline.execute_call(validated_call, context))


def run_trial(
    user: User,
    definition: Definition,
    prompt: str,
    *,
    assistant: Assistant | None = None,
    provider: Provider | None = None,
    model: str = "",
    replaces: Tool | None = None,
) -> TrialResult:
    """Send `prompt` to a model with `definition` and the assistant's other tools, except `replaces`."""
    version = versions.get_latest_version(assistant) if assistant else AssistantVersion(provider=provider, model=model)
    other_tools = Tool.objects.filter(pk__in=version.tools, retired_at=None).select_related("published")
    definitions = {tool.name: tool.published.definition for tool in other_tools if tool.published and tool != replaces}
    definitions[definition.name] = definition
    request = Request(
        [UserTurn(prompt)],
        system=version.system_prompt,
        tools=[build_tool_spec(definitions[name]) for name in sorted(definitions)],
        parallel_tool_calls=version.parallel_tool_calls,
        effort=version.effort,
        max_output_tokens=version.max_output_tokens,
        extra_body=version.extra_body,
    )
    profile = version.provider.profiles.filter(name=version.model).first()
    candidate = Candidate(version.provider.load_model(version.model, profile), version.provider, profile)
    started_at = time.monotonic()
    try:
        reply = CallRecorder(candidate, ModelCall.Purpose.TOOL_TRIAL, user.pk).complete_and_save(request)
    except ProviderError as error:
        return TrialResult(version.model, error=to_storable(str(error)))
    calls = tuple(_build_trial_call(part, definitions) for part in reply.parts if isinstance(part, Call))
    return TrialResult(
        version.model,
        chosen=any(call.name == definition.name for call in calls),
        calls=calls,
        text=to_storable(join_text_parts(reply.parts)),
        duration_ms=round((time.monotonic() - started_at) * 1000),
    )


def build_tool_spec(definition: Definition) -> ToolSpec:
    return ToolSpec(definition.name, definition.description, definition.parameters)


def _build_trial_call(call: Call, definitions: dict[str, Definition]) -> TrialCall:
    validation_result = pipeline.validate_call(call.name, call.arguments, definitions)
    return TrialCall(
        to_storable(call.name),
        to_storable(call.arguments),
        validation_result.result if isinstance(validation_result, Outcome) else "",
    )
