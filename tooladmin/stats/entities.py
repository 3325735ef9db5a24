"""The entity that a statistics row describes: a user, a model, a tool or a cost unit."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import User
from django.utils.translation import gettext as _

from chat.models import Provider
from tooladmin.stats.aggregation import PROVIDER_UNIT_PREFIX

DELETED_USER = "deleted"  # replaces a user's id in a URL


@dataclass(frozen=True, slots=True)
class StatsEntity:
    name: str = ""
    detail: str = ""
    filters: dict[str, Any] = field(default_factory=dict)  # the call list's filters for this entity


def load_user_entities(keys: Collection[str]) -> dict[str, StatsEntity]:
    users = User.objects.in_bulk([int(key) for key in keys if key] or [0])
    entities = {str(pk): StatsEntity(user.username, user.get_full_name(), {"user": pk}) for pk, user in users.items()}
    return {key: entities.get(key) or StatsEntity(_("Deleted users"), filters={"user": DELETED_USER}) for key in keys}


class ProviderNames:
    """Resolves model keys and cost units to entities, including those of retired providers."""

    def __init__(self) -> None:
        self.names = dict(Provider.objects.values_list("pk", "name"))

    def get_model_entity(self, key: str) -> StatsEntity:
        provider_id, model = key.split(":", 1)
        return StatsEntity(model, self.names.get(int(provider_id), ""), {"provider": int(provider_id), "model": model})

    def get_unit_entity(self, unit: str) -> StatsEntity:
        if not unit.startswith(PROVIDER_UNIT_PREFIX):
            return StatsEntity(unit, filters={"currency": unit})
        provider_id = int(unit.removeprefix(PROVIDER_UNIT_PREFIX))
        name = _("units of %(provider)s") % {"provider": self.names[provider_id]}
        return StatsEntity(name, filters={"provider": provider_id, "status": "no_currency"})
