"""Applies one action to many rows of a list, and reports the rows that were rejected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils.functional import Promise

from tooladmin.common.errors import SERVICE_ERRORS, format_errors
from tooladmin.common.persistence import throttle_writes


@dataclass(frozen=True, slots=True)
class Target:
    """The parameter that the admin selects for an action, such as the group to add users to."""

    label: str | Promise
    choices: QuerySet[Any]


@dataclass(slots=True)
class BulkResult:
    accepted_rows: list[Any] = field(default_factory=list)
    rejections: list[tuple[Any, str]] = field(default_factory=list)  # a row and the service's error message


@dataclass(frozen=True, slots=True)
class BulkAction:
    """The callbacks use the subject's services. With a `target`, they get the selected row as their last argument."""

    name: str
    label: str | Promise
    icon: str
    apply_to_row: Callable[..., object] | None = None  # (actor, row)
    apply_to_all: Callable[..., object] | None = None  # (actor, the rows that `apply_to_row` accepted)
    target: Target | None = None
    warning: str | Promise = ""  # the consequence that must be confirmed
    is_destructive: bool = False
    is_admin_only: bool = True
    rows_per_transaction: int = 25
    success_url_name: str = ""  # by default the list reloads

    def execute(self, actor: User, rows: Sequence[Any], *target: Any) -> BulkResult:
        result = BulkResult()
        for batch in throttle_writes(batched(rows, self.rows_per_transaction, strict=False)):
            with transaction.atomic():
                for row in batch:
                    if error_message := _call_service(self.apply_to_row, actor, row, *target):
                        result.rejections.append((row, error_message))
                    else:
                        result.accepted_rows.append(row)
        accepted_rows = result.accepted_rows
        if accepted_rows and (error_message := _call_service(self.apply_to_all, actor, accepted_rows, *target)):
            return BulkResult([], result.rejections + [(row, error_message) for row in accepted_rows])
        return result


def _call_service(service: Callable[..., object] | None, *arguments: Any) -> str:
    """Return the error message of `service`, whose changes are then rolled back, or an empty string."""
    try:
        if service:
            with transaction.atomic():
                service(*arguments)
    except SERVICE_ERRORS as error:
        return " ".join(format_errors(error))
    return ""
