import json
import re
from typing import Any

from django.http import HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from rest_framework.serializers import ValidationError

from chat.accounts.access import SignedInRequest, admin_required
from chat.core import strict_json
from chat.core.limits import limits
from chat.core.strict_json import to_json
from tooladmin.common.errors import format_errors
from tooladmin.common.form_fields import get_provider_choices
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import render_page
from tooladmin.configuration import exporter, importer
from tooladmin.tools import bulk_import, importers, sources
from tooladmin.tools.importers import document_parser
from tooladmin.tools.views import import_candidates
from tooladmin.tools.views.htmx_responses import render_fragment


@admin_required
def download_export(request: SignedInRequest) -> HttpResponse:
    selection = exporter.SelectionSerializer(data=request.GET)
    if not selection.is_valid():
        return HttpResponseBadRequest(
            " ".join(format_errors(selection.errors)), content_type="text/plain; charset=utf-8"
        )
    text = json.dumps(
        exporter.export_configuration(request.user, **selection.validated_data), ensure_ascii=False, indent=2
    )
    disposition = 'attachment; filename="toolchat-export.json"'
    return HttpResponse(text, content_type="application/json", headers={"Content-Disposition": disposition})


def render_import_preview(request: SignedInRequest, document: Any) -> HttpResponse:
    """Show the results that importing `document` would have, with inputs for missing secrets and providers."""
    try:
        configuration_importer = importer.ConfigurationImporter(document)
    except ValidationError as error:
        return render_page(request, "configuration/restore", errors=format_errors(error.detail))
    secrets, providers = configuration_importer.get_missing_secrets(), configuration_importer.get_missing_providers()
    choices = get_provider_choices()
    results = configuration_importer.preview_import(
        request.user, dict.fromkeys(providers, choices[0][0]) if choices else {}
    )
    text = to_json(document, default=str)
    return render_page(
        request,
        "configuration/restore",
        results=results,
        document=text,
        secrets=secrets,
        providers=providers,
        choices=choices,
    )


@admin_required
@require_POST
@accept_once
def import_configuration(request: SignedInRequest) -> HttpResponse:
    def get_values_by_name(kind: str) -> dict[str, Any]:
        return dict(zip(request.POST.getlist(f"{kind}_name"), request.POST.getlist(kind), strict=False))

    try:
        configuration_importer = importer.ConfigurationImporter(strict_json.loads(request.POST.get("document", "")))
    except ValueError, ValidationError:
        return render_page(request, "configuration/restore", errors=[_("This is not a Toolchat export.")])
    results = configuration_importer.run_import(
        request.user, get_values_by_name("secret"), get_values_by_name("provider")
    )
    response = render_page(request, "configuration/restore", results=results, is_done=True)
    if any(result.status in ("created", "drafted") for result in results):
        response.status_code = 201
        response["Location"] = reverse("dashboard:tools")  # where `accept_once` redirects a repeat
    return response


URL_PATTERN = re.compile(r"\s*(https?://\S+)\s*", re.IGNORECASE)


@admin_required
@accept_once
def import_tools(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/configuration/import.html")
    try:
        document, source_url = _read_document(request)
        text = document_parser.decode_document(document)
        if export := importer.parse_export(text):
            # An export is previewed on a separate page, so the fragment resubmits it without htmx.
            return (
                render_fragment(request, "export", document=text)
                if "HX-Request" in request.headers
                else render_import_preview(request, export)
            )
        preview = importers.build_preview(
            text, base_url=request.POST.get("base_url", "").strip(), source_url=source_url
        )
    except importers.DocumentError as error:
        return import_candidates.render_import_errors(request, [str(error)])
    return import_candidates.preview_or_save(
        request,
        bulk_import.build_candidates(preview.tools),
        title=preview.title,
        skipped=[(entry.name, entry.reason) for entry in preview.skipped],
        needs_base_url=preview.needs_base_url,
    )


def _read_document(request: SignedInRequest) -> tuple[str | bytes, str]:
    """Return the submitted document and its source URL, which is empty unless it was downloaded."""
    if file := request.FILES.get("file"):
        return file.read(limits.import_bytes + 1), ""
    text = request.POST.get("document", "")
    if url_match := URL_PATTERN.fullmatch(text):
        return sources.download_document(url_match[1]), url_match[1]
    if not text.strip():
        raise importers.DocumentError(_("Paste something, or choose a file."))
    return text, ""
