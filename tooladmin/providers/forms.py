from collections.abc import Iterator
from typing import Any, get_args

from django import forms
from django.utils.translation import gettext_lazy as _

from chat.llm.dialect import EFFORTS
from chat.llm.formats import FORMATS
from chat.llm.presets import GENERIC, PRESETS
from chat.web.pages.controls import EFFORT_LABELS
from tooladmin.common.form_fields import JsonField, build_secret_input
from tooladmin.common.forms import ActionForm, SavingForm
from tooladmin.common.labels import DIALECT_LABELS, FIELD_LABELS
from tooladmin.common.serializer_fields import DIALECT_TYPES
from tooladmin.providers import profiles
from tooladmin.providers.services import ProviderSerializer

DIALECT_PREFIX = "dialect_"


def _format_setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(str(EFFORT_LABELS[effort]) for effort in value) or "—"
    if isinstance(value, bool):
        return str(_("Yes") if value else _("No"))
    return str(value)


class DialectForm(SavingForm):
    """Has one field for each dialect setting. A blank field inherits its value."""

    nested_fields = ("dialect",)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for labels in DIALECT_LABELS.values():
            self.fields |= {
                DIALECT_PREFIX + name: self._build_dialect_field(name, label) for name, label in labels.items()
            }
        self.initial.update({DIALECT_PREFIX + name: value for name, value in self.initial.get("dialect", {}).items()})

    def _build_dialect_field(self, name: str, label: Any) -> forms.Field:
        if name == "efforts":
            effort_choices = [(effort, EFFORT_LABELS[effort]) for effort in EFFORTS]
            return forms.TypedMultipleChoiceField(
                label=label,
                choices=effort_choices,
                required=False,
                empty_value=None,
                widget=forms.CheckboxSelectMultiple,
            )
        literal_choices = [(literal, literal) for literal in get_args(DIALECT_TYPES[name])]
        choices = [("", _("Default")), *(literal_choices or [("True", _("Yes")), ("False", _("No"))])]
        coerce = str if literal_choices else "True".__eq__
        return forms.TypedChoiceField(label=label, choices=choices, coerce=coerce, required=False, empty_value=None)

    def get_dialect_groups(self) -> Iterator[tuple[Any, list[forms.BoundField]]]:
        return ((title, [self[DIALECT_PREFIX + name] for name in labels]) for title, labels in DIALECT_LABELS.items())

    def count_dialect_overrides(self) -> int:
        return sum(self[DIALECT_PREFIX + name].value() not in (None, "", []) for name in DIALECT_TYPES)

    def get_payload(self) -> dict[str, Any]:
        overrides = {name: self.cleaned_data[DIALECT_PREFIX + name] for name in DIALECT_TYPES}
        return super().get_payload() | {
            "dialect": {name: value for name, value in overrides.items() if value is not None}
        }


class ProviderForm(DialectForm):
    serializer = ProviderSerializer
    secret_fields = {"api_key": "sealed_api_key"}

    preset = forms.ChoiceField(
        choices=[(key, _("Other") if preset is GENERIC else preset.label) for key, preset in PRESETS.items()],
        help_text=_("Fills in the address and knows this provider's habits."),
    )
    name = forms.CharField()
    protocol = forms.ChoiceField(choices=[(key, f"/{wire_format.path}") for key, wire_format in FORMATS.items()])
    base_url = forms.CharField(widget=forms.TextInput({"placeholder": "https://…/v1", "inputmode": "url"}))
    api_key = forms.CharField(
        required=False, widget=build_secret_input(), help_text=_("Stored encrypted. A local server may need none.")
    )
    remove_key = forms.BooleanField(required=False, label=_("Remove the stored key"))
    currency = forms.CharField(required=False, help_text=_("The unit of its prices and costs, such as USD."))
    extra_body = JsonField(help_text=_("A JSON object merged into every request. A null removes that field."))
    model = forms.CharField(
        required=False,
        label=_("Model to try"),
        help_text=_("Optional. It gets one short message, which also proves the key and the format."),
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.initial.get("has_api_key"):
            self.fields["api_key"].help_text = _("A key is stored. Leave this empty to keep it.")

    def get_values(self, instance: Any) -> dict[str, Any]:
        return super().get_values(instance) | {"preset": instance.preset or GENERIC.key}

    def describe_learned_settings(self) -> Iterator[tuple[str, list[tuple[Any, str]]]]:
        """Yield each model's name, with the label and value of each setting that was learned for it."""
        for model_name, settings in self.initial.get("learned_settings", {}).items():
            yield model_name, [(FIELD_LABELS[name], _format_setting(value)) for name, value in settings.items()]

    def get_payload(self) -> dict[str, Any]:
        data = super().get_payload()
        if not data["api_key"] and not data["remove_key"]:
            del data["api_key"]
        return data


class ProfileForm(DialectForm):
    serializer = profiles.ModelProfileSerializer

    name = forms.CharField(label=_("Model"))
    context_tokens = forms.IntegerField(required=False, help_text=_("A longer conversation is trimmed to fit."))
    max_output_tokens = forms.IntegerField(required=False, help_text=_("No request asks for more."))
    input_price = forms.DecimalField(required=False)
    cached_input_price = forms.DecimalField(required=False, help_text=_("If empty, the input price."))
    cache_write_price = forms.DecimalField(required=False, help_text=_("If empty, 1.25 times the input price."))
    output_price = forms.DecimalField(required=False)


class SelectedModelForm(ActionForm):
    name = forms.CharField()
    metadata = JsonField()
