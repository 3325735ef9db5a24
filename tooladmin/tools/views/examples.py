"""The catalogue of ready-made tools."""

from django.http import Http404, HttpResponse
from django.shortcuts import render
from rest_framework.exceptions import ValidationError

from chat.accounts.access import SignedInRequest, admin_required
from chat.tools.examples import EXAMPLES
from tooladmin.common.errors import format_errors
from tooladmin.common.submissions import accept_once
from tooladmin.tools import catalog
from tooladmin.tools.forms.choices import AssignmentForm, get_default_assistant_ids
from tooladmin.tools.views.htmx_responses import redirect_to_added_tools, render_errors


@admin_required
@accept_once
def show_catalog(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        form = AssignmentForm(initial={"assistants": get_default_assistant_ids(request.GET.get("assistant"))})
        context = {"form": form, "examples": EXAMPLES, "handlers": catalog.get_custom_handlers()}
        return render(request, "dashboard/tools/catalog.html", context)
    form, key = AssignmentForm(request.POST), request.POST.get("key", "")
    if key not in EXAMPLES | catalog.get_custom_handlers():
        raise Http404
    if not form.is_valid():
        return render_errors(request, map(str, form.errors["assistants"]))
    assistants = list(form.cleaned_data["assistants"])
    try:
        return redirect_to_added_tools(catalog.add_example(request.user, key, assistants), assistants)
    except ValidationError as error:
        return render_errors(request, format_errors(error.detail))
