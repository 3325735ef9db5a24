"""Language, theme and time zone. They are read from cookies, so that rendering a page needs no query for them."""

from collections.abc import Callable
from datetime import timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from chat.accounts.models import Profile

type View = Callable[[HttpRequest], HttpResponse]


def get_profile(user: User) -> Profile:
    return Profile.objects.filter(user=user).first() or Profile(user=user)


def set_preference_cookies(user: User, response: HttpResponse) -> None:
    profile = get_profile(user)
    for cookie, value in {settings.LANGUAGE_COOKIE_NAME: profile.language, "theme": profile.theme}.items():
        if value:
            response.set_cookie(cookie, value, max_age=timedelta(days=365), samesite="Lax")
        else:
            response.delete_cookie(cookie)


def get_browser_timezone(request: HttpRequest) -> ZoneInfo | None:
    try:
        return ZoneInfo(request.COOKIES["tz"]) if "tz" in request.COOKIES else None
    except ZoneInfoNotFoundError, ValueError, OSError:
        return None


def use_browser_timezone(get_response: View) -> View:
    def handle_request(request: HttpRequest) -> HttpResponse:
        with timezone.override(get_browser_timezone(request)):
            return get_response(request)

    return handle_request
