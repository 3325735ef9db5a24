"""Formsets of an HTTP tool: argument locations and server-filled values."""

import re
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from chat.core import strict_json
from chat.llm.parts import Json
from tooladmin.common.form_fields import parse_json
from tooladmin.tools.forms.fields import build_choice_field, build_code_field, build_tristate_field

LOCATION_CHOICES = [("query", _("Query")), ("header", _("Header")), ("path", _("Path")), ("body", _("Body field"))]
SOURCE_CHOICES = [
    ("text", _("Fixed text")),
    ("json", _("Fixed JSON")),
    ("id", _("User's id")),
    ("name", _("User's name")),
    ("email", _("User's email")),
]


class RowForm(forms.Form):
    def has_changed(self) -> bool:
        """Always True, because a formset does not clean unchanged rows."""
        return True


class PlacementRow(RowForm):
    argument = build_code_field(_("Parameter"), strip=False)
    place = build_choice_field(_("Sent in"), [*LOCATION_CHOICES, ("whole_body", _("Whole body"))])
    name = build_code_field(_("Under the name"), strip=False)
    explode = build_tristate_field(_("Lists"), null_label=_("Default"), true_label="a=1&a=2", false_label="a=1,2")
    delimiter = build_code_field(_("Separator"), ",", strip=False)
    brackets = build_tristate_field(_("Objects"), null_label=_("Default"), true_label="a[x]=1", false_label="x=1")
    allow_reserved = build_tristate_field(
        _("Reserved characters"), null_label=_("Default"), true_label="a/b", false_label="a%2Fb"
    )
    default_from_path = build_tristate_field(
        _("If omitted"), null_label=_("Default"), true_label=_("Copy from the path"), false_label=_("Not sent")
    )
    content_type = build_code_field(_("Content type"))

    # A single-line input cannot contain these characters, so they are shown escaped.
    ESCAPES = {"\t": r"\t", "\n": r"\n"}

    @classmethod
    def build_initial(cls, argument: str, placement: Json) -> Json:
        delimiter = placement.get("delimiter", "")
        return placement | {"argument": argument, "delimiter": cls.ESCAPES.get(delimiter, delimiter)}

    def clean_delimiter(self) -> str:
        delimiter = self.cleaned_data["delimiter"]
        return next((character for character, escape in self.ESCAPES.items() if escape == delimiter), delimiter)

    def to_config(self) -> Json:
        values = {key: value for key, value in self.cleaned_data.items() if value not in ("", None)}
        return {key: value for key, value in values.items() if key not in ("argument", "DELETE")}


class FilledRow(RowForm):
    place = build_choice_field(_("Sent in"), LOCATION_CHOICES)
    name = build_code_field(_("Name"), strip=False)
    source = build_choice_field(_("Source"), SOURCE_CHOICES)
    value = build_code_field(_("Value"), strip=False)

    @staticmethod
    def build_initial(filled: Json) -> Json:
        if "caller" in filled:
            return filled | {"source": filled["caller"]}
        if isinstance(filled["value"], str) and not re.search("[\r\n]", filled["value"]):
            return filled | {"source": "text"}
        return filled | {"source": "json", "value": strict_json.dumps(filled["value"])}

    def clean_value(self) -> Any:
        text = self.cleaned_data["value"]
        return parse_json(text) if self.cleaned_data.get("source") == "json" else text

    def to_config(self) -> Json:
        row = self.cleaned_data
        source = {"value": row["value"]} if row["source"] in ("text", "json") else {"caller": row["source"]}
        return {"place": row["place"], "name": row["name"], **source}


class RowFormSet(forms.BaseFormSet):
    deletion_widget = forms.HiddenInput

    def get_active_rows(self, key: str) -> list[Any]:
        """Return the rows that are neither deleted nor blank."""
        rows = (row for row in self.forms if not row.cleaned_data.get("DELETE"))
        return [row for row in rows if row.cleaned_data[key] or row.cleaned_data.get("value")]


PlacementRows: Any = forms.formset_factory(PlacementRow, RowFormSet, extra=0, can_delete=True)
FilledRows: Any = forms.formset_factory(FilledRow, RowFormSet, extra=0, can_delete=True)
