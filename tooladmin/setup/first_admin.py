"""The first admin, and the one-time link that creates them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext as _

from chat.accounts.models import hash_token
from chat.accounts.roles import Role
from chat.core.errors import Conflict
from chat.models import SiteSettings
from tooladmin.common import persistence
from tooladmin.models.setup import SetupLink
from tooladmin.users.services import UserSerializer


def is_needed() -> bool:
    """Return whether no admin can sign in. An admin from the `token` command has no password, so cannot."""
    can_sign_in = ~Q(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    if settings.SOCIALACCOUNT_PROVIDERS:
        can_sign_in |= Q(socialaccount__isnull=False)
    return not User.objects.filter(can_sign_in, is_superuser=True, is_active=True).exists()


def issue_token() -> str | None:
    if not is_needed():
        SetupLink.objects.all().delete()
        return None
    token = secrets.token_urlsafe(32)
    SetupLink.objects.create(digest=hash_token(token))
    return token


def is_valid_token(token: str) -> bool:
    return SetupLink.objects.filter(digest=hash_token(token)).exists() and is_needed()


@contextmanager
def lock_setup() -> Iterator[None]:
    """Serialize setup across nodes by locking the SiteSettings row, as the rows to create do not exist yet."""
    with transaction.atomic():
        SiteSettings.objects.select_for_update().get_or_create(pk=1)
        yield


def create_admin(username: str, email: str, password: str) -> User:
    """Create the admin, or set the password of an existing one named `username`.

    Raises Conflict, or ValidationError keyed by field.
    """
    try:
        validate_password(password, User(username=username, email=email))
    except ValidationError as error:
        raise ValidationError({"password": error}) from None
    with lock_setup():
        if not is_needed():
            raise Conflict(_("An admin has been created in the meantime."))
        existing_admin = User.objects.filter(username__iexact=username, is_superuser=True, is_active=True).first()
        changes = {"username": username, "role": Role.ADMIN} | ({"email": email} if email else {})
        admin = persistence.save_instance(UserSerializer, existing_admin, changes, existing_admin)
        admin.set_password(password)
        admin.save(update_fields=["password"])
        SetupLink.objects.all().delete()
    return admin
