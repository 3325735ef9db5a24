"""Validation errors as values."""

from collections.abc import Iterable
from dataclasses import dataclass

type FieldPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class FieldError:
    path: FieldPath  # keys and list indexes from the root of the input; empty for the input as a whole
    message: str

    def __str__(self) -> str:
        return f"{format_path(self.path)}: {self.message}" if self.path else self.message

    def add_prefix(self, *prefix: str | int) -> FieldError:
        return FieldError((*prefix, *self.path), self.message)

    def remove_prefix(self) -> FieldError:
        """Return this error relative to its top-level field."""
        return FieldError(self.path[1:], self.message)


def format_path(path: Iterable[str | int]) -> str:
    """Return a path such as `filled[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def group_by_field(errors: Iterable[FieldError]) -> dict[str, list[str]]:
    """Return the API's error body: messages by top-level field, each starting with the rest of its path."""
    messages: dict[str, list[str]] = {}
    for error in errors:
        messages.setdefault(str(error.path[0]) if error.path else "non_field_errors", []).append(
            str(error.remove_prefix())
        )
    return messages
