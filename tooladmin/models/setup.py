from django.db import models

from chat.models import Assistant, Provider


class SetupLink(models.Model):
    """A one-time link that creates the first admin. Each node start adds one, and using any deletes all."""

    digest = models.CharField(max_length=64, unique=True)

    def __str__(self) -> str:
        return self.digest[:8]


class EmbeddedModel(models.Model):
    """The model that starts with the server. There is at most one."""

    offer = models.CharField(max_length=20)
    path = models.TextField()
    port = models.PositiveIntegerField()
    sealed_key = models.TextField()
    provider = models.OneToOneField(Provider, models.CASCADE, related_name="+")
    starter = models.ForeignKey(Assistant, models.PROTECT, related_name="+")

    def __str__(self) -> str:
        return self.path
