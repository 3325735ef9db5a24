import re
from collections.abc import Mapping
from typing import Any

from django import forms
from django.db.models.functions import Left
from django.utils.translation import gettext_lazy as _

from chat.core.field_errors import FieldPath
from chat.core.limits import limits
from chat.models import AssistantVersion, Tool
from chat.web.pages.controls import EFFORT_LABELS
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common.form_fields import (
    GroupsField,
    IdField,
    IdsField,
    JsonField,
    TextField,
    get_provider_choices,
)
from tooladmin.common.version_forms import VersionedForm

NAMED_TOOL_PREFIX = "tool:"
TOOL_CHOICES = [
    ("auto", _("The model decides")),
    ("required", _("It must start with some tool")),
    ("none", _("It may call none")),
]


class FallbackRowsWidget(forms.Widget):
    def value_from_datadict(self, data: Any, files: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
        rows = zip(data.getlist("fallback_provider"), data.getlist("fallback_model"), strict=False)
        return [
            {"provider": int(provider) if re.fullmatch("[0-9]{1,9}", provider) else None, "model": model.strip()}
            for provider, model in rows
            if provider or model.strip()
        ]


class AssistantForm(VersionedForm):
    serializer = AssistantSerializer
    set_fields = ("groups", "tools")
    tool_limit = limits.tools_per_assistant

    name = forms.CharField()
    description = TextField(rows=2, help_text=_("Users see this when they choose an assistant."))
    system_prompt = TextField(rows=8)
    starters = TextField(rows=3, help_text=_("One on each line. An empty chat suggests them."))
    provider = IdField(choices=get_provider_choices)
    model = forms.CharField()
    fallbacks = forms.Field(required=False, widget=FallbackRowsWidget)
    route_by_reliability = forms.BooleanField(
        required=False, help_text=_("A model with clearly more recent failures or bad calls goes last.")
    )
    tools = IdsField()
    tool_choice = forms.CharField(widget=forms.Select)
    max_steps = forms.IntegerField(initial=AssistantVersion._meta.get_field("max_steps").default)
    parallel_tool_calls = forms.BooleanField(required=False, initial=True)
    web_search = forms.BooleanField(required=False, help_text=_("Where the provider offers this. It may cost extra."))
    effort = forms.ChoiceField(required=False, choices=EFFORT_LABELS | {"": _("The model's default")})
    max_output_tokens = forms.IntegerField(required=False)
    extra_body = JsonField(help_text=_('A JSON object merged into every request, such as {"temperature": 0.2}.'))
    groups = GroupsField()

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["starters"] = "\n".join(self.initial.get("starters", []))
        if isinstance(choice := self.initial.get("tool_choice"), dict):
            self.initial["tool_choice"] = NAMED_TOOL_PREFIX + choice["name"]
        # The page's script offers the other selected tools by name.
        current_choice = self["tool_choice"].value() or ""
        named_choices = (
            [(current_choice, current_choice.removeprefix(NAMED_TOOL_PREFIX))]
            if current_choice.startswith(NAMED_TOOL_PREFIX)
            else []
        )
        self.fields["tool_choice"].widget.choices = TOOL_CHOICES + named_choices
        if self.instance and self.initial["provider"] not in dict(choices := get_provider_choices()):
            self.fields["provider"].choices = [("", _("Choose: its provider was retired")), *choices]  # type: ignore[attr-defined]

    def get_provider_options(self) -> list[tuple[str, str]]:
        return [(str(pk), name) for pk, name in get_provider_choices()]

    def get_tool_options(self) -> list[dict[str, Any]]:
        """Return every tool that is not retired, the selected ones first."""
        selected_ids = set(map(str, self["tools"].value() or []))
        tools = Tool.objects.filter(retired_at=None).order_by("name")
        rows = tools.values(
            "pk", "name", "published", "published__needs_approval", summary=Left("published__description", 160)
        )
        return sorted(
            ({**row, "is_selected": str(row["pk"]) in selected_ids} for row in rows),
            key=lambda row: not row["is_selected"],
        )

    def get_payload(self) -> dict[str, Any]:
        data = super().get_payload()
        data["starters"] = [line for line in data["starters"].split("\n") if line.strip()]
        if data["tool_choice"].startswith(NAMED_TOOL_PREFIX):
            data["tool_choice"] = {"type": "function", "name": data["tool_choice"].removeprefix(NAMED_TOOL_PREFIX)}
        return data

    def format_value(self, path: FieldPath, value: Any) -> list[str]:
        match path, value:
            case ("fallbacks",), [_, *_]:
                names = dict(get_provider_choices())
                return [f"{names.get(fallback['provider'], '—')} · {fallback['model']}" for fallback in value]
            case ("tool_choice",), {"name": name}:
                return [name]
        return super().format_value(path, value)
