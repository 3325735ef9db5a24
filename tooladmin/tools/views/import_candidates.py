"""Previews and saves a selection of tools from an import or an MCP server.

No state is stored after the preview: the save reads the source again and compares digests.
"""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from chat.accounts.access import SignedInRequest
from chat.models import Tool
from tooladmin.common import versions
from tooladmin.common.errors import SERVICE_ERRORS, get_field_errors
from tooladmin.tools import bulk_import
from tooladmin.tools.bulk_import import ImportCandidate
from tooladmin.tools.forms.choices import AssignmentForm, get_default_assistant_ids
from tooladmin.tools.views.htmx_responses import redirect_to_added_tools, render_errors, render_fragment

MAX_RENAMABLE_TOOLS = 200  # a longer list has a name input only for conflicting names
ERRORS_SELECTOR = "#offer-errors"


def preview_or_save(request: SignedInRequest, candidates: list[ImportCandidate], **context: Any) -> HttpResponse:
    digest = sha256(repr([candidate.definition for candidate in candidates]).encode()).hexdigest()
    if request.POST.get("digest") == digest:
        return _save_selection(request, candidates)
    selected_count = sum(not candidate.existing_tool or candidate.is_secret_missing for candidate in candidates)
    context |= {
        "candidates": candidates,
        "selected_count": selected_count,
        "renamable": len(candidates) <= MAX_RENAMABLE_TOOLS,
        "secrets": [
            (secret, bulk_import.is_secret_stored(secret)) for secret in bulk_import.get_required_secrets(candidates)
        ],
        "form": AssignmentForm(
            initial={"assistants": get_default_assistant_ids(request.GET.get("assistant"), selected_count)}
        ),
        "digest": digest,
        "outdated": "digest" in request.POST,
    }
    return render_fragment(request, "import_candidates", **context)


def render_import_errors(request: SignedInRequest, errors: Sequence[str]) -> HttpResponse:
    """On a save, render `errors` beside the preview, so that the admin's selection stays."""
    return render_errors(request, errors, ERRORS_SELECTOR if "digest" in request.POST else "")


def _save_selection(request: SignedInRequest, candidates: list[ImportCandidate]) -> HttpResponse:
    data, form = request.POST, AssignmentForm(request.POST)
    selected_indexes = set(data.getlist("take"))
    selected = [
        _apply_edits(candidate, data, index)
        for index, candidate in enumerate(candidates)
        if str(index) in selected_indexes
    ]
    if not selected:
        return render_import_errors(request, [_("Tick at least one tool.")])
    if not form.is_valid():
        return render_import_errors(request, list(map(str, form.errors["assistants"])))
    entered_secrets = {
        secret.name: data.get(f"secret-{secret.name}", "") for secret in bulk_import.get_required_secrets(selected)
    }
    assistants = list(form.cleaned_data["assistants"])
    try:
        tools = bulk_import.save_imported_tools(request.user, selected, entered_secrets, assistants)
    except SERVICE_ERRORS as exception:
        return render_import_errors(request, [error.message for error in get_field_errors(exception)])
    replaced_tools = versions.get_active_objects(Tool).filter(
        pk__in=[candidate.replaced_tool.pk for candidate in selected if candidate.replaced_tool]
    )
    if draft_names := [tool.name for tool in replaced_tools if versions.get_latest_version(tool) != tool.published]:
        messages.warning(
            request,
            _("Saved as drafts, for you to review and publish: %s.") % Truncator(", ".join(draft_names)).chars(300),
        )
    return redirect_to_added_tools(tools, assistants)


def _apply_edits(candidate: ImportCandidate, data: Any, index: int) -> ImportCandidate:
    description = data.get(f"description-{index}", candidate.definition.description).replace("\r\n", "\n")
    return replace(
        candidate,
        definition=replace(candidate.definition, description=description),
        name=data.get(f"name-{index}", candidate.name).strip(),
        replaces=f"replace-{index}" in data,
    )
