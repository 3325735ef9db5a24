import hashlib
import secrets
from datetime import date, datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from chat.accounts.roles import Role
from chat.models.compiled_queries import compile_query

INVITATION_LIFETIME = timedelta(days=7)
SSO_TOKEN_LIFETIME = timedelta(days=30)  # from the owner's last sign-in


def hash_token(token: str) -> str:
    # Tokens are long and random, so a fast unsalted hash suffices.
    return hashlib.sha256(token.encode()).hexdigest()


def today() -> date:
    return timezone.now().date()


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.CharField(_("Name"), max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    # A date instead of a timestamp, so that a token causes at most one write a day.
    last_active_on = models.DateField(default=today)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def issue_token(cls, user: User, name: str) -> str:
        """Create a token and return its plaintext. Only its hash is stored."""
        token = "tc_" + secrets.token_urlsafe(32)
        cls.objects.create(user=user, name=name, digest=hash_token(token))
        return token

    @classmethod
    def find_owner(cls, token: str) -> User | None:
        api_token = next(iter(_select_token(hash_token(token))), None)
        if not api_token or _is_sso_sign_in_stale(api_token.user):
            return None
        if api_token.last_active_on < today():
            cls.objects.filter(pk=api_token.pk).update(last_active_on=today())
        return api_token.user


def _is_sso_sign_in_stale(user: User) -> bool:
    """A provider does not report that it removed a user, so only a recent sign-in shows that it has not."""
    if user.has_usable_password() or not user.last_login:
        return False
    return user.last_login < timezone.now() - SSO_TOKEN_LIFETIME


@compile_query
def _select_token(digest: str) -> models.QuerySet[ApiToken]:
    return ApiToken.objects.select_related("user").filter(digest=digest, user__is_active=True)


class Profile(models.Model):
    class Theme(models.TextChoices):
        LIGHT = "light", _("Light")
        DARK = "dark", _("Dark")

    user = models.OneToOneField(User, models.CASCADE, primary_key=True)
    # Blank selects the browser's preference.
    language = models.CharField(_("Language"), max_length=10, blank=True, choices=settings.LANGUAGES)
    theme = models.CharField(_("Theme"), max_length=10, blank=True, choices=Theme)

    def __str__(self) -> str:
        return str(self.user)


class AccountState(models.Model):
    """Security state that Django's `User` has no columns for."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="state")
    # Copies instead of flags, so that a value that changes by any path is unverified.
    verified_username = models.CharField(max_length=150, blank=True)
    verified_email = models.EmailField(blank=True)
    # Part of the signature of password links: incrementing it revokes them.
    password_link_version = models.PositiveIntegerField(default=0)
    password_link_issuer = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return str(self.user)


def invitation_expiry() -> datetime:
    return timezone.now() + INVITATION_LIFETIME


class Invitation(models.Model):
    """A single-use sign-up link. Accepting it deletes the row."""

    email = models.EmailField(_("Email"), blank=True)
    role = models.CharField(_("Role"), max_length=10, choices=Role, default=Role.MEMBER)
    groups = models.ManyToManyField(Group, blank=True, related_name="+", verbose_name=_("Groups"))
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField(default=invitation_expiry)

    def __str__(self) -> str:
        return self.email or f"#{self.pk}"

    @classmethod
    def filter_pending(cls) -> models.QuerySet[Invitation]:
        """Return the unexpired invitations whose author is still an active admin."""
        author_is_admin = models.Q(invited_by__is_active=True, invited_by__is_superuser=True)
        return cls.objects.filter(author_is_admin, expires_at__gt=timezone.now()).order_by("-pk")
