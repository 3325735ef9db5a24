"""Readers of a request's query string and form data."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest


def get_int_parameter(request: HttpRequest, name: str, default: int = 0) -> int:
    """Return the query parameter `name` as a non-negative integer, or `default` if it is missing or invalid."""
    text = request.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 18 else default


def get_requested_page(request: HttpRequest, rows: Any, page_size: int = 50) -> Page:
    """Return the page of `rows` that `?page=` requests, or the nearest valid page."""
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


def get_post_data(request: HttpRequest) -> Any:
    """Return the data to bind a form to, or None unless the method is POST. An empty POST still binds the form."""
    return request.POST if request.method == "POST" else None
