"""Imports tools from an MCP server, and reviews a definition that the server has changed."""

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from chat.accounts.access import SignedInRequest, admin_required
from chat.llm.parts import Json
from chat.models import Tool, ToolVersion
from chat.tools.definition import DefinitionError
from chat.tools.validation import get_secret_origin
from tooladmin.common import diff, versions
from tooladmin.common.errors import SERVICE_ERRORS, format_error, format_errors
from tooladmin.common.submissions import accept_once
from tooladmin.tools import bulk_import, mcp_reviews, sources
from tooladmin.tools.forms.kinds import McpServerForm
from tooladmin.tools.importers import ImportedTool, RequiredSecret
from tooladmin.tools.services import to_serializer_data
from tooladmin.tools.views import import_candidates


@admin_required
@accept_once
def connect_server(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/tools/mcp.html", {"form": McpServerForm()})
    form = McpServerForm(request.POST, secret_prefix="mcp")
    if not form.is_valid():
        return import_candidates.render_import_errors(
            request, [" ".join(error.messages) for _name, error in form.get_field_errors()]
        )
    try:
        server = sources.build_server_definition(form.to_config())
        discovery = sources.discover_server_tools(server, form.entered_secret)
    except DefinitionError as error:
        return import_candidates.render_import_errors(request, _format_definition_errors(error))
    secret = None
    if form.entered_secret:
        secret = RequiredSecret(server.config["secret"], get_secret_origin(server) or "", form.entered_secret)
    candidates = bulk_import.build_candidates([ImportedTool(definition, secret, []) for definition in discovery.tools])
    _link_existing_tools(candidates)
    title = server.config.get("url") or server.config["server"]
    return import_candidates.preview_or_save(request, candidates, title=title, skipped=discovery.skipped)


def _format_definition_errors(exception: DefinitionError) -> list[str]:
    return [format_error(error.remove_prefix()) for error in exception.errors]


def _get_tool_key(config: Json) -> tuple[str | None, ...]:
    return tuple(map(config.get, ("url", "server", "tool")))


def _link_existing_tools(candidates: list[bulk_import.ImportCandidate]) -> None:
    tools = versions.get_active_objects(Tool).filter(versions__kind="mcp").distinct()
    reviewed_versions = ((tool, mcp_reviews.get_reviewed_version(tool)) for tool in tools)
    existing_tools = {
        _get_tool_key(version.config): (tool, version) for tool, version in reviewed_versions if version.kind == "mcp"
    }
    for candidate in candidates:
        if match := existing_tools.get(_get_tool_key(candidate.definition.config)):
            candidate.existing_tool, version = match
            candidate.changed = version.config["fingerprint"] != candidate.definition.config["fingerprint"]


@admin_required
@accept_once
def review_change(request: SignedInRequest, pk: int) -> HttpResponse:
    tool = get_object_or_404(versions.get_active_objects(Tool), pk=pk)
    version = mcp_reviews.get_reviewed_version(tool)
    if version.kind != "mcp":
        raise Http404
    context: Json = {"tool": tool, "version": versions.get_latest_version(tool)}
    try:
        current = mcp_reviews.fetch_server_definition(version.definition)
        fingerprint = current.config["fingerprint"]
        if request.POST.get("fingerprint") == fingerprint:
            mcp_reviews.accept_change(request.user, tool, current, request.POST.get("based_on"))
            messages.success(request, _("Accepted the change."))
            return redirect("dashboard:tool", tool.pk)
        if fingerprint == version.config["fingerprint"]:
            mcp_reviews.record_match(version)
        else:
            proposed = ToolVersion(**to_serializer_data(current), group_names=version.group_names)
            changes = [change for change in diff.diff_versions(version, proposed) if change.field != "config"]
            context |= {"fingerprint": fingerprint, "changes": changes}
        if request.method == "POST":
            context["errors"] = [_("The server has changed it again. Review it once more.")]
    except DefinitionError as error:
        context["errors"] = _format_definition_errors(error)
    except SERVICE_ERRORS as error:
        context["errors"] = format_errors(error)
    return render(request, "dashboard/tools/review.html", context)
