"""Adds tools to assistants and removes them. Each change creates a version of the assistant."""

from collections.abc import Iterable

from django.contrib.auth.models import User
from rest_framework.exceptions import ValidationError

from chat.models import Assistant, Tool
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import persistence, versions
from tooladmin.common.errors import format_errors


def get_assistants(tool: Tool) -> list[Assistant]:
    return [
        assistant
        for assistant in versions.get_active_objects(Assistant)
        if tool.pk in versions.get_latest_version(assistant).tools
    ]


def assign_tools(author: User | None, tools: Iterable[Tool], assistant: Assistant) -> None:
    _set_tools(author, assistant, [*assistant.versions.latest("number").tools, *(tool.pk for tool in tools)])


def set_assistants(author: User | None, tool: Tool, assistant_ids: list[int]) -> None:
    """Add `tool` to the assistants in `assistant_ids`, and remove it from all others."""
    for assistant in versions.get_active_objects(Assistant):
        tool_ids = versions.get_latest_version(assistant).tools
        if assistant.pk in assistant_ids and tool.pk not in tool_ids:
            assign_tools(author, [tool], assistant)
        elif assistant.pk not in assistant_ids and tool.pk in tool_ids:
            _set_tools(author, assistant, [pk for pk in tool_ids if pk != tool.pk])


def _set_tools(author: User | None, assistant: Assistant, tool_ids: list[int]) -> None:
    try:
        persistence.save_instance(AssistantSerializer, author, {"tools": tool_ids}, assistant)
    except ValidationError as error:
        messages = [f"{assistant}: {message}" for message in format_errors(error)]
        raise ValidationError({"assistants": messages}) from error
