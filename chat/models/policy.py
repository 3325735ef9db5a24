"""Quotas and site-wide settings."""

from django.contrib.auth.models import Group, User
from django.db import models

from chat.models.compiled_queries import compile_query
from chat.models.configuration import Provider


class Quota(models.Model):
    """Limits for a user, for a group or, with neither, for everyone. Every applicable quota is enforced."""

    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="quotas")
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True, related_name="quotas")
    pooled = models.BooleanField(default=False)  # members share one allowance instead of each having their own
    messages_per_minute = models.PositiveIntegerField(null=True, blank=True)
    tokens_per_day = models.PositiveBigIntegerField(null=True, blank=True)
    tokens_per_month = models.PositiveBigIntegerField(null=True, blank=True)
    cost_per_day = models.DecimalField(max_digits=14, decimal_places=4, null=True, blank=True)
    cost_per_month = models.DecimalField(max_digits=14, decimal_places=4, null=True, blank=True)
    currency = models.CharField(max_length=20, blank=True)  # only costs in this unit count

    def __str__(self) -> str:
        return str(self.user or self.group or "*")


class SiteSettings(models.Model):
    keep_deleted_conversations = models.BooleanField(default=False)
    retention_days = models.PositiveIntegerField(null=True, blank=True)
    title_provider = models.ForeignKey(Provider, models.SET_NULL, null=True, blank=True, related_name="+")
    title_model = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return "Site settings"

    @classmethod
    def load(cls) -> SiteSettings:
        return next(iter(_select_settings()), None) or cls(pk=1)


@compile_query
def _select_settings() -> models.QuerySet[SiteSettings]:
    return SiteSettings.objects.filter(pk=1)
