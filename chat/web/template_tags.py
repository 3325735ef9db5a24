"""Template tags for the components that all pages share."""

import re
from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.forms.utils import flatatt
from django.template.base import Node, NodeList, Parser, TextNode, Token
from django.template.defaultfilters import date
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from chat.accounts import access

register = template.Library()
register.filter("is_admin", access.is_admin)
register.filter("can_review", access.is_reviewer)

# Server-side formats, shown until base.js reformats the time for the browser's locale.
TIME_FORMATS = {"datetime": "DATETIME_FORMAT", "date": "DATE_FORMAT", "seconds": "Y-m-d H:i:s"}
LINE_BREAK_AND_INDENT = re.compile(r"\n *")
BETWEEN_ATTRIBUTES = re.compile(r'\n *(?=[\w-]+=")')


@register.simple_tag(name="icon")
@cache
def render_icon(name: str) -> str:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name)


@register.filter("local_time")
def render_local_time(timestamp: datetime | None, style: str = "datetime") -> str:
    if not timestamp:
        return "—"
    text = date(timezone.localtime(timestamp), TIME_FORMATS[style])
    return format_html('<time datetime="{}" data-format="{}">{}</time>', timestamp.isoformat(), style, text)


@register.simple_tag(name="nav_link", takes_context=True)
def render_nav_link(context: Any, url_name: str, icon_name: str, label: str, exact: bool = False) -> str:
    """A sidebar link, marked as current on its own page and, unless `exact`, on the pages below it."""
    url, path = reverse(url_name), context["request"].path
    is_current = path == url if exact else path.startswith(url)
    attributes = flatatt({"href": url, "aria-current": "page" if is_current else None})
    return format_html('<a class="nav-link"{}>{}{}</a>', attributes, render_icon(icon_name), label)


@register.simple_tag(name="label")
def render_label_attributes(text: str) -> str:
    """The attributes that name an icon-only button, for screen readers and as a tooltip."""
    return format_html('aria-label="{0}" title="{0}"', text)


@register.tag("compact")
def parse_compact(parser: Parser, token: Token) -> Node:
    """Remove the template's own line breaks and indentation. Unlike `spaceless`, it does not change variables."""
    nodes = parser.parse(("endcompact",))
    parser.delete_first_token()
    for text in nodes.get_nodes_by_type(TextNode):
        text.s = LINE_BREAK_AND_INDENT.sub("", BETWEEN_ATTRIBUTES.sub(" ", text.s))  # type: ignore[attr-defined]
    return CompactNode(nodes)


class CompactNode(Node):
    def __init__(self, nodelist: NodeList) -> None:
        self.nodelist = nodelist

    def render(self, context: template.Context) -> str:
        return self.nodelist.render(context)
