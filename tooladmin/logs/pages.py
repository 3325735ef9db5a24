"""The view decorator that the log and check pages share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from rest_framework import serializers

from chat.accounts.access import View, reviewer_required
from chat.core.errors import ServiceError
from chat.web.responses import build_text_response
from tooladmin.common.errors import format_errors


def review_page(view: View) -> Callable[..., HttpResponseBase]:
    """Require a reviewer, disable caching, and turn service and validation errors into error messages."""

    @wraps(view)
    def call_view(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return view(request, *args, **kwargs)
        except ServiceError as error:
            return _build_error_response(request, str(error), error.status)
        except (ValidationError, serializers.ValidationError) as error:
            return _build_error_response(request, " ".join(format_errors(serializers.as_serializer_error(error))), 400)

    return never_cache(reviewer_required(call_view))


def _build_error_response(request: HttpRequest, error_message: str, status: int) -> HttpResponse:
    referer = request.headers.get("Referer", "")
    is_form_submission = request.method == "POST" and "HX-Request" not in request.headers
    if is_form_submission and url_has_allowed_host_and_scheme(referer, {request.get_host()}):
        messages.error(request, error_message)
        return redirect(referer)
    return build_text_response(error_message, status)
