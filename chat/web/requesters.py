"""Identifies the user of a request or socket for scheduling and limits. It authorizes nothing."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.db import DatabaseError, InterfaceError, connection
from django.http.cookie import parse_cookie

from chat.accounts.models import ApiToken, hash_token
from chat.core.fair_executor import FairExecutor

CACHE_SECONDS = 60
MAX_CACHE_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class Requester:
    key: int | str  # a user's id, or the client address of an anonymous request
    is_superuser: bool = False

    @property
    def is_authenticated(self) -> bool:
        return isinstance(self.key, int)


_lookup_executor = FairExecutor("requester-lookups", thread_count=2, threads_per_user=1)
_lookups: dict[str, tuple[float, asyncio.Future[Requester | None]]] = {}  # by credential digest, with the expiry time


async def identify_requester(scope: Mapping[str, Any], *, use_cache: bool = True) -> Requester:
    """All tokens and sessions of a user give one key, so that more credentials do not get a larger share."""
    anonymous = Requester((scope.get("client") or [""])[0])
    headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
    scheme, _, token = headers.get(b"authorization", "").partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    session_key = "" if token else parse_cookie(headers.get(b"cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
    if not (token or session_key):
        return anonymous
    cache_key = hash_token(f"{token} {session_key}")
    expiry_time, lookup = _lookups.get(cache_key, (0, None))
    if not (use_cache and lookup and time.monotonic() < expiry_time):
        if len(_lookups) >= MAX_CACHE_ENTRIES:
            _lookups.clear()
        lookup = asyncio.wrap_future(_lookup_executor.submit(anonymous.key, _find_requester, token, session_key))
        _lookups[cache_key] = (time.monotonic() + CACHE_SECONDS, lookup)
    try:
        return await asyncio.shield(lookup) or anonymous
    except DatabaseError, InterfaceError:  # the view reports the outage
        _lookups.pop(cache_key, None)
        return anonymous


def _find_requester(token: str, session_key: str) -> Requester | None:
    try:
        if token:
            users = User.objects.filter(pk__in=ApiToken.objects.filter(digest=hash_token(token)).values("user"))
        else:
            session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
            users = User.objects.filter(pk=session.get(auth.SESSION_KEY))
        row = users.filter(is_active=True).values_list("pk", "is_superuser").first()
    except DatabaseError, InterfaceError:
        connection.close()
        raise
    return Requester(*row) if row else None
