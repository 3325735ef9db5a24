"""Builds the agent loop's plan and progress from the stored configuration and messages."""

from collections.abc import Iterable
from dataclasses import replace

from django.contrib.auth.models import User

from chat.accounts import access
from chat.agent.plan import Plan
from chat.llm.request import Model, Request, ToolSpec
from chat.models import AssistantVersion, Conversation, ModelCall, Run, ToolVersion
from chat.tools.definition import Definition


def build_base_request(version: AssistantVersion, tools: Iterable[Definition], conversation_id: int) -> Request:
    return Request(
        turns=(),
        system=version.system_prompt,
        tools=[ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools],
        tool_choice=version.get_tool_choice(),
        parallel_tool_calls=version.parallel_tool_calls,
        effort=version.effort,
        max_output_tokens=version.max_output_tokens,
        web_search=version.web_search,
        extra_body=version.extra_body,
        session=f"toolchat-{conversation_id}",
    )


def load_configuration(run: Run, user: User, published: AssistantVersion) -> tuple[AssistantVersion, list[Definition]]:
    """Return the assistant version and the tools for `run`: those of its first model call, or else the published ones.

    A prefix that changes between steps misses the prompt cache, and makes some models reject their earlier reasoning.
    Permissions do not depend on this list: they are checked when each tool call starts.
    """
    model_calls = ModelCall.objects.filter(run=run.pk).select_related("assistant_version").order_by("pk")
    if run.attempt > 1 and (first_call := model_calls.first()) and first_call.assistant_version:
        return first_call.assistant_version, load_declared_tools(first_call)
    return published, [
        tool.published.definition
        for tool in access.filter_available_tools(user, published.tools)
        if tool.published and (tool.pk not in run.conversation.tools_off or tool.published.name == run.required_tool)
    ]


def load_declared_tools(call: ModelCall) -> list[Definition]:
    versions = ToolVersion.objects.in_bulk(call.recipe["tools"])
    return [versions[pk].definition for pk in call.recipe["tools"]]


def build_plan(
    version: AssistantVersion,
    tools: list[Definition],
    models: list[Model],
    conversation: Conversation,
    required_tool: str,
) -> Plan:
    request = build_base_request(version, tools, conversation.pk)
    request = replace(
        request,
        effort=conversation.effort or version.effort,
        tool_choice={"type": "function", "name": required_tool} if required_tool else request.tool_choice,
    )
    return Plan(models, {tool.name: tool for tool in tools}, request, version.max_steps)
