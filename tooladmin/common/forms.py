"""Forms that pass their input to a service and show its errors."""

import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar

from django import forms
from django.contrib.auth.models import User
from django.core import signing
from django.utils.translation import gettext as _

from chat.core.field_errors import FieldError, FieldPath
from chat.llm.parts import Json
from tooladmin.common import diff, persistence
from tooladmin.common.errors import SERVICE_ERRORS, format_error, get_field_errors
from tooladmin.common.labels import LABELS, get_path_label
from tooladmin.common.merge import Merge

BASELINE_SALT = "toolchat.form-baseline"


class ActionForm(forms.Form):
    data: Any

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, field in self.fields.items():
            field.label = field.label or LABELS.get(name)

    def get_payload(self) -> Json:
        """Return the input as the API takes it. Serializers ignore unknown keys."""
        return dict(self.cleaned_data)

    def call_service(self, service: Callable[[Json], Any]) -> Any:
        """Return the result of `service` for the payload, or None with the errors on the form."""
        try:
            return service(self.get_payload()) if self.is_valid() else None
        except SERVICE_ERRORS as exception:
            for error in get_field_errors(exception):
                self.add_field_error(error)
            return None

    def add_field_error(self, error: FieldError) -> None:
        name = str(error.path[0]) if error.path else ""
        if name in self.fields and not self[name].is_hidden:
            self.add_error(name, format_error(error.remove_prefix()))
        else:
            self.add_error(None, format_error(error))


class SavingForm(ActionForm):
    """Creates an object through `serializer`, or saves the fields of `instance` that the admin changed.

    The page carries the values that it was loaded with. Its template includes `common/_save_state.html`.
    """

    serializer: ClassVar[type[persistence.SavingSerializer]]
    set_fields: tuple[str, ...] = ("groups",)
    nested_fields: tuple[str, ...] = ()
    secret_fields: ClassVar[dict[str, str]] = {}  # write-only fields, with the attributes that hold their ciphertext
    can_recreate: ClassVar[bool] = True  # whether the fields suffice to create a deleted instance again

    def __init__(self, data: Any = None, *, instance: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        self.instance = instance
        self.merge = Merge()
        self.warning = self.confirmation_key = ""
        self.is_instance_deleted = instance is None and "baseline" in self.data
        if self.is_instance_deleted and self.can_recreate:
            self.warning = _("Someone deleted this while you were editing. Saving creates a new one from this form.")
            self.confirmation_key = "recreate"
        self.loaded_values = self.get_values(instance) if instance else {}
        visible_values = {name: value for name, value in self.loaded_values.items() if name not in self.secret_fields}
        self.initial = visible_values | dict(self.initial)

    def clean(self) -> Json | None:
        if self.is_instance_deleted and not self.can_recreate:
            raise forms.ValidationError(_("Someone has just deleted this."))
        return super().clean()

    def get_values(self, instance: Any) -> Json:
        """Return the stored values, as `get_payload` would if nothing were edited. A secret is given as a digest."""
        values = dict(self.serializer(instance).data)
        for name, field in self.fields.items():
            if isinstance(field, forms.DecimalField) and values[name]:
                values[name] = _format_decimal(Decimal(values[name]))
        for name, attribute in self.secret_fields.items():
            values[name] = sha256(getattr(instance, attribute).encode()).hexdigest()
        return values

    def get_payload(self) -> Json:
        return {
            name: _format_decimal(value) if isinstance(value, Decimal) else value
            for name, value in self.cleaned_data.items()
        }

    def get_warning(self, author: User, instance: Any, changes: Json) -> str:
        """Return a consequence of `changes` that `author` must confirm first, or an empty string."""
        return ""

    @cached_property
    def signed_baseline(self) -> str:
        return self.data.get("baseline") or signing.dumps(self.loaded_values, salt=BASELINE_SALT, compress=True)

    @cached_property
    def baseline(self) -> Json:
        try:
            return signing.loads(self.signed_baseline, salt=BASELINE_SALT)
        except signing.BadSignature:  # with no base, every difference is a conflict
            return {}

    def save(self, author: User, **context: Any) -> Any:
        """Return the saved object, or None with errors, conflicts or a warning on the form."""
        return self.call_service(lambda payload: self.save_changes(author, payload, **context))

    @persistence.open_write_transaction()
    def save_changes(self, author: User, payload: Json, **context: Any) -> Any:
        if self.is_instance_deleted and self.data.get("confirmed") != self.confirmation_key:
            return None
        instance = self.instance and persistence.lock_row(self.instance)
        changes = self.get_changes(payload, self.get_values(instance)) if instance else payload
        if not self.merge.is_resolved:
            return None
        if warning := instance and self.get_warning(author, instance, changes):
            self.confirmation_key = sha256(json.dumps(changes).encode()).hexdigest()
            if self.data.get("confirmed") != self.confirmation_key:
                persistence.validate_changes(self.serializer, author, changes, instance, **context)
                self.warning = warning
                return None
        return persistence.save_instance(self.serializer, author, changes, instance, **context)

    def get_changes(self, payload: Json, stored_values: Json) -> Json:
        self.merge = Merge(self.set_fields, self.nested_fields, self.data)
        return self.merge.get_changes(self.baseline, payload, stored_values)

    def describe_conflicts(self) -> Iterator[Json]:
        for conflict in self.merge.conflicts:
            field = self.fields.get(str(conflict.path[0]))
            theirs, mine = (self.format_value(conflict.path, value) for value in (conflict.theirs, conflict.mine))
            lines = list(diff.diff_lines(theirs, mine))
            yield {
                "key": conflict.key,
                "label": field.label if field else get_path_label(conflict.path),
                "choice": self.data.get(conflict.key),
                "sides": [
                    ("theirs", _("Keep the saved value"), [line for line in lines if line.kind != "added"]),
                    ("mine", _("Use my value"), [line for line in lines if line.kind != "removed"]),
                ],
            }

    def format_value(self, path: FieldPath, value: Any) -> list[str]:
        """Return the lines that show one side of a conflict."""
        if path[0] in self.secret_fields:
            return ["••••••••"]
        field = self.fields.get(str(path[0]))
        labels = {str(key): str(label) for key, label in getattr(field and field.widget, "choices", ())}
        label = labels.get("" if value is None else str(value))
        return [label] if label else diff.format_lines(value) or ["—"]


def _format_decimal(number: Decimal) -> str:
    """Return 250 for 250.0000. `normalize` would round, or overflow on an extreme exponent."""
    text = str(number)
    return text.rstrip("0").removesuffix(".") if "." in text and "E" not in text else text
