"""The list of conversations: pinned ones first, then by how long ago each was used."""

from datetime import date
from typing import Any

from django.utils import formats, timezone
from django.utils.translation import gettext as _

from chat.accounts import access
from chat.accounts.access import SignedInRequest
from chat.conversations import search
from chat.models import Conversation
from chat.web.query_parameters import get_int_parameter

PAGE_SIZE = 40
MAX_ROWS = 1000


def build_context(request: SignedInRequest, current_id: int, archived: bool) -> dict[str, Any]:
    """Return the search hits for the parameter `q`, or else the list. `start` and `count` choose the rows."""
    start = get_int_parameter(request, "start")
    row_count = min(max(get_int_parameter(request, "count"), PAGE_SIZE), MAX_ROWS)
    if query := request.GET.get("q", "").strip():
        return _build_search_context(request, query, start, row_count) | {"current": current_id, "archived": archived}
    queryset = access.get_user_conversations(request.user).filter(archived=archived, leaf__isnull=False)
    queryset = queryset.only("title", "pinned", "archived", "updated_at").order_by("-pinned", "-updated_at", "-pk")
    # The row before tells whether the first one needs a heading, and the row after whether there are more.
    overlap = min(start, 1)
    conversations = list(queryset[start - overlap : start + row_count + 1])
    today = timezone.localdate()
    periods = [_get_period_label(conversation, today) for conversation in conversations]
    rows = [
        (period if period != previous_period else "", conversation)
        for conversation, period, previous_period in zip(conversations, periods, ["", *periods], strict=False)
    ][overlap:]
    next_start = start + row_count if len(rows) > row_count else 0
    return {
        "rows": rows[:row_count],
        "start": start,
        "next_start": next_start,
        "current": current_id,
        "archived": archived,
    }


def _build_search_context(request: SignedInRequest, query: str, start: int, row_count: int) -> dict[str, Any]:
    before_id = get_int_parameter(request, "before")
    hits = search.search_own_conversations(request.user, query, row_count + 1, before_id or None)
    return {
        "query": query,
        "hits": hits[:row_count],
        "before": before_id,
        "shown_count": start + row_count,
        "next_cursor": hits[row_count - 1].cursor if len(hits) > row_count else 0,
    }


def _get_period_label(conversation: Conversation, today: date) -> str:
    if conversation.pinned:
        return _("Pinned")
    day = timezone.localdate(conversation.updated_at)
    age_days = (today - day).days
    if age_days <= 1:
        return _("Yesterday") if age_days == 1 else _("Today")
    if age_days <= 30:
        return _("Previous 7 days") if age_days <= 7 else _("Previous 30 days")
    return formats.date_format(day, "YEAR_MONTH_FORMAT")
