"""Changes to users, for the dashboard and the API alike."""

import secrets
from collections.abc import Iterator
from typing import Any

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.accounts import identity, invitations, public_urls
from chat.accounts.access import SignedInRequest
from chat.accounts.forms import DUPLICATE_EMAIL_MESSAGE
from chat.accounts.roles import Role, get_role, set_role
from chat.conversations.services import erase_user_content
from chat.core.errors import Conflict
from chat.llm.parts import Json
from chat.runs import revocation
from chat.web.accounts.api import VerifiedField
from tooladmin.common import persistence
from tooladmin.common.persistence import AuditEvent, SavingSerializer
from tooladmin.common.search import filter_by_words
from tooladmin.models.audit import AuditEntry

FIELDS = ["username", "email", "first_name", "last_name", "role", "groups", "is_active"]
SEARCH_FIELDS = ("username", "first_name", "last_name", "email")
VERIFIED_FLAGS = {f"{field}_verified": field for field in identity.VERIFIABLE_FIELDS}


def search_users(text: str = "", only_unverified: bool = False) -> QuerySet[User]:
    users = User.objects.select_related("state").prefetch_related("groups", "user_permissions").order_by("username")
    if only_unverified:
        users = users.filter(identity.HAS_UNVERIFIED_FIELD)
    return filter_by_words(users, text, SEARCH_FIELDS)


class RoleField(serializers.ChoiceField):
    def get_attribute(self, instance: Any) -> Role:
        return get_role(instance)


class UserSerializer(SavingSerializer, serializers.ModelSerializer):
    role = RoleField(Role.choices, required=False)
    username_verified = VerifiedField(required=False)
    email_verified = VerifiedField(required=False)

    class Meta:
        model = User
        fields = ["id", *FIELDS, *VERIFIED_FLAGS, "date_joined", "last_login"]
        read_only_fields = ["date_joined", "last_login"]

    def validate_username(self, username: str) -> str:
        is_changed = not self.instance or username != self.instance.username
        other_users = User.objects.exclude(pk=self.instance.pk) if self.instance else User.objects.all()
        if is_changed and other_users.filter(username__iexact=username).exists():
            raise serializers.ValidationError(_("Another account has this username."))
        return username

    def validate_email(self, email: str) -> str:
        is_changed = not self.instance or email.lower() != self.instance.email.lower()
        if is_changed and invitations.find_user_by_email(email.lower()) not in (None, self.instance):
            raise serializers.ValidationError(str(DUPLICATE_EMAIL_MESSAGE))
        return email.lower()

    def validate_role(self, role: str) -> str:
        if role != Role.ADMIN and self.instance and _is_last_admin(self.instance):
            raise serializers.ValidationError(_get_last_admin_message())
        return role

    def validate_is_active(self, is_active: bool) -> bool:
        if not is_active and self.instance and _is_last_admin(self.instance):
            raise serializers.ValidationError(_get_last_admin_message())
        return is_active

    def create(self, validated_data: Json) -> User:
        user = User()
        user.set_unusable_password()
        return self._save_user(user, validated_data)

    def update(self, user: User, validated_data: Json) -> User:
        was_active, previous_role = user.is_active, get_role(user)
        self._save_user(user, validated_data)
        # Also on reactivation, as a user who was deactivated by an earlier version still has credentials.
        if user.is_active != was_active:
            revocation.revoke_credentials(user)
        elif get_role(user) != previous_role:
            revocation.revoke_issued_links(user)
        return user

    def _save_user(self, user: User, changes: Json) -> User:
        previous_values = {field: getattr(user, field).lower() for field in identity.VERIFIABLE_FIELDS}
        for name in changes.keys() & set(FIELDS) - {"role", "groups"}:
            setattr(user, name, changes[name])
        user.save()
        for flag, field in VERIFIED_FLAGS.items():
            # An unchanged value may be one that the user typed, so saving does not verify it.
            if getattr(user, field).lower() != previous_values[field]:
                identity.set_verified(user, [field])
            elif flag in changes and getattr(user, field):
                identity.set_verified(user, [field], changes[flag])
        if "role" in changes:
            set_role(user, changes["role"])
        if "groups" in changes:
            user.groups.set(changes["groups"])
        return user

    def get_audit_events(self, before: Json, after: Json) -> Iterator[AuditEvent]:
        for flag, field in VERIFIED_FLAGS.items():
            if before.get(field) == after[field] and before[flag] != after[flag]:
                yield "verified" if after[flag] else "unverified", {"fields": [field]}
        # The audit log outlives the user, so it names personal fields without their values.
        if changed_fields := [name for name in FIELDS if before.get(name) != after[name]]:
            group_names = sorted(Group.objects.filter(pk__in=after["groups"]).values_list("name", flat=True))
            access = {"role": str(after["role"]), "groups": group_names, "is_active": after["is_active"]}
            detail = {name: value for name, value in access.items() if name in changed_fields}
            yield "changed" if before else "created", {"fields": changed_fields, **detail}


@transaction.atomic
def delete_user(actor: User, user: User) -> None:
    if _is_last_admin(user):
        raise Conflict(_get_last_admin_message())
    revocation.revoke_issued_links(user)
    erase_user_content(user)
    persistence.delete_instance(user, actor)


@transaction.atomic
def issue_password_link(request: SignedInRequest, user: User) -> str:
    """Reset the password of `user`, locking out whoever knew it. Admins do not lock themselves out."""
    if user != request.user:
        if user.has_usable_password():
            user.set_password(secrets.token_urlsafe())  # an unusable password would disable reset by mail
            user.save(update_fields=["password"])
        revocation.revoke_credentials(user)
    AuditEntry.record(request.user, "user.password_link_issued", user)
    return public_urls.create_password_link(request, user, issuer=request.user)


def _is_last_admin(user: User) -> bool:
    # The lock prevents two admins from removing each other concurrently.
    admins = User.objects.select_for_update().filter(is_superuser=True, is_active=True).order_by("pk")
    return list(admins) == [user]


def _get_last_admin_message() -> str:
    return _("This is the only active admin. Make someone else an admin first.")
