"""The outermost middleware."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext as _

from chat.core import disk_space
from chat.core.database import is_storage_failure
from chat.web.responses import build_text_response

logger = logging.getLogger(__name__)


class GuardMiddleware:
    """Serves health checks, and returns explicit errors for a disallowed host or a storage failure."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        # Before the host check and the TLS redirect, because load balancers connect by IP address over HTTP.
        if request.path == "/healthz":
            return check_health()
        try:
            request.get_host()
        except DisallowedHost:
            message = _("Toolchat does not answer at this address. Set TOOLCHAT_PUBLIC_URL to it and restart.")
            return build_text_response(message, 400)
        with _use_reserve_for(request):
            return self.get_response(request)

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not is_storage_failure(exception):
            return None
        logger.error("Storage failed during a request: %s", exception)
        message = _("Nothing was saved: the database is unavailable or its disk is full. Try again shortly.")
        if request.path.startswith("/api/"):
            return JsonResponse({"detail": message}, status=503)
        return build_text_response(message, 503)


def _use_reserve_for(request: HttpRequest) -> AbstractContextManager[None]:
    """On a full disk, allow reading, signing in and deleting, all of which write, but no new content."""
    if request.method == "GET":
        return disk_space.use_reserve(below_free_bytes=disk_space.MINIMUM_FREE_BYTES)
    if request.method == "DELETE" or not request.path.startswith("/api/"):
        return disk_space.use_reserve()
    return nullcontext()


def check_health() -> HttpResponse:
    try:
        connection.ensure_connection()
        is_healthy = connection.is_usable()
    except DatabaseError:
        is_healthy = False
    if not is_healthy:
        return build_text_response("The database does not answer.", 503)
    # A cluster's nodes share their uploads, and reporting that disk would take all of them out of service.
    directories = [] if settings.TOOLCHAT_CLUSTER else [settings.DATA_DIR, settings.MEDIA_ROOT]
    if not all(disk_space.is_writable(directory) for directory in directories if directory.exists()):
        return build_text_response("The disk is full or cannot be written.", 503)
    return build_text_response("ok", 200)
