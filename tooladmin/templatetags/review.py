"""Template filters and tags for the log and the checks."""

import io
import json
from decimal import Decimal
from typing import Any

from django import template
from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.core.unicode import to_storable
from chat.models import Conversation
from chat.runs.usage import UsageTotals
from tooladmin.checks.recordings import SOURCE_LABELS
from tooladmin.checks.results import format_reason
from tooladmin.logs.audit_labels import format_action, format_detail
from tooladmin.stats import metrics
from tooladmin.stats.calls import STATUS_LABELS

register = template.Library()
register.filter(format_action)
register.filter(format_detail)
register.filter(format_reason)

MAX_PANE_CHARACTERS = 200_000  # browsers render longer text slowly


@register.filter
def format_title(conversation: Conversation) -> str:
    return _("Deleted conversation") if conversation.erased else conversation.title or _("Untitled")


@register.filter
def format_status(status: str) -> Any:
    return STATUS_LABELS[status]


@register.filter
def format_source(source: str) -> Any:
    return SOURCE_LABELS.get(source)


@register.filter
def format_duration(milliseconds: int | None) -> str:
    return metrics.NO_VALUE if milliseconds is None else metrics.format_duration(milliseconds)


@register.filter
def format_money(amount: Decimal, currency: str) -> str:
    return f"{metrics.format_money(amount)}\N{NO-BREAK SPACE}{currency}".strip()


@register.filter
def format_costs(usage: UsageTotals) -> str:
    return " + ".join(format_money(amount, currency) for currency, amount in usage.costs.items())


@register.filter
def to_json(value: Any) -> str:
    return to_storable(strict_json.dumps(value))


@register.filter
def indent_json(text: str) -> str:
    """Indent JSON for a pane, and return any other text unchanged."""
    try:
        value = strict_json.loads(text)
    except ValueError:
        return text
    # Indentation multiplies the size of nested values, so stop where the pane truncates.
    output = io.StringIO()
    for chunk in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value):
        output.write(chunk)
        if output.tell() > MAX_PANE_CHARACTERS:
            break
    return output.getvalue()


@register.inclusion_tag("dashboard/logs/_pane.html")
def render_pane(title: str, text: str) -> dict[str, Any]:
    """Render untrusted `text` escaped, and truncated to `MAX_PANE_CHARACTERS`."""
    return {
        "title": title,
        "text": to_storable(text[:MAX_PANE_CHARACTERS]),
        "is_truncated": len(text) > MAX_PANE_CHARACTERS,
    }
