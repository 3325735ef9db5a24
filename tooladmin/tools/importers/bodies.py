"""Turns an operation's request body into arguments."""

import re

from django.utils.translation import gettext as _

from chat.llm.parts import Json
from chat.tools.kinds.http.request import BODY_METHODS
from tooladmin.tools.importers import styles
from tooladmin.tools.importers.document_parser import to_dict, to_string
from tooladmin.tools.importers.preview import ToolDraft, UnsupportedToolError
from tooladmin.tools.importers.schemas import SchemaConverter

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
JSON_PATCH = "application/json-patch+json"
JSON_PATCH_SCHEMA: Json = {
    "type": "array",
    "description": "JSON Patch operations (RFC 6902).",
    "items": {
        "type": "object",
        "properties": {
            "op": {"type": "string", "enum": ["add", "remove", "replace", "move", "copy", "test"]},
            "path": {"type": "string"},
            "from": {"type": "string"},
            "value": {},
        },
        "required": ["op", "path"],
    },
}
# In order of preference, where an operation accepts several.
FORMATS = (
    ("json", re.compile(r"application/json")),
    ("json", re.compile(r"application/merge-patch\+json")),
    ("json", re.compile(r"(?!.*/json-patch\+).*[/+]json|(\*|application)/\*")),
    ("json", re.compile(re.escape(JSON_PATCH))),
    ("form", re.compile(FORM)),
    ("multipart", re.compile(MULTIPART)),
    ("text", re.compile(r"text/.*|.*[/+-](xml|yaml|ndjson|jsonl|graphql|sql)")),
)


def add_body_arguments(draft: ToolDraft, body: Json, converter: SchemaConverter) -> None:
    if not (content := to_dict(body.get("content"))):
        return
    media_type = select_media_type(draft, list(content))
    media_object = to_dict(content[media_type])
    schema = converter.convert(media_object.get("schema"), draft.notes)
    if _is_file(schema):
        raise build_file_upload_error()
    if draft.config.get("body") == "text" and schema.get("type") != "string":
        fields = ", ".join(schema.get("properties", ()))
        schema = {
            "type": "string",
            "description": f"The body as {media_type}." + (f" Its fields: {fields}." if fields else ""),
        }
    if media_type.startswith(JSON_PATCH) and schema.get("type", "object") == "object" and not _has_fields(schema):
        schema = JSON_PATCH_SCHEMA
    if _has_fields(schema):
        _add_fields(draft, schema, to_dict(media_object.get("encoding")), is_required=body.get("required") is True)
    else:
        description = {"description": text} if (text := to_string(body.get("description"))) else {}
        required = body.get("required") is True or draft.config.get("body") == "text"
        schema = (schema or {"type": "object"}) | description
        draft.add_argument("body", schema, {"place": "whole_body"}, required=required)


def select_media_type(draft: ToolDraft, media_types: list[str]) -> str:
    """Configure `draft` for the most preferred of `media_types`, and return that type."""
    for body_format, pattern in FORMATS:
        for media_type in media_types:
            if pattern.fullmatch(base_type := media_type.partition(";")[0].strip().lower()):
                if body_format != "json":
                    draft.config["body"] = body_format
                if "*" not in base_type and base_type not in ("application/json", FORM, MULTIPART):
                    draft.config["content_type"] = media_type
                return media_type
    raise build_file_upload_error()


def build_file_upload_error() -> UnsupportedToolError:
    return UnsupportedToolError(_("It uploads a file, and a model can only send text."))


def _has_fields(schema: Json) -> bool:
    """Return whether `schema` is an object with named properties, or an `anyOf` of such objects."""
    if "anyOf" not in schema:
        return "properties" in schema
    return bool(_collect_fields(schema)) and all(
        "anyOf" not in branch and branch.keys() & {"properties", "required"} for branch in schema["anyOf"]
    )


def _collect_fields(schema: Json) -> Json:
    """Return the properties of `schema` and its branches. A property whose schemas differ becomes an `anyOf`."""
    variants: dict[str, dict[str, Json]] = {}
    for branch in schema.get("anyOf", ()):
        for name, field in branch.get("properties", {}).items():
            variants.setdefault(name, {})[repr(field)] = field
    choices = {name: list(field_variants.values()) for name, field_variants in variants.items()}
    fields = {
        name: field_variants[0] if len(field_variants) == 1 else {"anyOf": field_variants}
        for name, field_variants in choices.items()
    }
    for name, field in schema.get("properties", {}).items():
        # A discriminator's values are in the branches, which are not declared to a model.
        enums = [choice.get("enum", ()) for choice in choices.get(name, ())]
        values = [value for enum in enums for value in enum] if enums and all(enums) else None
        is_in_every_branch = all(name in branch.get("properties", ()) for branch in schema.get("anyOf", ()))
        fields[name] = field | {"enum": values} if values and is_in_every_branch and "enum" not in field else field
    return fields


def _add_fields(draft: ToolDraft, schema: Json, encoding: Json, *, is_required: bool) -> None:
    fields, required = _collect_fields(schema), list(schema.get("required", ()))
    arguments: dict[str, str] = {}  # argument name by body field name
    body_format = draft.config.get("body", "json")
    file_fields = [name for name, field in fields.items() if _is_file(field) and "body" in draft.config]
    if len(file_fields) == len(fields) or set(file_fields).intersection(required):
        raise build_file_upload_error()
    for name, field in fields.items():
        if name in file_fields:
            draft.notes.append(_("Left out the optional file “%s”.") % name)
        else:
            placement = styles.build_field_placement(body_format, to_dict(encoding.get(name)), field)
            if name in required and _repeats_path_argument(draft, name, field):
                required.remove(name)
                placement["default_from_path"] = True
                description = f"{field.get('description', '')} If omitted, it is the same as {name}."
                field = field | {"description": description.lstrip()}
            arguments[name] = draft.add_argument(name, field, placement, required=is_required and name in required)
    if "anyOf" in schema:
        draft.parameters["anyOf"] = [_build_branch_constraints(branch, fields, arguments) for branch in schema["anyOf"]]
    if not is_required and (schema.get("required") or "anyOf" in schema):
        _allow_omitted_body(
            draft, list(arguments.values()), [arguments[name] for name in required if name in arguments]
        )
    if schema.get("additionalProperties") and draft.config["method"] in BODY_METHODS:
        draft.parameters["additionalProperties"] = schema["additionalProperties"]


def _repeats_path_argument(draft: ToolDraft, name: str, field: Json) -> bool:
    is_in_path = draft.config.get("arguments", {}).get(name, {}).get("place") == "path"
    return is_in_path and draft.parameters["properties"][name].get("type") == field.get("type")


def _allow_omitted_body(draft: ToolDraft, body_arguments: list[str], required_arguments: list[str]) -> None:
    """Require the fields of an optional body only in a call that gives one of them."""
    draft.config["optional_body"] = True
    properties = draft.parameters["properties"]
    for name in required_arguments:
        description = f"{properties[name].get('description', '')} Required, unless no body field is given."
        properties[name] = properties[name] | {"description": description.strip()}
    dependencies = {
        name: [other_name for other_name in required_arguments if other_name != name] for name in body_arguments
    }
    if dependencies := {name: required_names for name, required_names in dependencies.items() if required_names}:
        draft.parameters["dependentRequired"] = dependencies
    if "anyOf" in draft.parameters:
        draft.parameters["anyOf"].append({"properties": dict.fromkeys(body_arguments, False)})


def _build_branch_constraints(branch: Json, fields: Json, argument_names: dict[str, str]) -> Json:
    """Return the constraints that `branch` adds to the common `fields`, keyed by argument name."""
    branch_fields = {name: field for name, field in branch.get("properties", {}).items() if field != fields[name]}
    constraints = {
        "properties": {argument_names[name]: field for name, field in branch_fields.items() if name in argument_names},
        "required": [argument_names[name] for name in branch.get("required", ()) if name in argument_names],
    }
    return {keyword: constraint for keyword, constraint in constraints.items() if constraint}


def _is_file(schema: Json) -> bool:
    return "binary" in (schema.get("format"), schema.get("items", {}).get("format"))
