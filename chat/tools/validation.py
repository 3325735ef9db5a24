"""Validates a tool definition for forms, the API, imports and rollbacks."""

import re
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from chat.core import strict_json
from chat.core.field_errors import FieldError
from chat.core.limits import limits
from chat.core.unicode import to_storable
from chat.tools import config_validation
from chat.tools.definition import Definition, DefinitionError
from chat.tools.kinds import KINDS
from chat.tools.schema import traversal, validation
from chat.tools.schema.references import localize_references

NAME_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,64}")
MAX_TIMEOUT_SECONDS = 3600
MAX_CONFIG_DEPTH = 32


def build_definition(
    *,
    name: Any,
    description: Any,
    parameters: Any,
    kind: Any,
    config: Any,
    read_only: Any = None,
    needs_approval: Any = None,
    timeout_seconds: Any = None,
) -> Definition:
    """Validate arbitrary JSON values without any network request. Raise `DefinitionError` with every error."""
    schema_errors = validation.validate_schema(parameters)
    if not schema_errors:
        parameters = localize_references(parameters)
    is_known_kind = isinstance(kind, str) and kind in KINDS
    errors_by_field = {
        "name": validate_tool_name(name),
        "description": validate_tool_description(description),
        "parameters": schema_errors,
        "kind": ()
        if is_known_kind
        else [FieldError((), _("Must be one of: %(choices)s.") % {"choices": ", ".join(KINDS)})],
        "config": _validate_config(kind, config, None if schema_errors else parameters) if is_known_kind else (),
        "read_only": () if read_only is None else config_validation.validate_type(read_only, bool),
        "needs_approval": () if needs_approval is None else config_validation.validate_type(needs_approval, bool),
        "timeout_seconds": _validate_timeout(timeout_seconds),
    }
    errors = [
        FieldError(
            (field, *(to_storable(step) if isinstance(step, str) else step for step in error.path)),
            to_storable(error.message),
        )
        for field, field_errors in errors_by_field.items()
        for error in field_errors
    ]
    if errors:
        raise DefinitionError(errors)
    config = KINDS[kind].normalize_config(config)
    if read_only is None:
        read_only = KINDS[kind].is_read_only(config)
    if needs_approval is None:
        needs_approval = not read_only
    return Definition(name, description, parameters, kind, config, read_only, needs_approval, timeout_seconds)


def get_secret_origin(definition: Definition) -> str | None:
    """Return the origin to which the tool's secret is bound, or None if the tool cannot use a secret."""
    return KINDS[definition.kind].get_secret_origin(definition.config)


def get_definition_warnings(definition: Definition) -> list[str]:
    """Return non-blocking warnings about a valid `definition`."""
    warnings = []
    if not definition.description.strip():
        warnings.append(_("Add a description: it is how the model knows when to use this tool."))
    schemas = traversal.get_declared_parameters(definition.parameters).items()
    if undescribed_names := [name for name, schema in schemas if not _has_description(schema, definition)]:
        warnings.append(
            _("Describe these parameters, so that the model fills them in well: %s.") % ", ".join(undescribed_names)
        )
    if not definition.read_only and not definition.needs_approval:
        warnings.append(_("This tool can change data and runs without approval."))
    return warnings


def _has_description(schema: Any, definition: Definition) -> bool:
    members = traversal.expand_schema(schema, definition.parameters) if isinstance(schema, dict) else []
    return any(member.get("description", "").strip() for member in members)


def validate_tool_name(name: Any) -> Iterator[FieldError]:
    if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name):
        yield FieldError((), _("Use 1 to 64 Latin letters, digits, underscores or hyphens, as in get_weather."))


def validate_tool_description(description: Any) -> Iterator[FieldError]:
    if not isinstance(description, str) or to_storable(description) != description:
        yield FieldError((), _("Must be text."))
    elif len(description.encode()) > limits.schema_bytes:
        yield FieldError((), _("Must be at most %(limit)d KB.") % {"limit": limits.schema_bytes // 1024})


def _validate_timeout(timeout_seconds: Any) -> Iterator[FieldError]:
    if timeout_seconds is not None and not (
        type(timeout_seconds) in (int, float) and 0 < timeout_seconds <= MAX_TIMEOUT_SECONDS
    ):
        yield FieldError(
            (), _("Must be a number of seconds above 0 and at most %(limit)d.") % {"limit": MAX_TIMEOUT_SECONDS}
        )


def _validate_config(kind: str, config: Any, parameters: Any) -> list[FieldError]:
    """`parameters` is None if the schema is invalid; the validation that depends on it is then skipped."""
    if not isinstance(config, dict):
        return [FieldError((), _("Must be a JSON object."))]
    size = None if strict_json.is_deeper_than(config, MAX_CONFIG_DEPTH) else strict_json.get_size_bytes(config)
    if size is None or "\\u0000" in strict_json.dumps(config):
        return [FieldError((), _("It is nested too deeply, or holds a value that cannot be stored."))]
    if size > limits.schema_bytes:
        return [FieldError((), _("Must be at most %(limit)d KB.") % {"limit": limits.schema_bytes // 1024})]
    config = KINDS[kind].normalize_config(config)
    errors = list(config_validation.validate_type(config, KINDS[kind].config_type)) or list(
        KINDS[kind].validate_config(config)
    )
    if errors or parameters is None:
        return errors
    return list(KINDS[kind].validate_parameters(config, traversal.get_declared_parameters(parameters)))
