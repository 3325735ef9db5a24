"""The checklist that the overview shows until the first run."""

from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext_lazy as _

from chat.models import Assistant, Provider, Tool
from chat.models.configuration import Retirable


@dataclass(frozen=True, slots=True)
class ChecklistStep:
    url_name: str
    title: Any
    text: Any
    required_model: type[Retirable] | None = None

    @property
    def is_done(self) -> bool:
        return bool(self.required_model and self.required_model._default_manager.filter(retired_at=None).exists())


CHECKLIST_STEPS = (
    ChecklistStep(
        "dashboard:setup", _("Choose a model"), _("A hosted service or a model server of your own."), Provider
    ),
    ChecklistStep(
        "dashboard:tools",
        _("Add a tool"),
        _("Paste a curl command, import OpenAPI or take an example. You can also do this later."),
        Tool,
    ),
    ChecklistStep(
        "dashboard:assistant-new", _("Create an assistant"), _("Give a model a prompt and some tools."), Assistant
    ),
    ChecklistStep("chat:home", _("Ask it something"), _("Every call is kept for review.")),
)
