"""Providers, secrets, tools and assistants. History references them, so they are retired instead of deleted."""

from decimal import Decimal
from typing import Any

from django.contrib.auth.models import Group, User
from django.db import models, transaction
from django.db.models import Q

from chat.llm.dialect import Dialect
from chat.llm.dialect_adapter import apply_settings
from chat.llm.parts import Json
from chat.llm.presets import GENERIC, PRESETS
from chat.llm.reply import Usage
from chat.llm.request import PROTOCOLS, Model
from chat.models.fields import JSONTextField, decrypt_secret
from chat.tools.definition import Credential, Definition

CACHE_WRITE_MULTIPLIER = Decimal("1.25")  # of the input price, for a profile without a price for cache writes


class Retirable(models.Model):
    name = models.CharField(max_length=100)
    created_at = models.DateTimeField(auto_now_add=True)
    retired_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=Q(retired_at=None), name="%(class)s_name_in_use")
        ]

    def __str__(self) -> str:
        return self.name


class Version(models.Model):
    """An immutable saved version. A version that is newer than the published one is a draft."""

    number = models.PositiveIntegerField()
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    group_names = JSONTextField(default=list)  # informational: access rules apply to all versions alike
    restored_from = models.PositiveIntegerField(null=True, blank=True)  # the number that a rollback copied
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"


class Provider(Retirable):
    protocol = models.CharField(max_length=20, choices=[(name, name) for name in PROTOCOLS])
    base_url = models.CharField(max_length=500)
    sealed_api_key = models.TextField(blank=True)
    preset = models.CharField(max_length=40, blank=True)
    currency = models.CharField(max_length=20, blank=True)  # the unit of its costs and prices
    dialect = JSONTextField(default=dict)  # fields of `Dialect` that override the preset's
    extra_body = JSONTextField(default=dict)
    learned_settings = JSONTextField(default=dict)  # by model name: what the provider's rejections asked for

    def get_dialect(self, model_name: str, profile: ModelProfile | None = None) -> Dialect:
        """Unlike `load_model`, this does not decrypt the API key."""
        return self._build_model(model_name, profile, api_key="").dialect

    def load_model(self, name: str, profile: ModelProfile | None = None) -> Model:
        return self._build_model(name, profile, decrypt_secret(self.sealed_api_key))

    def save_learned_settings(self, model_name: str, settings: Json) -> None:
        if not settings:
            return
        # If the address or the format changed meanwhile, `settings` describe another server.
        providers = Provider.objects.filter(pk=self.pk, base_url=self.base_url, protocol=self.protocol)
        with transaction.atomic():
            for stored_settings in providers.select_for_update(no_key=True).values_list("learned_settings", flat=True):
                providers.update(
                    learned_settings=stored_settings | {model_name: stored_settings.get(model_name, {}) | settings}
                )

    def _build_model(self, name: str, profile: ModelProfile | None, api_key: str) -> Model:
        profile = profile or ModelProfile()
        preset_dialect = PRESETS.get(self.preset, GENERIC).get_dialect_fields(name)
        model = Model(
            provider_id=self.pk,
            protocol=self.protocol,
            base_url=self.base_url,
            name=name,
            api_key=api_key,
            dialect=Dialect(**preset_dialect | self.dialect | profile.dialect),
            extra_body=self.extra_body,
            context_tokens=profile.context_tokens,
            max_output_tokens=profile.max_output_tokens,
        )
        return apply_settings(model, self.learned_settings.get(name, {}))


class ModelProfile(models.Model):
    """Optional limits, prices and dialect of one of a provider's models."""

    provider = models.ForeignKey(Provider, models.CASCADE, related_name="profiles")
    name = models.CharField(max_length=200)
    context_tokens = models.PositiveIntegerField(null=True, blank=True)
    max_output_tokens = models.PositiveIntegerField(null=True, blank=True)
    # Prices are for a million tokens, in the provider's currency.
    input_price = models.DecimalField(max_digits=14, decimal_places=6, null=True, blank=True)
    cached_input_price = models.DecimalField(max_digits=14, decimal_places=6, null=True, blank=True)
    cache_write_price = models.DecimalField(max_digits=14, decimal_places=6, null=True, blank=True)
    output_price = models.DecimalField(max_digits=14, decimal_places=6, null=True, blank=True)
    dialect = JSONTextField(default=dict)  # overrides the provider's

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "name"], name="one_profile_per_model")]

    def __str__(self) -> str:
        return self.name

    def calculate_cost(self, usage: Usage) -> Decimal | None:
        if self.input_price is None or self.output_price is None:
            return None
        cached_price = self.input_price if self.cached_input_price is None else self.cached_input_price
        write_price = self.cache_write_price
        if write_price is None:
            write_price = self.input_price * CACHE_WRITE_MULTIPLIER
        uncached_tokens = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        cache_cost = usage.cached_tokens * cached_price + usage.cache_write_tokens * write_price
        return (uncached_tokens * self.input_price + cache_cost + usage.output_tokens * self.output_price) / 1_000_000


class Secret(models.Model):
    name = models.CharField(max_length=100, unique=True)
    origin = models.CharField(max_length=600)
    sealed_value = models.TextField()
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def load_for_tool(cls, tool: Definition) -> dict[str, Credential]:
        secrets = cls.objects.filter(name=name).exclude(sealed_value="") if (name := tool.config.get("secret")) else []
        return {secret.name: Credential(secret.origin, decrypt_secret(secret.sealed_value)) for secret in secrets}


class Tool(Retirable):
    kind_name = "tool"  # used in URL names

    published = models.OneToOneField("ToolVersion", models.PROTECT, null=True, related_name="+")
    groups = models.ManyToManyField(Group, blank=True, related_name="tools")


class ToolVersion(Version):
    tool = models.ForeignKey(Tool, models.PROTECT, related_name="versions")
    parameters = JSONTextField()
    kind = models.CharField(max_length=20)
    config = JSONTextField()
    read_only = models.BooleanField()
    needs_approval = models.BooleanField()
    timeout_seconds = models.FloatField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tool", "number"], name="tool_version_number")]

    @property
    def definition(self) -> Definition:
        return Definition(
            self.name,
            self.description,
            self.parameters,
            self.kind,
            self.config,
            self.read_only,
            self.needs_approval,
            self.timeout_seconds,
            self.pk,
        )


class Assistant(Retirable):
    kind_name = "assistant"

    published = models.OneToOneField("AssistantVersion", models.PROTECT, null=True, related_name="+")
    groups = models.ManyToManyField(Group, blank=True, related_name="assistants")


class AssistantVersion(Version):
    assistant = models.ForeignKey(Assistant, models.PROTECT, related_name="versions")
    system_prompt = models.TextField(blank=True)
    provider = models.ForeignKey(Provider, models.PROTECT, related_name="+")
    model = models.CharField(max_length=200)
    fallbacks = JSONTextField(default=list)  # [{"provider": id, "model": name}]
    route_by_reliability = models.BooleanField(default=False)
    tools = JSONTextField(default=list)  # ids of tools, whose published versions are offered
    tool_choice = JSONTextField(default="auto")
    parallel_tool_calls = models.BooleanField(default=True)
    max_steps = models.PositiveSmallIntegerField(default=10)
    effort = models.CharField(max_length=10, blank=True)
    max_output_tokens = models.PositiveIntegerField(null=True, blank=True)
    web_search = models.BooleanField(default=False)
    extra_body = JSONTextField(default=dict)
    starters = JSONTextField(default=list)  # prompts that an empty chat suggests

    class Meta:
        constraints = [models.UniqueConstraint(fields=["assistant", "number"], name="assistant_version_number")]

    def get_tool_choice(self) -> Any:
        """Return `tool_choice` with the forced tool's current name. The stored name is the one at `created_at`."""
        if not isinstance(self.tool_choice, dict) or not self.created_at:
            return self.tool_choice
        name = self.tool_choice["name"]
        versions = ToolVersion.objects.filter(tool__in=self.tools, name=name, created_at__lte=self.created_at)
        return self.tool_choice | {"name": versions.values_list("tool__name", flat=True).order_by("pk").last() or name}

    @property
    def model_keys(self) -> list[tuple[int, str]]:
        """Pairs of provider id and model name: the primary model, then the fallbacks."""
        return [
            (self.provider_id, self.model),
            *((fallback["provider"], fallback["model"]) for fallback in self.fallbacks),
        ]
