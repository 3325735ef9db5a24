"""Keyset pagination: the cost of a page does not depend on its offset, and no rows are counted."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Model, QuerySet
from rest_framework import pagination, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from chat.web.api.base import validate_data
from chat.web.api.serializers import IdField

PAGE_SIZE = 50


@dataclass(frozen=True, slots=True)
class Page[T]:
    rows: list[T]
    next_before: int | None  # None on the last page


class CursorSerializer(serializers.Serializer):
    before = IdField(required=False, help_text="Where the page starts. `next` sets it.")


def get_page_before[M: Model](queryset: QuerySet[M], before: int | None, page_size: int = PAGE_SIZE) -> Page[M]:
    rows = list((queryset.filter(pk__lt=before) if before else queryset).order_by("-pk")[: page_size + 1])
    return Page(rows[:page_size], rows[page_size - 1].pk if len(rows) > page_size else None)


class KeysetPagination(pagination.BasePagination):
    def paginate_queryset(self, queryset: Any, request: Request, view: APIView | None = None) -> list[Any]:
        return self.paginate_page(
            get_page_before(queryset, validate_data(CursorSerializer, request.query_params).get("before")), request
        )

    def paginate_page[T](self, page: Page[T], request: Request) -> list[T]:
        self.next_url = page.next_before and replace_query_param(
            request.build_absolute_uri(), "before", page.next_before
        )
        return page.rows

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next_url})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_schema = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": next_schema},
        }
