import json
from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.utils.translation import gettext_lazy as _

from chat.core import strict_json
from chat.models import Provider
from tooladmin.common.labels import LABELS


def build_secret_input() -> forms.PasswordInput:
    """Return a widget that redisplays its input after a validation error. Stored secrets never reach a form."""
    return forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)


class TextField(forms.CharField):
    """Multi-line text whose whitespace is preserved."""

    def __init__(self, *, rows: int, **options: Any) -> None:
        super().__init__(required=False, strip=False, widget=forms.Textarea({"rows": rows}), **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def parse_json(text: str) -> Any:
    """Raise ValidationError for invalid `text`. A syntax error has its offset in the `position` parameter."""
    try:
        return strict_json.loads(text)
    except json.JSONDecodeError as error:
        parameters = {"line": error.lineno, "column": error.colno, "position": error.pos, "problem": error.msg}
        message = _("This is not valid JSON. Line %(line)d, column %(column)d: %(problem)s.")
        raise forms.ValidationError(message, params=parameters) from None
    except ValueError as error:
        raise forms.ValidationError(_("This is not valid JSON: %s.") % error) from None


class JsonField(forms.Field):
    """A JSON object. Blank means an empty one."""

    widget = forms.Textarea({"rows": 4, "class": "mono", "spellcheck": "false"})

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)

    def prepare_value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, indent=2) if value else ""

    def to_python(self, value: Any) -> Any:
        parsed = parse_json(value) if value and value.strip() else {}
        if not isinstance(parsed, dict):
            raise forms.ValidationError(_("Must be a JSON object."))
        return parsed


class IdsField(forms.TypedMultipleChoiceField):
    """Checkboxes whose value is a list of ids. The service, not the form, validates that the rows exist."""

    widget = forms.CheckboxSelectMultiple

    def __init__(self, **options: Any) -> None:
        super().__init__(coerce=int, required=False, **options)

    def valid_value(self, value: str) -> bool:
        return value.isdecimal() and len(value) < 10


class GroupsField(IdsField):
    def __init__(self, **options: Any) -> None:
        options.setdefault("help_text", _("With no group chosen, it is open to everyone."))
        super().__init__(choices=get_group_choices, label=LABELS["groups"], **options)


class IdField(forms.TypedChoiceField):
    """A select whose value is an id or None. The service validates that the row exists."""

    def __init__(self, **options: Any) -> None:
        super().__init__(coerce=int, empty_value=None, **options)

    def valid_value(self, value: str) -> bool:
        return value.isdecimal() and len(value) < 10


def get_group_choices() -> list[tuple[int, str]]:
    return list(Group.objects.order_by("name").values_list("pk", "name"))


def get_provider_choices() -> list[tuple[int, str]]:
    return list(Provider.objects.filter(retired_at=None).order_by("name").values_list("pk", "name"))
