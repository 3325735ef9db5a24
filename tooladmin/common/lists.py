"""The dashboard's list page: search, filters, sorting, pagination and bulk actions.

A subject subclasses `ListPage`, and its template extends `dashboard/common/list.html`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from django.contrib import messages
from django.db.models import F, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from django.utils.functional import Promise
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from chat.accounts.access import SignedInRequest, admin_required, is_admin, reviewer_required
from chat.project.middleware import build_text_response
from chat.web.query_parameters import get_requested_page
from tooladmin.common.bulk_actions import BulkAction, BulkResult
from tooladmin.common.search import filter_by_words

MAX_SELECTED_ROWS = 10_000
PREVIEW_ROW_COUNT = 8
ID_PATTERN = re.compile("[0-9]{1,18}")


@dataclass(frozen=True, slots=True)
class Column:
    label: str | Promise
    sort_key: str = ""  # its value in `?sort=`, with a leading minus for descending order
    order_by: Any = None  # an expression; by default the field named `sort_key`
    css_class: str = ""


@dataclass(frozen=True, slots=True)
class Filter:
    name: str
    blank_label: str | Promise
    choices: Mapping[str, tuple[str | Promise, Q]]


class ListPage:
    template_name: ClassVar[str]
    columns: ClassVar[Sequence[Column]]
    default_sort: ClassVar[str] = "name"
    search_fields: ClassVar[Sequence[str]] = ("name",)
    search_label: ClassVar[str | Promise] = _("Search by name")
    filters: ClassVar[Sequence[Filter]] = ()
    actions: ClassVar[Sequence[BulkAction]] = ()
    is_admin_only: ClassVar[bool] = True

    def __init__(self, request: SignedInRequest) -> None:
        self.request = request

    def get_queryset(self) -> QuerySet[Any]:
        """Return all rows of the list, before search and filters."""
        raise NotImplementedError

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        """Return what the template needs for one page of `rows`. The key `rows` replaces them."""
        return {}

    def get_row_name(self, row: Any) -> str:
        return str(row)

    @classmethod
    def build_url(cls, route: str, name: str) -> URLPattern:
        return path(route, cls._require_role(lambda request: cls(request).render_list()), name=name)

    @classmethod
    def build_bulk_url(cls, list_route: str) -> URLPattern:
        view = require_POST(lambda request: cls(request).run_action())
        return path(f"{list_route}bulk/", cls._require_role(view), name="bulk-action")

    @classmethod
    def build_urls(cls, route: str, name: str) -> list[URLPattern]:
        return [cls.build_url(route, name), cls.build_bulk_url(route)]

    @classmethod
    def _require_role(cls, view: Any) -> Any:
        return never_cache((admin_required if cls.is_admin_only else reviewer_required)(view))

    def get_matches(self) -> QuerySet[Any]:
        rows = self.get_queryset()
        for list_filter in self.filters:
            if choice := list_filter.choices.get(self.request.GET.get(list_filter.name, "")):
                rows = rows.filter(choice[1])
        return self._sort_rows(filter_by_words(rows, self.request.GET.get("q", ""), self.search_fields))

    def get_actions(self) -> list[BulkAction]:
        has_admin_role = is_admin(self.request.user)
        return [action for action in self.actions if has_admin_role or not action.is_admin_only]

    def render_list(self, status: int = 200, **extra_context: Any) -> HttpResponse:
        page = get_requested_page(self.request, self.get_matches())
        query, rows = self.request.GET, list(page)
        context = {
            "columns": self.columns,
            "sort": self._get_sort(),
            "search_label": self.search_label,
            "filters": [(list_filter, query.get(list_filter.name)) for list_filter in self.filters],
            "is_filtered": any(map(query.get, ["q", *(list_filter.name for list_filter in self.filters)])),
            "actions": self.get_actions(),
            "page_obj": page,
            "rows": rows,
        }
        return render(self.request, self.template_name, context | self.get_context(rows) | extra_context, status=status)

    def _get_sort(self) -> str:
        sort = self.request.GET.get("sort", "")
        sort_keys = {column.sort_key for column in self.columns if column.sort_key}
        return sort if sort.removeprefix("-") in sort_keys else self.default_sort

    def _sort_rows(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        sort = self._get_sort()
        column = next(column for column in self.columns if column.sort_key == sort.removeprefix("-"))
        expression = column.order_by or F(column.sort_key)
        # The id breaks ties, so that no row appears on two pages.
        if sort.startswith("-"):
            return rows.order_by(expression.desc(nulls_last=True), "-pk")
        return rows.order_by(expression.asc(nulls_last=True), "pk")

    def run_action(self) -> HttpResponse:
        """Respond with a confirmation dialog, or apply the action to the selected rows."""
        data = self.request.POST
        if not (action := next((action for action in self.get_actions() if action.name == data.get("action")), None)):
            return build_text_response(gettext("This action is not available."), 400)
        row_ids = self._get_selected_ids()
        if len(row_ids) > MAX_SELECTED_ROWS:
            return build_text_response(
                gettext("Select at most %(limit)s rows at once.") % {"limit": MAX_SELECTED_ROWS}, 400
            )
        rows = self.get_queryset().filter(pk__in=row_ids)
        if not rows.exists():
            return build_text_response(gettext("The selected rows no longer exist. Reload the page."), 409)
        if data.get("all_matches") or ((action.warning or action.target) and not data.get("confirmed")):
            return self._render_confirmation(action, row_ids)
        targets = []
        if action.target:
            target_ids = ID_PATTERN.findall(data.get("target", ""))[:1]
            if not (targets := list(action.target.choices.filter(pk__in=target_ids))):
                return build_text_response(gettext("That choice no longer exists. Reload the page."), 409)
        return self._report_result(action, action.execute(self.request.user, list(rows), *targets))

    def _get_selected_ids(self) -> list[int]:
        if self.request.POST.get("all_matches"):
            return list(self.get_matches().values_list("pk", flat=True)[: MAX_SELECTED_ROWS + 1])
        return [int(text) for text in ID_PATTERN.findall(",".join(self.request.POST.getlist("ids")))]

    def _render_confirmation(self, action: BulkAction, row_ids: list[int]) -> HttpResponse:
        """The dialog carries the ids, so a row that starts to match afterwards is not affected."""
        preview = self.get_queryset().in_bulk(row_ids[:PREVIEW_ROW_COUNT])
        context = {
            "action": action,
            "row_ids": ",".join(map(str, row_ids)),
            "row_count": len(row_ids),
            "names": [self.get_row_name(preview[pk]) for pk in row_ids[:PREVIEW_ROW_COUNT] if pk in preview],
            "remaining_count": len(row_ids[PREVIEW_ROW_COUNT:]),
            "targets": action.target and list(action.target.choices.all()),
        }
        return render(self.request, "dashboard/common/_bulk_dialog.html#confirmation", context)

    def _report_result(self, action: BulkAction, result: BulkResult) -> HttpResponse:
        count = len(result.accepted_rows)
        template = ngettext("%(action)s: done for %(count)s row.", "%(action)s: done for %(count)s rows.", count)
        summary = template % {"action": action.label, "count": count}
        if result.rejections:
            rejections = [(self.get_row_name(row), message) for row, message in result.rejections]
            context = {"action": action, "summary": summary if count else "", "rejections": rejections}
            return render(self.request, "dashboard/common/_bulk_dialog.html#rejections", context)
        messages.success(self.request, summary)
        if action.success_url_name:
            return HttpResponseClientRedirect(reverse(action.success_url_name))
        return HttpResponseClientRefresh()
