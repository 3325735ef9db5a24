"""The log and the audit log. They are paginated by key, so they have one order and no row count."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _
from rest_framework.serializers import Serializer

from chat.conversations import search
from chat.models import Conversation
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.errors import format_errors
from tooladmin.common.lists import Column, ListPage
from tooladmin.common.pagination import Page, get_page_before
from tooladmin.logs import audit, conversation_list, filter_fields, filters, notes
from tooladmin.models.audit import AuditEntry


class KeysetListPage(ListPage):
    is_admin_only = False
    filter_serializer: type[Serializer]

    def get_page(self, filter_values: filters.FilterValues) -> Page[Any]:
        raise NotImplementedError

    def get_controls(self, filter_values: filters.FilterValues) -> list[filter_fields.Control]:
        raise NotImplementedError

    def render_list(self, status: int = 200, **extra_context: Any) -> HttpResponse:
        query = self.request.GET.copy()
        for name in [name for name, value in query.items() if not value]:
            del query[name]
        if query != self.request.GET:  # a form sends its empty fields too, and people share these URLs
            return redirect(f"{self.request.path}?{query.urlencode()}".rstrip("?"))
        serializer = self.filter_serializer(data=query)
        is_valid = serializer.is_valid()
        page = self.get_page(serializer.validated_data) if is_valid else Page([], None)
        context = {
            "columns": self.columns,
            "actions": self.get_actions(),
            "controls": self.get_controls(serializer.validated_data),
            "filter_errors": format_errors(serializer.errors),
            "is_filtered": bool(query.keys() - {"before"}),
            "rows": page.rows,
            "next_before": page.next_before,
        }
        return render(self.request, self.template_name, context | extra_context, status=status if is_valid else 400)


class ConversationList(KeysetListPage):
    template_name = "dashboard/logs/log.html"
    filter_serializer = filters.LogFilter
    columns = (
        Column(_("Conversation")),
        Column(_("User"), css_class="desktop-only"),
        Column(_("Assistant"), css_class="desktop-only"),
        Column(_("Messages"), css_class="desktop-only number"),
        Column(_("Calls"), css_class="desktop-only number"),
        Column(_("Started"), css_class="desktop-only"),
    )
    actions = (
        BulkAction("flag", _("Add a flag"), "flag", partial(notes.set_flag, flagged=True), is_admin_only=False),
        BulkAction("unflag", _("Remove the flag"), "x", partial(notes.set_flag, flagged=False), is_admin_only=False),
    )

    def get_queryset(self) -> QuerySet[Conversation]:
        return Conversation.objects.all()

    def get_row_name(self, row: Conversation) -> str:
        return row.title or f"#{row.pk}"

    def get_matches(self) -> QuerySet[Conversation]:
        serializer = self.filter_serializer(data=self.request.GET)
        if not serializer.is_valid():
            return Conversation.objects.none()
        matches = filters.filter_conversations(serializer.validated_data).order_by("-pk")
        if search_query := serializer.validated_data.get("q"):
            AuditEntry.record_read(self.request.user, "log.searched", search_query)
            return matches.filter(search.build_search_filter(search_query))
        return matches

    def get_page(self, filter_values: filters.FilterValues) -> Page[Any]:
        return conversation_list.load_page(self.request.user, filter_values)

    def get_controls(self, filter_values: filters.FilterValues) -> list[filter_fields.Control]:
        return filter_fields.build_log_controls(self.request.GET, filter_values.get("user"))


class AuditList(KeysetListPage):
    template_name = "dashboard/logs/audit.html"
    filter_serializer = audit.AuditFilter
    columns = (Column(_("When")), Column(_("Who")), Column(_("Action")), Column(_("Subject")), Column(_("Details")))

    def get_page(self, filter_values: filters.FilterValues) -> Page[Any]:
        return get_page_before(audit.filter_entries(filter_values), filter_values.get("before"))

    def get_controls(self, filter_values: filters.FilterValues) -> list[filter_fields.Control]:
        return audit.build_filter_controls(self.request.GET)
