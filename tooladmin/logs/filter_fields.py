"""The fields of a filter bar. They are plain values, since a Django form renders a template for each option."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.db.models import F
from django.http import QueryDict
from django.utils.html import format_html_join
from django.utils.translation import gettext as _

from chat.models import Assistant, AssistantVersion, Provider, Run, Tool
from chat.models.configuration import Retirable
from chat.tools.definition import Status
from tooladmin.stats.calls import STATUS_LABELS

MAX_SUGGESTED_USERS = 300

type Choices = Iterable[tuple[Any, Any]]


@dataclass(frozen=True, slots=True)
class Control:
    name: str
    label: str
    value: str
    type: str = "text"
    options: str = ""  # HTML: the choices of a select, or suggestions for text


class ControlBuilder:
    def __init__(self, query: QueryDict) -> None:
        self.query = query

    def build_text(self, name: str, label: str, suggestions: Iterable[str], value: str = "") -> Control:
        options = format_html_join("", '<option value="{}">', ((suggestion,) for suggestion in suggestions))
        return Control(name, label, value or self.query.get(name, ""), options=options)

    def build_select(self, name: str, label: str, choices: Choices, blank_label: str = "") -> Control:
        """A value that is not among the choices is added, so that the form never drops a filter."""
        value = self.query.get(name, "")
        labels = {"": blank_label or _("Any")} | {str(key): text for key, text in choices}
        labels.setdefault(value, value)
        options = ((key, " selected" * (key == value), text) for key, text in labels.items())
        return Control(name, label, value, "select", format_html_join("", '<option value="{}"{}>{}</option>', options))

    def build_date_range(self) -> list[Control]:
        labels = {"since": _("From"), "until": _("To")}
        return [Control(name, label, self.query.get(name, ""), "date") for name, label in labels.items()]


def build_log_controls(query: QueryDict, user_id: int | None) -> list[Control]:
    builder = ControlBuilder(query)
    selected_user = User.objects.filter(pk=user_id).first() if user_id else None
    status_groups = [("mistake", _("Any mistake of the model")), ("failure", _("Any failure of the tool"))]
    return [
        builder.build_text(
            "username", _("User"), get_recent_usernames(), selected_user.username if selected_user else ""
        ),
        builder.build_select("assistant", _("Assistant"), load_choices(Assistant)),
        builder.build_select("provider", _("Provider"), load_choices(Provider)),
        builder.build_select("model", _("Model"), ((name, name) for name in get_model_names())),
        builder.build_select("tool", _("Tool"), load_choices(Tool)),
        builder.build_select("status", _("Call status"), status_groups + _build_status_choices(Status)),
        builder.build_select("run", _("Answer status"), _build_status_choices(Run.Status)),
        builder.build_select("feedback", _("Feedback"), [("up", _("Helpful")), ("down", _("Not helpful"))]),
        builder.build_select("flagged", _("Flag"), [("yes", _("Flagged"))]),
        builder.build_select("erased", _("Content"), [("yes", _("Erased"))], blank_label=_("Not erased")),
        *builder.build_date_range(),
    ]


def _build_status_choices(statuses: Iterable[str]) -> list[tuple[str, Any]]:
    return [(status, STATUS_LABELS[status]) for status in statuses]


def get_recent_usernames() -> list[str]:
    users = User.objects.order_by(F("last_login").desc(nulls_last=True))
    return sorted(users.values_list("username", flat=True)[:MAX_SUGGESTED_USERS])


def load_choices(model: type[Retirable]) -> Choices:
    rows = model._default_manager.order_by("name").values_list("pk", "name", "retired_at")
    return [(pk, _("%s (retired)") % name if retired_at else name) for pk, name, retired_at in rows]


def get_model_names() -> list[str]:
    """Read the assistant versions, which name every model in the history and are far fewer than its rows."""
    model_configs = AssistantVersion.objects.values_list("model", "fallbacks").distinct()
    return sorted(
        {name for model, fallbacks in model_configs for name in (model, *(fallback["model"] for fallback in fallbacks))}
    )
