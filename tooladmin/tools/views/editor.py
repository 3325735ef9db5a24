"""The tool form and its test console."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, retarget, trigger_client_event
from rest_framework.exceptions import ValidationError

from chat.accounts.access import SignedInRequest, admin_required
from chat.core.errors import Conflict
from chat.models import Assistant, Tool
from chat.tools.kinds import KINDS
from chat.web.pages.calls import CALL_STATE_LABELS
from tooladmin.common import persistence, versions
from tooladmin.common.errors import format_errors, get_field_errors
from tooladmin.common.submissions import accept_once
from tooladmin.common.version_views import redirect_after_version_save
from tooladmin.common.views import get_edited_instance
from tooladmin.tools import console, warnings
from tooladmin.tools.forms.arguments import ArgumentsForm
from tooladmin.tools.forms.choices import TrialForm, get_default_assistant_ids
from tooladmin.tools.forms.fields import format_json
from tooladmin.tools.forms.kinds import build_config_form
from tooladmin.tools.forms.tool import NO_PARAMETERS, Editor, ToolForm
from tooladmin.tools.secret_changes import plan_secret_change
from tooladmin.tools.views.htmx_responses import render_errors, render_fragment


@admin_required
@accept_once
def edit_tool(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    tool = get_edited_instance(request, Tool, pk)
    if request.method == "POST":
        return _save_tool(request, tool)
    version = tool and versions.get_latest_version(tool)
    form = ToolForm(instance=tool, initial={} if tool else _build_initial_values(request))
    initial = form.initial
    trial_assistant = next(iter(initial["assistants"]), None) or versions.get_active_objects(Assistant).first()
    context = {
        "tool": tool,
        "version": version,
        "form": form,
        "kinds": {
            kind: build_config_form(kind, config=initial["config"] if kind == initial["kind"] else None)
            for kind in KINDS
        },
        "arguments": ArgumentsForm(version.parameters if version else NO_PARAMETERS),
        "trial_form": TrialForm(initial={"assistant": trial_assistant}),
    }
    return render(request, "dashboard/tools/editor.html", context)


def _build_initial_values(request: SignedInRequest) -> dict:
    return {
        "kind": kind if (kind := request.GET.get("kind")) in KINDS.keys() - {"mcp"} else "http",
        "config": {},
        "parameters": format_json(NO_PARAMETERS),
        "assistants": get_default_assistant_ids(request.GET.get("assistant")),
    }


def _save_tool(request: SignedInRequest, tool: Tool | None) -> HttpResponse:
    editor = Editor(request.POST, tool)
    try:
        saved_tool = editor.save(request.user)
    except Conflict as conflict:
        return render_errors(request, [str(conflict)], "#conflict")
    if editor.errors:
        return _render_rejection(request, editor)
    if not saved_tool:
        return retarget(
            render(request, "dashboard/common/_conflict.html", {"form": editor.form}, status=422), "#conflict"
        )
    version = versions.get_latest_version(saved_tool)
    if any(
        editor.values[name] is value is not getattr(version, name)
        for name, value in (("read_only", True), ("needs_approval", False))
    ):
        messages.warning(request, _("What the tool does has changed, so its safety settings were reset. Check them."))
    return HttpResponseClientRedirect(redirect_after_version_save(request, saved_tool)["Location"])


@admin_required
@require_POST
def validate_tool(request: SignedInRequest) -> HttpResponse:
    editor = Editor(request.POST)
    tool = editor.values.get("tool")
    try:
        persistence.validate_unique_name(Tool, editor.values.get("name", ""), tool)
        if editor.definition:
            secret_value = editor.config_form.entered_secret
            plan_secret_change(editor.definition, secret_value, tool)
    except ValidationError as error:
        editor.add_errors(get_field_errors(error))
    return _render_validation(request, editor)


def _render_validation(request: SignedInRequest, editor: Editor, status: int = 200) -> HttpResponse:
    context: dict = {"editor": editor}
    if editor.definition:
        dialects = warnings.list_provider_dialects()
        context["warnings"] = list(warnings.get_warnings(editor.definition, dialects))
        context["previews"] = warnings.build_previews(editor.definition, dialects)
    if editor.parameters is not None and "signature" in request.POST:
        arguments = ArgumentsForm(editor.parameters, request.POST)
        if arguments.signature != request.POST["signature"]:
            context["arguments"] = arguments
    return render_fragment(request, "validation_result", status, **context)


def _render_rejection(request: SignedInRequest, editor: Editor) -> HttpResponse:
    response = retarget(_render_validation(request, editor, 422), "#findings")
    return trigger_client_event(response, "validation-failed", after="settle")


@admin_required
@require_POST
def test_tool(request: SignedInRequest) -> HttpResponse:
    editor = Editor(request.POST)
    if not (definition := editor.definition):
        return _render_rejection(request, editor)
    arguments = ArgumentsForm(definition.parameters, request.POST).to_json()
    outcome = console.run_test(request.user, definition, arguments, editor.config_form.entered_secret)
    return render_fragment(request, "outcome", outcome=outcome, state=CALL_STATE_LABELS[outcome.status])


@admin_required
@require_POST
def try_tool(request: SignedInRequest) -> HttpResponse:
    editor, form = Editor(request.POST), TrialForm(request.POST)
    if not editor.definition:
        return _render_rejection(request, editor)
    if not form.is_valid():
        return render_errors(request, format_errors(list(map(list, form.errors.values()))))
    trial = console.run_trial(request.user, editor.definition, replaces=editor.values["tool"], **form.cleaned_data)
    return render_fragment(request, "trial_result", trial=trial, editor=editor)
