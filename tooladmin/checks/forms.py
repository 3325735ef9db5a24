from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import F, Q
from django.utils.translation import gettext_lazy as _

from chat.models import Assistant, Tool
from tooladmin.checks import serializers
from tooladmin.checks.services import CheckSerializer
from tooladmin.common import versions
from tooladmin.common.form_fields import JsonField, TextField, get_provider_choices
from tooladmin.common.forms import ActionForm, SavingForm
from tooladmin.common.lists import ID_PATTERN
from tooladmin.models.checks import Check, Evaluation


class CheckForm(SavingForm):
    serializer = CheckSerializer
    can_recreate = False  # a check is created from a run

    name = forms.CharField(label=_("Name"))
    expect = forms.ChoiceField(label=_("It should lead to"), choices=Check.Expect, widget=forms.RadioSelect)
    tool = forms.TypedChoiceField(label=_("Tool"), coerce=int, empty_value=None, required=False)
    arguments = JsonField(
        label=_("Arguments"),
        help_text=_("A JSON object. The call must have these values and may have others. Leave it blank for any."),
    )
    text = TextField(rows=3, label=_("Text"), help_text=_("Upper and lower case count as the same."))

    def __init__(self, data: Any, *, instance: Check | None) -> None:
        super().__init__(data, instance=instance)
        if instance:
            assistant = instance.assistant
            tool_ids = {
                *versions.get_latest_version(assistant).tools,
                *(assistant.published.tools if assistant.published else ()),
            }
            tools = Tool.objects.filter(Q(pk__in=tool_ids, retired_at=None) | Q(pk=instance.tool_id)).order_by("name")
        else:  # deleted after the page load: only the submitted tool is redisplayed
            tools = Tool.objects.filter(pk__in=ID_PATTERN.findall(self.data.get("tool", "")))
        self.fields["tool"].choices = [("", "—"), *tools.values_list("pk", "name")]  # type: ignore[attr-defined]


class StartForm(ActionForm):
    assistant = forms.ChoiceField(label=_("Run the checks of"), required=False)
    draft = forms.BooleanField(label=_("Try this assistant's draft"), required=False)
    tool = forms.ChoiceField(label=_("Try a tool's draft"), required=False)
    provider = forms.ChoiceField(label=_("Try another model, from"), required=False)
    model = forms.CharField(label=_("Model"), required=False, widget=forms.TextInput({"list": "models"}))
    checks = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, **options: Any) -> None:
        super().__init__(data, **options)
        assistants = Assistant.objects.filter(retired_at=None, checks__isnull=False).distinct()
        has_draft = Q(published=None) | Q(versions__number__gt=F("published__number"))
        drafts = Tool.objects.filter(has_draft, retired_at=None).distinct()
        choices = {
            "assistant": [("", _("All assistants")), *assistants.order_by("name").values_list("pk", "name")],
            "tool": [("", "—"), *drafts.order_by("name").values_list("pk", "name")],
            "provider": [("", "—"), *get_provider_choices()],
        }
        for name, field_choices in choices.items():
            self.fields[name].choices = field_choices  # type: ignore[attr-defined]

    def get_payload(self) -> dict[str, Any]:
        payload = {name: value for name, value in self.cleaned_data.items() if value}
        if "checks" in payload:
            payload["checks"] = [payload["checks"]]
        if payload.get("draft"):
            assistant = Assistant.objects.filter(pk=payload.get("assistant", 0)).first()
            if not assistant or (newest := versions.get_latest_version(assistant)) == assistant.published:
                raise ValidationError({"draft": _("Choose an assistant that has a draft.")})
            payload["assistant_version"] = newest.number
        return payload

    def create_evaluation(self, author: User) -> Evaluation | None:
        return self.call_service(lambda data: serializers.validate_and_create_evaluation(author, data))
