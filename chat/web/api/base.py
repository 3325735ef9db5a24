"""Pagination, permissions, error responses, validation and idempotency keys for all API views."""

from hashlib import sha256
from typing import Any, cast

from django.contrib.auth.models import User
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.exceptions import ValidationError as DjangoValidationError
from django.http import Http404
from django.utils.translation import gettext as _
from drf_spectacular.utils import OpenApiParameter
from rest_framework import exceptions, pagination, permissions, serializers, views
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import api_settings

from chat.accounts import access
from chat.core.errors import ServiceError
from chat.runs.actions import NO_IDEMPOTENCY, Idempotency


class Pagination(pagination.PageNumberPagination):
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 200


class IsAdmin(permissions.BasePermission):
    def has_permission(self, request: Request, view: views.APIView) -> bool:
        return access.is_admin(request.user)


class IsReviewer(permissions.BasePermission):
    def has_permission(self, request: Request, view: views.APIView) -> bool:
        return access.is_reviewer(request.user)


class DownloadView(views.APIView):
    """Responds with a file regardless of the Accept header."""

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ServiceError | DjangoValidationError):
        # Raised on the writer thread, it is in a reference cycle with frames that contain the request's data.
        error.__traceback__ = None
    if isinstance(error, ServiceError):
        return Response({"detail": str(error)}, status=error.status)
    if isinstance(error, DjangoValidationError):
        field_errors = serializers.as_serializer_error(error)
        if NON_FIELD_ERRORS in field_errors:
            field_errors[str(api_settings.NON_FIELD_ERRORS_KEY)] = field_errors.pop(NON_FIELD_ERRORS)
        error = serializers.ValidationError(field_errors)
    return views.exception_handler(_replace_framework_message(error), context)


def _replace_framework_message(error: Exception) -> Exception:
    """Reword the errors in which Django names a model class or a CSRF check, since the chat page shows `detail`."""
    if isinstance(error, Http404) and (not error.args or str(error).endswith("matches the given query.")):
        return exceptions.NotFound(_("This was deleted, or is not available to your account."))
    if isinstance(error, exceptions.PermissionDenied) and str(error).startswith("CSRF Failed"):
        return exceptions.PermissionDenied(_("This page has expired. Reload it and try again."))
    return error


def get_user(request: Request) -> User:
    """Return the authenticated user. The permission classes have already rejected anonymous requests."""
    return cast(User, request.user)


def validate_data(serializer_class: type[serializers.Serializer[Any]], data: Any, **context: Any) -> dict[str, Any]:
    serializer = serializer_class(data=data, context=context)
    serializer.is_valid(raise_exception=True)
    validated_data = dict(serializer.validated_data)
    serializer.validated_data.clear()  # the serializer is in a reference cycle, which would keep long texts in memory
    return validated_data


IDEMPOTENCY_HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 255
IDEMPOTENCY_PARAMETER = OpenApiParameter(
    IDEMPOTENCY_HEADER,
    str,
    OpenApiParameter.HEADER,
    description="A unique value. A repeat with it gives the same result.",
)


def get_idempotency_key(request: Request) -> str:
    key = request.headers.get(IDEMPOTENCY_HEADER, "")
    if len(key) > MAX_KEY_LENGTH or not (key.isascii() and key.isprintable()):
        message = _("Use at most %(limit)s printable ASCII characters.") % {"limit": MAX_KEY_LENGTH}
        raise ValidationError({IDEMPOTENCY_HEADER: message})
    return key


def get_idempotency(request: Request, fields: dict[str, Any] | None = None) -> Idempotency:
    """Return the key of `request` with a digest of its path and its validated `fields`, ignoring empty ones."""
    if not (key := get_idempotency_key(request)):
        return NO_IDEMPOTENCY
    content = [request.path, *((name, value) for name, value in (fields or {}).items() if value)]
    return Idempotency(key, sha256(ascii(content).encode()).hexdigest())
