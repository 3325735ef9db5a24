"""The conversation socket. It is read-only: a run does not depend on any connection."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.utils import translation
from django.utils.translation import gettext as _
from rest_framework.utils.encoders import JSONEncoder

from chat.accounts import access
from chat.accounts.models import ApiToken
from chat.accounts.preferences import get_browser_timezone
from chat.core import database
from chat.core.limits import limits
from chat.core.strict_json import to_json
from chat.models import Conversation
from chat.web.query_parameters import get_int_parameter
from chat.web.requesters import identify_requester
from chat.web.socket.api_frames import JsonPresenter
from chat.web.socket.page_frames import HtmlPresenter
from chat.web.socket.watcher import Frame, Presenter, Watcher

logger = logging.getLogger(__name__)

ACCESS_LOST = 4403
TOO_MANY_SOCKETS = 4429
INTERNAL_ERROR = 1011
HEARTBEAT = "ping"

_socket_counts: Counter[int | str] = Counter()  # on this process, by requester


class ConversationConsumer(AsyncWebsocketConsumer):
    # `Watcher` subscribes to events itself, since Channels' dispatch would switch to a thread for every event.
    channel_layer_alias = ""
    watch_task: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self.requester = await identify_requester(scope)
        key = self.requester.key
        is_limited = self.requester.is_authenticated and not self.requester.is_superuser
        if is_limited and _socket_counts[key] >= limits.sockets:
            await _reject_socket(scope, receive, send)
            return
        _socket_counts[key] += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            _socket_counts[key] -= 1
            if not _socket_counts[key]:
                del _socket_counts[key]

    async def connect(self) -> None:
        request = _build_request(self.scope)
        conversation_id = self.scope["url_route"]["kwargs"]["pk"]
        conversation = await database.run_socket_read(self.requester.key, _find_conversation, request, conversation_id)
        if not conversation:
            await self.close()
            return
        await self.accept()
        translation.activate(translation.get_language_from_request(request))
        presenter = _create_presenter(request, conversation)
        self.is_page = isinstance(presenter, HtmlPresenter)
        self.watcher = Watcher(conversation, presenter, self._send_frame, lambda: bool(_authenticate_user(request)))
        self.watch_task = asyncio.create_task(self._run_watcher())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """Answer the page's heartbeat, since scripts cannot send protocol pings. Other text requests the state."""
        if text_data == HEARTBEAT and self.is_page:
            await self._send_frame([])
        else:
            self.watcher.request_resync()

    async def disconnect(self, code: int) -> None:
        if self.watch_task:
            self.watch_task.cancel()

    async def _run_watcher(self) -> None:
        try:
            await self.watcher.relay_events()
            code = ACCESS_LOST
        except Exception:
            logger.exception("A socket failed.")
            code = INTERNAL_ERROR
        with suppress(OSError):  # the client has disconnected
            await self.close(code)

    async def _send_frame(self, frame: Frame) -> None:
        if frame is not None:
            await self.base_send({"type": "websocket.send", "text": to_json(frame, cls=JSONEncoder)})


def _build_request(scope: Any) -> ASGIRequest:
    return ASGIRequest({**scope, "method": "GET"}, BytesIO())


async def _reject_socket(scope: Any, receive: Any, send: Any) -> None:
    """Accept and then close, since a browser hides the response to a failed handshake."""
    with translation.override(translation.get_language_from_request(_build_request(scope))):
        reason = _("Too many chats are open. Close some tabs.")
    await receive()
    with suppress(OSError):  # the client has disconnected
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.close", "code": TOO_MANY_SOCKETS, "reason": reason})


def _create_presenter(request: ASGIRequest, conversation: Conversation) -> Presenter:
    if request.GET.get("format") == "json":
        return JsonPresenter()
    return HtmlPresenter(
        conversation.pk,
        get_int_parameter(request, "leaf"),
        get_int_parameter(request, "newest"),
        get_browser_timezone(request),
    )


def _find_conversation(request: Any, pk: int) -> Conversation | None:
    user = _authenticate_user(request)
    return access.get_user_conversations(user).filter(pk=pk).first() if user else None


def _authenticate_user(request: Any) -> User | None:
    """Authenticate by token, or by cookie if Origin is ours: browsers attach cookies to any site's handshake."""
    try:
        host = request.get_host()
    except DisallowedHost:
        return None
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return ApiToken.find_owner(token.strip())
    allowed_origins = (
        (settings.PUBLIC_URL, f"http://{host}") if not settings.SESSION_COOKIE_SECURE else (settings.PUBLIC_URL,)
    )
    if (request.headers.get("Origin") or None) not in allowed_origins:
        return None
    session_store_class = import_module(settings.SESSION_ENGINE).SessionStore
    request.session = session_store_class(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    user = auth.get_user(request)
    return user if isinstance(user, User) else None
