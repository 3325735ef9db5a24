"""The tool form: common fields, the config of the selected kind, and errors by field."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _
from rest_framework.serializers import ValidationError

from chat.core import strict_json
from chat.core.field_errors import FieldError, format_path
from chat.core.limits import limits
from chat.llm.parts import Json
from chat.models import Tool
from chat.tools.definition import Definition, DefinitionError
from chat.tools.kinds import KINDS
from chat.tools.schema import traversal, validation
from chat.tools.validation import build_definition
from tooladmin.common.errors import get_field_errors
from tooladmin.common.form_fields import GroupsField, TextField, parse_json
from tooladmin.common.version_forms import VersionedForm
from tooladmin.tools.forms.choices import AssistantsField
from tooladmin.tools.forms.fields import build_code_field, build_code_textarea, build_tristate_field, format_json
from tooladmin.tools.forms.kinds import build_config_form
from tooladmin.tools.services import DEFINITION_FIELDS, SAFETY_FIELDS, ToolSerializer, to_serializer_data

NO_PARAMETERS: Json = {"type": "object", "properties": {}}


class ToolForm(VersionedForm):
    serializer = ToolSerializer
    set_fields = ("groups", "assistants")

    tool = forms.ModelChoiceField(Tool.objects.all(), required=False, widget=forms.HiddenInput)
    name = build_code_field(_("Name"), "get_order")
    kind = forms.ChoiceField(label=_("Kind"), choices=[(name, kind.label) for name, kind in KINDS.items()])
    description = TextField(
        label=_("Description"),
        rows=2,
        help_text=_("The model reads this to decide when to use the tool."),
    )
    parameters = build_code_textarea("JSON Schema", 8)
    read_only = build_tristate_field(
        _("Changes data"), null_label=_("Automatic"), true_label=_("No, read-only"), false_label=_("Yes, it can")
    )
    needs_approval = build_tristate_field(
        _("User's approval"), null_label=_("If it changes data"), true_label=_("Always"), false_label=_("Never")
    )
    timeout_seconds = forms.FloatField(
        label=_("Deadline, seconds"), required=False, widget=forms.NumberInput({"placeholder": limits.tool_seconds})
    )
    groups = GroupsField()
    assistants = AssistantsField()

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance:
            self.initial.update(tool=self.instance.pk, parameters=format_json(self.initial["parameters"]))
        if not self.is_bound and self.initial["kind"] != "mcp":  # MCP tools are created by connecting to a server
            kind: Any = self.fields["kind"]
            kind.choices = [choice for choice in kind.choices if choice[0] != "mcp"]

    def clean_parameters(self) -> Any:
        text = self.cleaned_data["parameters"]
        return parse_json(text) if text.strip() else NO_PARAMETERS

    def get_values(self, instance: Tool) -> Json:
        """A switch that has its default value is None, "automatic", so that it follows a change of method."""
        values = super().get_values(instance)
        try:
            default_read_only = KINDS[values["kind"]].is_read_only(values["config"])
        except KeyError:  # its handler is no longer installed
            default_read_only = False
        defaults = {"read_only": default_read_only, "needs_approval": not values["read_only"]}
        return values | {name: None for name in SAFETY_FIELDS if values[name] == defaults[name]}

    def get_changes(self, payload: Json, stored_values: Json) -> Json:
        has_same_kind = self.baseline.get("kind") == payload["kind"] == stored_values["kind"]
        self.nested_fields = ("config",) if has_same_kind else ()
        changes = super().get_changes(payload, stored_values)
        # Send an unchanged switch only if it is automatic or the safe value; the service may reset the others.
        unchanged_values = {"read_only": False, "needs_approval": None}
        return {name: value for name, value in unchanged_values.items() if stored_values[name] is value} | changes


@dataclass(frozen=True)
class EditorError:
    field: str  # the input's name attribute
    message: str
    json_path: str = ""  # location in the schema
    position: int | None = None  # character offset in the schema text
    undeclared: tuple[str, ...] = ()  # parameters to declare to fix the error

    @property
    def undeclared_json(self) -> str:
        return strict_json.dumps(self.undeclared)


class Editor:
    """A submitted form. It has either a `definition` or `errors`; `parameters` is set if the schema is valid."""

    def __init__(self, data: Mapping[str, Any], tool: Tool | None = None) -> None:
        self.form = ToolForm(data, instance=tool)
        self.form.is_valid()
        self.values = values = self.form.cleaned_data
        self.config_form = build_config_form(
            values.get("kind", "http"), data, secret_prefix=values.get("name") or "tool"
        )
        self.definition: Definition | None = None
        self.parameters = None if validation.validate_schema(values.get("parameters")) else values["parameters"]
        self.errors = list(self._get_form_errors())
        if not self.errors:
            fields = {name: values[name] for name in DEFINITION_FIELDS if name != "config"}
            try:
                self.definition = build_definition(**fields, config=self.config_form.to_config())
            except DefinitionError as error:
                self.add_errors(error.errors)

    def save(self, author: User) -> Tool | None:
        """Return the saved tool, or None with `errors` or with conflicts on `form`. Raises Conflict."""
        if not self.definition:
            return None
        payload = to_serializer_data(self.definition) | {name: self.values[name] for name in (*SAFETY_FIELDS, "groups")}
        payload |= {
            "assistants": [assistant.pk for assistant in self.values["assistants"]],
            "secret_value": self.config_form.entered_secret,
        }
        try:
            return self.form.save_changes(author, payload)
        except ValidationError as exception:
            self.add_errors(get_field_errors(exception))
            return None

    def add_errors(self, errors: Iterable[FieldError]) -> None:
        self.errors += map(self._locate_error, errors)

    def _get_form_errors(self) -> Iterator[EditorError]:
        form_errors = ((name, error) for name, errors in self.form.errors.as_data().items() for error in errors)
        for name, error in (*form_errors, *self.config_form.get_field_errors()):
            position = (error.params or {}).get("position") if name == "parameters" else None
            yield EditorError(name, " ".join(error.messages), position=position)

    def _locate_error(self, error: FieldError) -> EditorError:
        add_prefix = self.config_form.add_prefix
        match error.path:
            case ("parameters", *path):
                return EditorError("parameters", str(error.remove_prefix()), json_path=format_path(path))
            case ("secret_value",) | ("config", "secret"):
                return EditorError(add_prefix("secret_value"), error.message)
            case ("config",):
                return EditorError("kind", error.message, undeclared=self._get_undeclared_parameters())
            case ("config", *path) if (name := "_".join(map(str, path))) in self.config_form.fields:
                undeclared = self._get_undeclared_parameters() if name in ("url", "query", "handler") else ()
                return EditorError(add_prefix(name), error.message, undeclared=undeclared)
            case ("config", *_) if "config" in self.config_form.fields:
                return EditorError(add_prefix("config"), str(error.remove_prefix()))
            case ("config", key, row, *_):
                row_label = row + 1 if isinstance(row, int) else row
                return EditorError(add_prefix(str(key)), f"{row_label}: {error.message}")
            case ("config", key):
                return EditorError(add_prefix(str(key)), error.message)
        return EditorError(str(error.path[0]) if error.path else "", error.message)

    def _get_undeclared_parameters(self) -> tuple[str, ...]:
        if self.parameters is None:
            return ()
        declared = traversal.get_declared_parameters(self.parameters)
        return tuple(
            name for name in dict.fromkeys(self.config_form.get_referenced_parameters()) if name not in declared
        )
