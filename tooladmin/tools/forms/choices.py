"""Forms that select assistants, to assign a tool to or to run a trial with."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from chat.core.limits import limits
from chat.models import Assistant, Provider
from tooladmin.common import versions
from tooladmin.common.form_fields import TextField
from tooladmin.tools.forms.fields import build_code_field


class ModelRowsField(forms.ModelMultipleChoiceField):
    def clean(self, value: Any) -> Any:
        try:
            return super().clean(value)
        except OverflowError:  # SQLite raises it for an id beyond 64 bits
            raise forms.ValidationError(self.error_messages["invalid_list"]) from None


class AssistantsField(ModelRowsField):
    def __init__(self) -> None:
        widget = forms.CheckboxSelectMultiple
        super().__init__(
            versions.get_active_objects(Assistant), label=_("Add to these assistants"), required=False, widget=widget
        )

    def label_from_instance(self, assistant: Any) -> str:
        if versions.get_latest_version(assistant) == assistant.published:
            return assistant.name
        return _("%(name)s (its draft)") % {"name": assistant.name}


def get_default_assistant_ids(requested_id: str | None, tool_count: int = 1) -> list[int]:
    """Return `requested_id`, or the id of the only assistant, if it can take `tool_count` more tools."""
    assistants = list(versions.get_active_objects(Assistant))
    defaults = (
        assistants
        if len(assistants) == 1
        else [assistant for assistant in assistants if str(assistant.pk) == requested_id]
    )
    return [
        assistant.pk
        for assistant in defaults
        if len(versions.get_latest_version(assistant).tools) + tool_count <= limits.tools_per_assistant
    ]


class AssignmentForm(forms.Form):
    assistants = AssistantsField()


class TrialForm(forms.Form):
    prefix = "trial"

    prompt = TextField(label=_("What a user might ask"), rows=3, max_length=limits.message_characters)
    assistant = forms.ModelChoiceField(
        Assistant.objects.filter(retired_at=None).order_by("name"),
        label=_("Assistant"),
        required=False,
        empty_label=_("None, only a model"),
        help_text=_("Its model and prompt are used, and its other tools compete."),
    )
    provider = forms.ModelChoiceField(
        Provider.objects.filter(retired_at=None).order_by("name"), label=_("Provider"), required=False, empty_label=None
    )
    model = build_code_field(_("Model"), max_length=200)

    def clean(self) -> None:
        data = self.cleaned_data
        if not data.get("prompt") and "prompt" not in self.errors:
            raise forms.ValidationError(_("Write a prompt."))
        if not data.get("assistant") and not (data.get("provider") and data.get("model")):
            raise forms.ValidationError(_("Choose an assistant, or a provider and a model."))
