"""Finds the models in use whose spending a cost quota cannot count."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from django.utils.translation import gettext as _

from chat.models import Assistant, ModelProfile, Provider, Quota, SiteSettings
from chat.runs.usage import get_latest_successful_call


@dataclass(frozen=True, slots=True)
class ModelInUse:
    provider: Provider
    name: str
    has_cost: bool  # its profile has prices, or its provider reports costs


class QuotaCoverage:
    """Reads the models once, however many quotas are checked."""

    def get_warnings(self, *quotas: Quota) -> list[str]:
        currencies = {quota.currency for quota in quotas if (quota.cost_per_day, quota.cost_per_month) != (None, None)}
        return list(self._generate_warnings(currencies)) if currencies else []

    def _generate_warnings(self, currencies: set[str]) -> Iterator[str]:
        for model in self._models:
            if not model.has_cost:
                warning = _(
                    "Cost limits do not count %(model)s (%(provider)s): it has no prices. Add them to its profile."
                )
            elif model.provider.currency not in currencies:
                warning = _("Cost limits do not count %(model)s (%(provider)s): it is billed in another currency.")
            else:
                continue
            yield warning % {"model": model.name, "provider": model.provider.name}

    @cached_property
    def _models(self) -> list[ModelInUse]:
        assistants = Assistant.objects.filter(retired_at=None).select_related("published")
        model_keys = {key for assistant in assistants if assistant.published for key in assistant.published.model_keys}
        site_settings = SiteSettings.load()
        if site_settings.title_provider_id and site_settings.title_model:
            model_keys.add((site_settings.title_provider_id, site_settings.title_model))
        providers = Provider.objects.filter(retired_at=None).in_bulk()
        priced_profiles = ModelProfile.objects.filter(input_price__isnull=False, output_price__isnull=False)
        priced_keys = set(priced_profiles.values_list("provider", "name"))
        return [
            ModelInUse(
                providers[provider_id],
                name,
                (provider_id, name) in priced_keys or _has_reported_cost(provider_id, name),
            )
            for provider_id, name in sorted(model_keys)
            if provider_id in providers
        ]


def _has_reported_cost(provider_id: int, model_name: str) -> bool:
    call = get_latest_successful_call(provider_id, model_name)
    return call is not None and call.cost is not None
