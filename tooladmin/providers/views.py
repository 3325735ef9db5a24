import json

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest, admin_required
from chat.llm.presets import GENERIC, PRESETS
from chat.models import ModelProfile, Provider
from chat.web.query_parameters import get_post_data
from tooladmin.common.errors import format_errors
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import get_edited_instance, redirect_after_save, render_page
from tooladmin.providers import probe, profiles, services
from tooladmin.providers.dependents import get_assistant_names_by_provider
from tooladmin.providers.forms import ProfileForm, ProviderForm, SelectedModelForm

ACTIVE_PROVIDERS = Provider.objects.filter(retired_at=None)
PRESET_DEFAULTS = {
    key: {
        "name": "" if preset is GENERIC else preset.label,
        "protocol": preset.protocols[0],
        "base_url": preset.base_url,
        "currency": preset.currency,
    }
    for key, preset in PRESETS.items()
}


@admin_required
@accept_once
def edit_provider(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    provider = get_edited_instance(request, Provider, pk)
    preset = PRESETS.get(request.GET.get("preset", ""), GENERIC).key
    initial = {} if provider else PRESET_DEFAULTS[preset] | {"preset": preset}
    form = ProviderForm(get_post_data(request), instance=provider, initial=initial)
    if saved_instance := form.save(request.user):
        return redirect_after_save(request, saved_instance, "dashboard:providers")
    assistant_names = get_assistant_names_by_provider().get(provider.pk) if provider else []
    model_profiles = provider.profiles.order_by("name") if provider else []
    return render_page(
        request,
        "providers/provider",
        form=form,
        provider=provider,
        preset_defaults=PRESET_DEFAULTS,
        assistant_names=assistant_names,
        profiles=model_profiles,
    )


@admin_required
@require_POST
def test_connection(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    provider = get_edited_instance(request, Provider, pk)
    form = ProviderForm(request.POST, instance=provider)
    form.fields["name"].required = False
    test_result = form.call_service(lambda data: probe.test_connection(request.user, data, provider))
    return render_page(request, "providers/_test_result", test_result=test_result, form=form)


@admin_required
@require_POST
@accept_once
def retire_provider(request: SignedInRequest, pk: int) -> HttpResponse:
    provider = get_object_or_404(ACTIVE_PROVIDERS, pk=pk)
    services.retire_provider(provider, request.user)
    messages.success(request, _("Retired “%s”.") % provider)
    return redirect("dashboard:providers")


@admin_required
def list_models(request: SignedInRequest, pk: int) -> HttpResponse:
    """Render the model picker's list. A POST saves the listed metadata of the selected model to its profile."""
    provider = get_object_or_404(ACTIVE_PROVIDERS, pk=pk)
    if request.method == "POST":
        return _save_model_metadata(request, provider)
    try:
        model_infos = probe.fetch_models(provider)
    except probe.ProviderProbeError as failure:
        return render_page(request, "providers/_models", failure=failure)
    rows = [(info, metadata := profiles.to_profile_fields(info), json.dumps(metadata)) for info in model_infos]
    return render_page(request, "providers/_models", provider=provider, rows=rows)


def _save_model_metadata(request: SignedInRequest, provider: Provider) -> HttpResponse:
    form = SelectedModelForm(request.POST)
    profile = form.call_service(
        lambda data: profiles.fill_empty_fields(provider, data["name"], data["metadata"], request.user)
    )
    if profile:
        toast = {"text": _("What the provider lists about %s is now in its profile.") % profile, "tone": "success"}
    elif form.errors:
        toast = {
            "text": " ".join(format_errors(form.errors)),
            "tone": "warning",
        }
    else:
        return HttpResponse(status=204)
    return HttpResponse(status=204, headers={"HX-Trigger": json.dumps({"toast": toast})})


@admin_required
@accept_once
def edit_profile(request: SignedInRequest, provider_pk: int, pk: int | None = None) -> HttpResponse:
    provider = get_object_or_404(Provider if request.method == "POST" else ACTIVE_PROVIDERS, pk=provider_pk)
    profile = get_edited_instance(request, provider.profiles.all(), pk)
    form = ProfileForm(get_post_data(request), instance=profile)
    if saved_instance := form.save(request.user, provider=provider):
        return redirect_after_save(request, saved_instance, "dashboard:provider", provider.pk)
    return render_page(request, "providers/profile", form=form, provider=provider, profile=profile)


@admin_required
@require_POST
@accept_once
def delete_profile(request: SignedInRequest, provider_pk: int, pk: int) -> HttpResponse:
    profile = get_object_or_404(ModelProfile, provider=provider_pk, pk=pk)
    profiles.delete_profile(profile, request.user)
    messages.success(request, _("Deleted “%s”.") % profile)
    return redirect("dashboard:provider", provider_pk)
