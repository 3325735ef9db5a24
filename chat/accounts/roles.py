"""Each user has one role, stored as Django's `is_superuser` flag or as the review permission."""

from django.contrib.auth.models import Permission, User
from django.db import models
from django.utils.translation import gettext_lazy as _

REVIEW_CODENAME = "review_conversation"


class Role(models.TextChoices):
    MEMBER = "member", _("Member")
    REVIEWER = "reviewer", _("Reviewer")
    ADMIN = "admin", _("Admin")


def get_role(user: User) -> Role:
    """Unlike `has_perm`, this works for inactive users. Prefetch `user_permissions` for a list of users."""
    if user.is_superuser:
        return Role.ADMIN
    is_reviewer = any(permission.codename == REVIEW_CODENAME for permission in user.user_permissions.all())
    return Role.REVIEWER if is_reviewer else Role.MEMBER


def set_role(user: User, role: str) -> None:
    user.is_superuser = role == Role.ADMIN
    user.save(update_fields=["is_superuser"])
    user.user_permissions.set(Permission.objects.filter(codename=REVIEW_CODENAME) if role == Role.REVIEWER else [])
