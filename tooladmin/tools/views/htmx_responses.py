"""htmx responses that several tool pages share."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect, reswap, retarget

from chat.models import Assistant, Tool

MAX_HIGHLIGHTED_TOOLS = 128


def render_fragment(request: HttpRequest, name: str, status: int = 200, **context: Any) -> HttpResponse:
    return render(request, f"dashboard/tools/_{name}.html", context, status=status)


def render_errors(request: HttpRequest, errors: Iterable[str], target: str = "") -> HttpResponse:
    response = render_fragment(request, "errors", 422, errors=list(errors))
    return reswap(retarget(response, target), "innerHTML") if target else response


def redirect_to_added_tools(tools: Sequence[Tool], assistants: Sequence[Assistant]) -> HttpResponse:
    """Redirect to the tool list, which highlights `tools` and links to a chat with `assistants`."""
    query = {
        "count": len(tools),
        "added": [tool.pk for tool in tools[:MAX_HIGHLIGHTED_TOOLS]],
        "to": [assistant.pk for assistant in assistants],
    }
    return HttpResponseClientRedirect(f"{reverse('dashboard:tools')}?{urlencode(query, doseq=True)}")
