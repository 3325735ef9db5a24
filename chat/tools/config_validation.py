"""Validates a JSON value against a type annotation, such as a kind's config `TypedDict`."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chat.core.field_errors import FieldError
from chat.tools.schema.traversal import Path

TYPE_ERROR_MESSAGES = {
    str: gettext_lazy("Must be text."),
    int: gettext_lazy("Must be a whole number."),
    bool: gettext_lazy("Must be true or false."),
    list: gettext_lazy("Must be a list."),
    dict: gettext_lazy("Must be a JSON object."),
}

_get_field_types = cache(get_type_hints)


def validate_type(value: Any, annotation: Any, path: Path = ()) -> Iterator[FieldError]:
    container = dict if is_typeddict(annotation) else get_origin(annotation) or annotation
    if container is Any:
        return
    if container is Literal:
        if value not in get_args(annotation):
            yield FieldError(path, _("Must be one of: %(choices)s.") % {"choices": ", ".join(get_args(annotation))})
    elif type(value) is not container:
        yield FieldError(path, str(TYPE_ERROR_MESSAGES[container]))
    elif is_typeddict(annotation):
        yield from _validate_fields(value, annotation, path)
    elif container in (list, dict):
        for key, member in value.items() if container is dict else enumerate(value):
            yield from validate_type(member, get_args(annotation)[-1], (*path, key))


def _validate_fields(value: dict[str, Any], annotation: Any, path: Path) -> Iterator[FieldError]:
    fields = _get_field_types(annotation)
    for name in sorted(annotation.__required_keys__ - value.keys()):
        yield FieldError((*path, name), _("This field is required."))
    for name, member in value.items():
        if name in fields:
            yield from validate_type(member, fields[name], (*path, name))
        else:
            yield FieldError(
                (*path, name), _("Unknown field. Use one of: %(choices)s.") % {"choices": ", ".join(fields)}
            )
