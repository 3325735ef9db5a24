"""Fields that several of the forms use."""

import json
from typing import Any

from django import forms

from tooladmin.common.form_fields import TextField

CODE_ATTRIBUTES = {"class": "mono", "spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}


def build_code_field(label: Any, example: str = "", **options: Any) -> forms.CharField:
    widget = forms.TextInput(CODE_ATTRIBUTES | {"placeholder": example})
    return forms.CharField(label=label, required=False, widget=widget, **options)


def build_secret_field(label: Any, **options: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, required=False, widget=widget, max_length=20_000, **options)


def build_choice_field(label: Any, choices: Any, **options: Any) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, required=False, choices=choices, **options)


def build_tristate_field(
    label: Any, *, null_label: Any, true_label: Any, false_label: Any, **options: Any
) -> forms.NullBooleanField:
    widget = forms.Select(choices=[("", null_label), (True, true_label), (False, false_label)])
    return forms.NullBooleanField(label=label, required=False, widget=widget, **options)


def build_code_textarea(label: Any, rows: int, example: str = "", **options: Any) -> TextField:
    field = TextField(label=label, rows=rows, **options)
    field.widget.attrs |= CODE_ATTRIBUTES | {"placeholder": example}
    return field


def format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
