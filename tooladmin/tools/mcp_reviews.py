"""Reviewing a tool whose definition its MCP server has changed."""

from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.core.field_errors import FieldError
from chat.models import Tool, ToolCall, ToolVersion
from chat.tools.definition import Definition, DefinitionError, Status
from chat.tools.kinds.mcp.kind import DEFINITION_CHANGED_MESSAGE
from tooladmin.common import persistence, versions
from tooladmin.common.merge import Merge
from tooladmin.models.saving import DefinitionMatch
from tooladmin.tools import sources
from tooladmin.tools.services import ToolSerializer, to_serializer_data


def fetch_server_definition(saved: Definition) -> Definition:
    """Return the server's definition with the saved name and timeout. Safety flags only get stricter."""
    discovery, tool_name = sources.discover_server_tools(saved), saved.config["tool"]
    current = next((tool for tool in discovery.tools if tool.config["tool"] == tool_name), None)
    if current is None:
        reason = dict(discovery.skipped).get(tool_name) or _("The server no longer offers this tool.")
        raise DefinitionError([FieldError(("config",), reason)])
    return replace(
        current,
        name=saved.name,
        timeout_seconds=saved.timeout_seconds,
        read_only=saved.read_only and current.read_only,
        needs_approval=saved.needs_approval or (saved.read_only and not current.read_only),
    )


def get_reviewed_version(tool: Tool) -> ToolVersion:
    """Return the published version, whose calls a change makes fail, or else the draft."""
    return tool.published if tool.published and tool.published.kind == "mcp" else versions.get_latest_version(tool)


def find_changed_version_ids(tools: list[Tool]) -> set[int]:
    """Return the published versions with a call that found a change, and no later call or review that found none."""
    version_ids = [tool.published_id for tool in tools if tool.published and tool.published.kind == "mcp"]
    later_calls = ToolCall.objects.filter(version=OuterRef("version"), status=Status.OK, pk__gt=OuterRef("pk"))
    later_matches = DefinitionMatch.objects.filter(version=OuterRef("version"), matched_at__gt=OuterRef("created_at"))
    calls = ToolCall.objects.filter(
        version__in=version_ids, status=Status.FAILED, result__contains=DEFINITION_CHANGED_MESSAGE
    )
    return set(calls.filter(~Exists(later_calls), ~Exists(later_matches)).values_list("version", flat=True).order_by())


def record_match(version: ToolVersion) -> None:
    DefinitionMatch.objects.update_or_create(version=version, defaults={"matched_at": timezone.now()})


@persistence.open_write_transaction()
def accept_change(author: User, tool: Tool, definition: Definition, based_on: str | None) -> Tool:
    """Replace the reviewed version with `definition`. A draft stays a draft, with its edits on top of `definition`."""
    version, draft, data = get_reviewed_version(tool), versions.get_latest_version(tool), to_serializer_data(definition)
    if version == draft:
        return persistence.save_instance(ToolSerializer, author, data | {"based_on": based_on}, tool)
    merge = Merge(nested_fields=("config",) if draft.kind == "mcp" else ())
    draft_edits = merge.get_changes(versions.get_version_content(version), versions.get_version_content(draft), data)
    draft_edits |= ToolSerializer.get_draft_relations(tool)
    persistence.save_instance(
        ToolSerializer, author, data | {"based_on": based_on, "publish": True}, tool, ignore_draft=True
    )
    return persistence.save_instance(ToolSerializer, author, draft_edits | {"publish": False}, tool, defer_groups=True)
