"""Responses that need no template."""

from django.http import HttpResponse


def build_text_response(text: str, status: int) -> HttpResponse:
    return HttpResponse(text, status=status, content_type="text/plain; charset=utf-8")
