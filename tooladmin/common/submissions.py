"""Accepts a form submission once, however often the browser sends it and whichever node receives it."""

import json
import time
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.contrib import messages
from django.dispatch import receiver
from django.http import HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _
from django_htmx.http import HttpResponseClientRedirect

from chat.accounts.access import SignedInRequest
from chat.core.signals import maintenance_due
from tooladmin.models.saving import Submission

TIMEOUT_SECONDS = 15  # how long a repeat waits for the first request
POLL_SECONDS = 0.1
RETENTION = timedelta(days=1)


def accept_once(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Decorate a view that responds to an accepted POST with a redirect or a 201. A repeat is redirected too.

    Django masks the CSRF token anew for each page, so equal POST data means the same input on the same page load.
    """

    @wraps(view)
    def wrapper(request: SignedInRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "csrfmiddlewaretoken" not in request.POST:
            return view(request, *args, **kwargs)
        content = json.dumps([request.user.pk, request.path, list(request.POST.lists())])
        digest = salted_hmac("toolchat.submission", content, algorithm="sha256").hexdigest()
        submission, is_first = _claim_submission(digest)
        if not is_first:
            return _respond_to_repeat(request, submission)
        try:
            response = view(request, *args, **kwargs)
            location = response.get("Location") or response.get("HX-Redirect")
            submission.location = location or (request.path if response.status_code == 201 else "")
        finally:
            if submission.location:
                submission.save()
            else:  # nothing was saved, so the same input may be sent again
                submission.delete()
        return response

    return wrapper


def _claim_submission(digest: str) -> tuple[Submission, bool]:
    """Insert the row for `digest`, or wait until the request that inserted it has finished."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        submission, is_first = Submission.objects.get_or_create(digest=digest)
        if is_first or submission.location or time.monotonic() > deadline:
            return submission, is_first
        time.sleep(POLL_SECONDS)


def _respond_to_repeat(request: SignedInRequest, submission: Submission) -> HttpResponse:
    if not submission.location:
        message = _("This form was already sent and may have been saved. Reload the page to check.")
        return HttpResponse(message, status=409, content_type="text/plain; charset=utf-8")
    messages.info(request, _("This was already saved."))
    redirect_class = HttpResponseClientRedirect if "HX-Request" in request.headers else HttpResponseRedirect
    return redirect_class(submission.location)


@receiver(maintenance_due)
def delete_old_submissions(**kwargs: Any) -> None:
    Submission.objects.filter(created_at__lt=timezone.now() - RETENTION).delete()
