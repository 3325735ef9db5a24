"""The one way to save, for forms, the API, imports and rollbacks."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _
from rest_framework.serializers import Serializer, ValidationError

from chat.core.errors import Conflict
from chat.llm.parts import Json
from chat.models.configuration import Retirable
from chat.tools.definition import DefinitionError
from tooladmin.common.errors import InvalidInput
from tooladmin.models.audit import AuditEntry

MAX_PAUSE_SECONDS = 0.05


type AuditEvent = tuple[str, Json]  # the verb of the action, and the entry's detail


# The base of each subject's serializer. `context["author"]` is the user who saves.
# It has no docstring, since its subclasses would inherit that as their description in the OpenAPI document.
class SavingSerializer(Serializer):
    def get_audit_events(self, before: Json, after: Json) -> Iterator[AuditEvent]:
        """`before` and `after` are representations of the saved object; `before` is empty for a new one."""
        changed_fields = [
            name
            for name, field in self.fields.items()
            if not field.read_only
            and (name in self.initial_data if field.write_only else before.get(name) != after[name])
        ]
        if changed_fields:
            yield "changed" if before else "created", {"fields": changed_fields} | self.get_audit_detail(before, after)

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        """Return values to record beside the names of the changed fields. Never secrets or personal data."""
        return {}

    def get_audit_subject(self) -> str:
        return str(self.instance)


def save_instance(
    serializer_class: type[SavingSerializer],
    author: User | None,
    data: Any,
    instance: Model | None = None,
    **context: Any,
) -> Any:
    """Create an object, or change only the fields of `instance` that are in `data`, and write the audit entries.

    Return the saved object. Raise one of `SERVICE_ERRORS`. Make no network request.
    """
    with open_write_transaction():
        instance = instance and lock_row(instance)
        serializer = validate_changes(serializer_class, author, data, instance, **context)
        before = serializer.to_representation(instance) if instance else {}
        saved_instance = serializer.save()
        for verb, detail in serializer.get_audit_events(before, serializer.to_representation(saved_instance)):
            record_audit_entry(author, saved_instance, verb, subject=serializer.get_audit_subject(), **detail)
        return saved_instance


def lock_row[M: Model](instance: M) -> M:
    """Return the current state of `instance`, locked until the transaction ends."""
    locked_instance = type(instance)._default_manager.select_for_update().filter(pk=instance.pk).first()
    if not locked_instance and not instance._state.adding:
        raise Conflict(_("Someone has just deleted this."))
    if getattr(locked_instance, "retired_at", None):
        raise Conflict(_("Someone has just retired this."))
    return locked_instance or instance


def validate_changes(
    serializer_class: type[SavingSerializer],
    author: User | None,
    data: Any,
    instance: Model | None = None,
    **context: Any,
) -> Any:
    """Run the validation of `save_instance` without writing, and return the serializer."""
    serializer = serializer_class(instance, data=data, partial=bool(instance), context={"author": author, **context})
    try:
        serializer.is_valid(raise_exception=True)
    except DefinitionError as error:
        raise InvalidInput(error.errors) from None
    return serializer


@contextmanager
def open_write_transaction() -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError:  # two concurrent inserts can both pass `validate_unique_name`
        raise Conflict(_("Someone saved the same thing at the same moment. Try again.")) from None


def throttle_writes[T](jobs: Iterable[T]) -> Iterator[T]:
    """Sleep after each job for its duration. Writers that wait for SQLite poll, and would miss shorter gaps."""
    pause_seconds = 0.0
    for job in jobs:
        time.sleep(pause_seconds)
        started_at = time.monotonic()
        yield job
        pause_seconds = min(time.monotonic() - started_at, MAX_PAUSE_SECONDS)


@transaction.atomic
def retire_instance(instance: Retirable, author: User | None) -> None:
    """Deactivate `instance` and release its name. The row remains, since conversations refer to it."""
    instance.retired_at = timezone.now()
    instance.save(update_fields=["retired_at"])
    record_audit_entry(author, instance, "retired")


@transaction.atomic
def delete_instance(instance: Model, author: User | None, verb: str = "deleted", **detail: Any) -> None:
    record_audit_entry(author, instance, verb, **detail)
    instance.delete()


def record_audit_entry(author: User | None, instance: Model, verb: str, *, subject: str = "", **detail: Any) -> None:
    AuditEntry.record(author, f"{instance._meta.model_name}.{verb}", subject or instance, id=instance.pk, **detail)


def validate_unique_name(model: type[Retirable], name: str, instance: Any) -> None:
    if model._default_manager.filter(name=name, retired_at=None).exclude(pk=instance and instance.pk).exists():
        raise ValidationError({"name": [_("This name is already in use.")]})
