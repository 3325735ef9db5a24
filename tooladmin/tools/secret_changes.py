"""Plans how saving a tool changes its secret. The secret of a version that stays published never changes."""

from dataclasses import dataclass

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from rest_framework.serializers import ValidationError

from chat.llm.parts import Json
from chat.models import Secret, Tool
from chat.models.fields import decrypt_secret
from chat.tools.definition import Definition
from chat.tools.validation import get_secret_origin
from tooladmin.common import persistence
from tooladmin.common.errors import get_field_errors
from tooladmin.common.names import generate_unique_name
from tooladmin.secrets import services as secrets


@dataclass(frozen=True)
class SecretChange:
    secret: Secret | None  # None for a new one
    data: Json

    def save(self, author: User | None) -> None:
        persistence.save_instance(secrets.SecretSerializer, author, self.data, self.secret)


def plan_secret_change(
    definition: Definition, value: str, tool: Tool | None, *, is_draft: bool = False, is_rollback: bool = False
) -> SecretChange | None:
    """Return what must be saved for the secret of `definition` to work. It may have a new name."""
    name, origin = definition.config.get("secret"), get_secret_origin(definition)
    if not name or not origin:
        if value:
            raise _build_error(_("This tool's settings name no secret to keep it in."))
        return None
    secret = Secret.objects.filter(name=name).first()
    if secret and secret.origin == origin and (not value or value == decrypt_secret(secret.sealed_value)):
        return None
    parameters = {"name": name, "old": secret and secret.origin, "new": origin}
    if not value and secret:
        raise _build_error(
            _("The secret “%(name)s” belongs to %(old)s. Enter it again to send it to %(new)s.") % parameters
        )
    if not value:
        raise _build_error(_("There is no secret named “%(name)s” yet. Enter its value.") % parameters)
    if secret and _is_still_needed(secret, tool, is_draft, is_rollback):
        secret = find_secret(origin, value)
        name = secret.name if secret else get_free_secret_name(name)
    change = SecretChange(secret, {"name": name, "origin": origin, "value": value})
    try:
        persistence.validate_changes(secrets.SecretSerializer, None, change.data, secret)
    except ValidationError as exception:
        raise _build_error(*(error.message for error in get_field_errors(exception))) from None
    return change


def find_secret(origin: str, value: str) -> Secret | None:
    return next(
        (secret for secret in Secret.objects.filter(origin=origin) if decrypt_secret(secret.sealed_value) == value),
        None,
    )


def get_free_secret_name(name: str) -> str:
    return generate_unique_name(name, set(Secret.objects.values_list("name", flat=True)))


def _is_still_needed(secret: Secret, tool: Tool | None, is_draft: bool, is_rollback: bool) -> bool:
    versions = secrets.get_versions_by_secret()[secret.name]
    other_versions = [version for version in versions if not tool or version.tool_id != tool.pk]
    if other_versions and not is_rollback:  # a rollback has no field for another name
        message = _(
            "Other tools use the secret “%(name)s”: %(tools)s. Choose another name, or change it under Secrets."
        )
        raise _build_error(message % {"name": secret.name, "tools": secrets.format_tool_names(other_versions)})
    return bool(other_versions or (is_draft and tool and tool.published in versions))


def _build_error(*messages: str) -> ValidationError:
    return ValidationError({"secret_value": list(messages)})
