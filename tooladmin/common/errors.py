"""Converts the exceptions of services to `FieldError` values and to display text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS
from django.core.exceptions import ValidationError as DjangoValidationError
from rest_framework.serializers import ValidationError

from chat.core.errors import ServiceError
from chat.core.field_errors import FieldError, FieldPath, group_by_field
from tooladmin.common.labels import get_path_label

SERVICE_ERRORS = (ValidationError, DjangoValidationError, ServiceError)


class InvalidInput(ValidationError):
    """A 400 response that also keeps each error's whole path, for forms."""

    def __init__(self, errors: Iterable[FieldError]) -> None:
        self.errors = list(errors)
        super().__init__(dict(group_by_field(self.errors)))


def get_field_errors(source: Any, path: FieldPath = ()) -> Iterator[FieldError]:
    """`source` is one of `SERVICE_ERRORS`, or the `errors` of a serializer or form."""
    match source:
        case InvalidInput():
            yield from source.errors
        case ValidationError():
            yield from get_field_errors(source.detail)
        case DjangoValidationError():
            yield from get_field_errors(source.message_dict if hasattr(source, "error_dict") else source.messages)
        case Mapping():
            for key, errors in source.items():
                yield from get_field_errors(
                    errors, path if key in (NON_FIELD_ERRORS, "non_field_errors") else (*path, key)
                )
        case list():
            for index, errors in enumerate(source):
                yield from get_field_errors(errors, (*path, index) if isinstance(errors, Mapping) else path)
        case _:
            yield FieldError(path, str(source))


def format_error(error: FieldError) -> str:
    return f"{get_path_label(error.path)}: {error.message}" if error.path else error.message


def format_errors(source: Any) -> list[str]:
    """Return each error of `source` after the label of its field."""
    return [format_error(error) for error in get_field_errors(source)]
