from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from chat.accounts.access import SignedInRequest, admin_required
from chat.models import Assistant
from chat.web.query_parameters import get_post_data
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import render_page
from tooladmin.models.setup import EmbeddedModel
from tooladmin.providers import probe, profiles
from tooladmin.providers.views import PRESET_DEFAULTS
from tooladmin.setup import first_admin, provider_setup
from tooladmin.setup.embedded import model_catalog
from tooladmin.setup.embedded.model_manager import manager
from tooladmin.setup.forms import ConnectionForm, EmbeddedForm, InteractiveAdminForm, SelfHostedServerForm, ServiceForm

CONNECTION_FORMS = {"service": ServiceForm, "server": SelfHostedServerForm}


@never_cache
def create_admin(request: HttpRequest, token: str) -> HttpResponse:
    if not first_admin.is_valid_token(token):
        return render(request, "dashboard/setup/link_gone.html", status=404)
    form = InteractiveAdminForm(get_post_data(request))
    if admin := form.save():
        login(request, admin, settings.AUTHENTICATION_BACKENDS[0])
        return redirect("dashboard:setup")
    return render(request, "dashboard/setup/admin.html", {"form": form})


@never_cache
@admin_required
@accept_once
def choose_model(request: SignedInRequest) -> HttpResponse:
    setup_method = request.POST.get("setup_method")
    forms: dict[str, Any] = {
        name: form(request.POST if name == setup_method else None, auto_id=f"{name}-%s")
        for name, form in {**CONNECTION_FORMS, "embedded": EmbeddedForm}.items()
    }
    if setup_method in CONNECTION_FORMS:
        if assistant := forms[setup_method].call_service(
            lambda data: provider_setup.connect_provider(request.user, data)
        ):
            return redirect(_get_chat_url(assistant))
    elif setup_method == "embedded":
        forms[setup_method].call_service(
            lambda data: manager.prepare_model(request.user, model_catalog.MODEL_SPECS[data["offer"]], data["path"])
        )
        if not forms[setup_method].errors:
            return redirect("dashboard:setup-progress")
    elif candidate := manager.candidate:
        forms["embedded"].initial = {
            "offer": candidate.spec.key,
            "path": "" if candidate.spec.repository else candidate.path,
        }
    context = {
        "setup_method": setup_method or ("embedded" if manager.candidate else ""),
        "suggestions": PRESET_DEFAULTS,
        "model_specs": model_catalog.MODEL_SPECS.values(),
        "recommended": model_catalog.QWEN,
        "unavailable_reason": model_catalog.get_unavailable_reason(),
        "candidate": manager.candidate,
        "current": manager.current,
        "record": EmbeddedModel.objects.first(),
    }
    return render(request, "dashboard/setup/choose.html", forms | context)


@admin_required
@require_POST
def test_connection(request: SignedInRequest) -> HttpResponse:
    form = _build_partial_form(request)
    return render_page(
        request,
        "providers/_test_result",
        test_result=form.call_service(lambda data: probe.test_connection(request.user, data)),
        form=form,
    )


@admin_required
@require_POST
def list_models(request: SignedInRequest) -> HttpResponse:
    form = _build_partial_form(request)
    if not (provider := form.call_service(provider_setup.build_provider)):
        return render_page(request, "providers/_test_result", form=form)
    try:
        models = probe.fetch_models(provider)
    except probe.ProviderProbeError as failure:
        return render_page(request, "providers/_models", failure=failure)
    return render_page(
        request,
        "providers/_models",
        provider=provider,
        rows=[(info, profiles.to_profile_fields(info), "") for info in models],
    )


@never_cache
@admin_required
def show_progress(request: SignedInRequest) -> HttpResponse:
    """Polled by htmx. Redirects to the chat when the model is ready, or to the setup page on failure."""
    supervisor, is_htmx = manager.candidate, "HX-Request" in request.headers
    if supervisor and supervisor.progress.stage != "failed":
        return render(
            request, f"dashboard/setup/progress.html{'#status' if is_htmx else ''}", {"supervisor": supervisor}
        )
    record = None if supervisor else EmbeddedModel.objects.first()
    destination = _get_chat_url(record.starter) if record else reverse("dashboard:setup")
    return HttpResponseClientRedirect(destination) if is_htmx else redirect(destination)


@admin_required
@require_POST
def cancel_setup(request: SignedInRequest) -> HttpResponse:
    manager.cancel()
    return redirect("dashboard:setup")


def _build_partial_form(request: HttpRequest) -> ConnectionForm:
    if not (form_class := CONNECTION_FORMS.get(request.POST.get("setup_method", ""))):
        raise Http404
    form = form_class(request.POST)
    form.fields["model"].required = False
    return form


def _get_chat_url(assistant: Assistant) -> str:
    return f"/?assistant={assistant.pk}"
