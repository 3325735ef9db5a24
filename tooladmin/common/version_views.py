"""The history, publish, rollback and retire views of tools and assistants."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest, admin_required
from chat.models import Assistant
from chat.web.query_parameters import get_post_data
from tooladmin.common import diff, persistence, versions
from tooladmin.common.submissions import accept_once
from tooladmin.common.version_forms import PublishForm
from tooladmin.common.views import render_page

HISTORY_PAGE_SIZE = 20


def redirect_after_version_save(request: SignedInRequest, versioned_object: versions.VersionedObject) -> HttpResponse:
    """Redirect to the editor if the latest version is published, otherwise to the page that publishes it."""
    version = versions.get_latest_version(versioned_object)
    parameters = {"name": version.name, "number": version.number}
    if version == versioned_object.published:
        messages.success(request, _("Published version %(number)d of “%(name)s”.") % parameters)
        return redirect(f"dashboard:{versioned_object.kind_name}", versioned_object.pk)
    messages.success(request, _("Saved version %(number)d of “%(name)s” as a draft.") % parameters)
    return redirect(f"dashboard:{versioned_object.kind_name}-versions", versioned_object.pk)


@admin_required
@accept_once
def show_history(request: SignedInRequest, serializer_class: Any, pk: int, number: int | None = None) -> HttpResponse:
    """Show one version and the version list. A POST publishes a draft, or a copy of an earlier version."""
    versioned_object = get_object_or_404(serializer_class.object_model, pk=pk)
    latest_version = versions.get_latest_version(versioned_object)
    version = get_object_or_404(versioned_object.versions, number=number) if number else latest_version
    form = PublishForm(get_post_data(request))
    if published_object := form.call_service(
        partial(versions.publish_version, serializer_class, request.user, versioned_object, version)
    ):
        return redirect_after_version_save(request, published_object)

    is_draft = version == latest_version != versioned_object.published
    diff_bases = _get_diff_bases(versioned_object, version, is_draft)
    base_name = (
        requested_base if (requested_base := request.GET.get("against")) in diff_bases else next(iter(diff_bases))
    )
    paginator = Paginator(versioned_object.versions.select_related("author").order_by("-number"), HISTORY_PAGE_SIZE)
    return render_page(
        request,
        "common/versions",
        versioned_object=versioned_object,
        kind_name=versioned_object.kind_name,
        version=version,
        latest_version=latest_version,
        is_draft=is_draft,
        can_publish=not versioned_object.retired_at and not version == latest_version == versioned_object.published,
        form=form,
        assistant_changes=_get_assistant_changes(serializer_class, versioned_object) if is_draft else {},
        diff_bases=diff_bases,
        base_name=base_name,
        changes=diff.diff_versions(diff_bases[base_name], version),
        before_publishing="dashboard/checks/_before_publishing.html",
        page_obj=paginator.get_page(
            request.GET.get("page", (latest_version.number - version.number) // HISTORY_PAGE_SIZE + 1)
        ),
    )


def _get_diff_bases(
    versioned_object: versions.VersionedObject, version: versions.AnyVersion, is_draft: bool
) -> dict[Any, Any]:
    """Return the versions that `version` can be compared with, by name. The first is the default."""
    previous = ("previous", versioned_object.versions.filter(number=version.number - 1).first())
    published = ("published", versioned_object.published)
    diff_bases: dict[str, Any] = {}
    for name, base in (published, previous) if is_draft else (previous, published):
        if base not in (None, version, *diff_bases.values()):
            diff_bases[name] = base
    return diff_bases | {"nothing": None}


@admin_required
@require_POST
@accept_once
def retire_object(request: SignedInRequest, serializer_class: Any, pk: int) -> HttpResponse:
    versioned_object = get_object_or_404(serializer_class.object_model, pk=pk, retired_at=None)
    persistence.retire_instance(versioned_object, request.user)
    messages.success(request, _("Retired “%s”.") % versioned_object)
    return redirect(f"dashboard:{versioned_object.kind_name}s")


def build_version_urls(serializer_class: type[versions.VersionedSerializer]) -> list[URLPattern]:
    kind = serializer_class.object_model.kind_name
    prefix, kwargs = f"{kind}s/<int:pk>", {"serializer_class": serializer_class}
    return [
        path(f"{prefix}/versions/", show_history, kwargs, name=f"{kind}-versions"),
        path(f"{prefix}/versions/<int:number>/", show_history, kwargs, name=f"{kind}-version"),
        path(f"{prefix}/retire/", retire_object, kwargs, name=f"{kind}-retire"),
    ]


def _get_assistant_changes(serializer_class: Any, versioned_object: versions.VersionedObject) -> dict[str, Any]:
    """Return the assistants to which publishing a tool's draft adds it, and those from which it removes it."""
    live_ids = set(serializer_class.get_live_relations(versioned_object).get("assistants", ()))
    draft_ids = set(serializer_class.get_draft_relations(versioned_object).get("assistants", ()))
    assistants = Assistant.objects.filter(retired_at=None).order_by("name")
    return {
        "added": assistants.filter(pk__in=draft_ids - live_ids),
        "removed": assistants.filter(pk__in=live_ids - draft_ids),
    }
