"""Errors for valid requests that cannot be fulfilled. Invalid input raises Django's `ValidationError` instead."""

from django.utils.translation import gettext_lazy as _


class ServiceError(Exception):
    """The message is shown to the user, and `status` is the HTTP status code."""

    status = 403


class Conflict(ServiceError):
    status = 409


class LimitExceeded(ServiceError):
    status = 429


class UploadsUnavailable(ServiceError):
    status = 503

    MESSAGE = _("The storage for attachments is unavailable. Try again shortly.")
