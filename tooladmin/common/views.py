from typing import Any

from django.contrib import messages
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.cache import add_never_cache_headers
from django.utils.translation import gettext as _


def render_page(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    response = render(request, f"dashboard/{template}.html", context)
    if request.method == "POST":  # a redisplayed form may contain a submitted API key
        add_never_cache_headers(response)
    return response


def get_edited_instance[M: Model](request: HttpRequest, source: type[M] | QuerySet[M], pk: int | None) -> M | None:
    """Return the row that a `SavingForm` edits, or None for a new row.

    A POST gets no 404 for a row that was retired or deleted after the page load, so that the form keeps its input.
    """
    if pk is None:
        return None
    try:
        instance = get_object_or_404(source, pk=pk)
    except Http404:
        if "baseline" in request.POST:
            return None
        raise
    if request.method != "POST" and getattr(instance, "retired_at", None):
        raise Http404
    return instance


def redirect_after_save(request: HttpRequest, row: object, *destination: Any) -> HttpResponse:
    messages.success(request, _("Saved “%s”.") % row)
    return redirect(*destination)
