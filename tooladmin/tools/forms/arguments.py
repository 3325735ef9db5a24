"""The test console's inputs, generated from a tool's schema."""

from hashlib import sha256
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from chat.core import strict_json
from chat.llm.parts import Json
from chat.tools.schema import traversal
from tooladmin.tools.forms.fields import CODE_ATTRIBUTES, build_code_textarea, format_json

SKELETON_DEPTH = 3
SKELETON_WIDTH = 8
EMPTY_VALUES = {"string": "", "integer": 0, "number": 0, "boolean": False}


class ArgumentsForm(forms.Form):
    """Does no validation, so that an invalid value reaches the pipeline as it would from a model."""

    raw = build_code_textarea(_("Arguments as JSON"), 3, help_text=_("If filled in, this is sent instead."))

    def __init__(self, parameters: Json, data: Any = None) -> None:
        super().__init__(data, prefix="argument", use_required_attribute=False)
        self.signature = sha256(strict_json.dumps(parameters).encode()).hexdigest()
        self.schemas = {
            name: _merge_keywords(schema, parameters)
            for name, schema in traversal.get_declared_parameters(parameters).items()
        }
        required = _get_required_names(parameters)
        for name, schema in self.schemas.items():
            self.fields[_get_field_name(name)] = forms.CharField(
                label=f"{name} *" if name in required else name,
                required=False,
                strip=False,
                help_text=schema.get("description", ""),
                widget=_build_widget(schema, parameters),
            )

    def get_input_fields(self) -> list[forms.BoundField]:
        return [self[_get_field_name(name)] for name in self.schemas]

    def to_json(self) -> str:
        """Return the arguments as JSON text, omitting blank inputs."""
        if (raw := self["raw"].data or "").strip():
            return raw
        inputs = {name: (self[_get_field_name(name)].data or "").replace("\r\n", "\n") for name in self.schemas}
        return strict_json.dumps(
            {name: _parse_value(text, self.schemas[name]) for name, text in inputs.items() if text}
        )


def _get_field_name(name: str) -> str:
    """Hash `name`, because a parameter name can contain characters that a field name cannot."""
    return sha256(name.encode()).hexdigest()[:12]


def _merge_keywords(schema: Any, root: Json) -> Json:
    """Merge the keywords of `schema` with those of its references and combinators. The nearest wins."""
    members = traversal.expand_schema(schema, root) if isinstance(schema, dict) else []
    return {keyword: value for member in reversed(members) for keyword, value in member.items()}


def _get_required_names(root: Json) -> set[str]:
    return {name for member in traversal.expand_schema(root, root) for name in member.get("required", ())}


def _get_type(schema: Json) -> str:
    types = schema.get("type", [])
    return types if isinstance(types, str) else next((type_name for type_name in types if type_name != "null"), "")


def _get_options(schema: Json) -> list[Any]:
    return schema.get("enum") or ([True, False] if _get_type(schema) == "boolean" else [])


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else strict_json.dumps(value)


def _build_widget(schema: Json, root: Json) -> forms.Widget:
    if options := _get_options(schema):
        return forms.Select(
            choices=[("", "—"), *((strict_json.dumps(option), _format_value(option)) for option in options)]
        )
    if _get_type(schema) in ("object", "array"):
        example = schema.get("default", _build_skeleton(schema, root, SKELETON_DEPTH))
        text = strict_json.dumps(example) if _get_type(schema) == "array" else format_json(example)
        return forms.Textarea(CODE_ATTRIBUTES | {"rows": min(8, text.count("\n") + 2), "placeholder": text})
    hints = [schema["default"]] if "default" in schema else schema.get("examples")
    hint = _format_value(hints[0]) if isinstance(hints, list) and hints else schema.get("format") or _get_type(schema)
    return forms.TextInput({"placeholder": hint, "autocomplete": "off"})


def _build_skeleton(schema: Json, root: Json, depth: int) -> Any:
    if options := _get_options(schema):
        return options[0]
    if _get_type(schema) == "array":
        return [_build_skeleton(_merge_keywords(schema.get("items"), root), root, depth - 1)] if depth else []
    if _get_type(schema) == "object":
        members = list(schema.get("properties", {}).items())[: SKELETON_WIDTH if depth else 0]
        return {name: _build_skeleton(_merge_keywords(member, root), root, depth - 1) for name, member in members}
    return EMPTY_VALUES.get(_get_type(schema))


def _parse_value(text: str, schema: Json) -> Any:
    if _get_type(schema) == "string" and not _get_options(schema):
        return text
    try:
        return strict_json.loads(text)
    except ValueError:
        return text
