"""The default assistant that setup creates, with offline tools and prompts that call them."""

import re
from itertools import count
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from chat.models import Assistant, Provider
from chat.models.configuration import Retirable
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common import persistence
from tooladmin.providers import profiles
from tooladmin.tools.catalog import add_example

SYSTEM_PROMPT = (
    "You are a helpful assistant. Use your tools for the time, for arithmetic and for anything about the shop, "
    "and never make up what a tool could tell you. Answer in the user's language."
)
# For each example key, a prompt that needs exactly one tool call.
PROMPTS_BY_EXAMPLE = {
    "time": gettext_noop("What time is it in Tokyo?"),
    "calculator": gettext_noop("What is 1234 * 5678?"),
    "shop": gettext_noop("Search the shop for headphones."),
}
CHAINED_PROMPT = gettext_noop("Which laptops are in stock, and in which warehouse?")

SMALL_PARAMETER_BILLIONS = 3
SMALL_CONTEXT_TOKENS = 4096
SMALL_OUTPUT_TOKENS = 1024
MODEL_SIZE_PATTERN = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])")


def is_small_model(model: str, context_tokens: int | None) -> bool:
    """Providers do not list parameter counts, so read it from the name, as in qwen3:1.7b or SmolLM2-135M."""
    sizes = [float(number) / (1000 if unit == "m" else 1) for number, unit in MODEL_SIZE_PATTERN.findall(model.lower())]
    # Ignore sizes up to 50M: "1m" in a name is a context length, not a parameter count.
    billions = max((size for size in sizes if size > 0.05), default=SMALL_PARAMETER_BILLIONS)
    return billions < SMALL_PARAMETER_BILLIONS or 0 < (context_tokens or 0) <= SMALL_CONTEXT_TOKENS


def get_provider_assistants(provider: Provider) -> QuerySet[Assistant]:
    return Assistant.objects.filter(retired_at=None, published__provider=provider).order_by("pk")


@transaction.atomic
def create_assistant(author: User | None, provider: Provider, model: str, metadata: dict[str, Any]) -> Assistant:
    """Create the default assistant for `model`, and store `metadata` in the model's profile."""
    profiles.fill_empty_fields(provider, model, metadata, author)
    data = {
        "name": get_free_name(Assistant, _("Starter: %s") % model),
        "description": _("Tells the time, calculates, and looks things up in a sample shop."),
        "provider": provider.pk,
        "model": model,
    }
    build_config = (
        _build_small_model_config if is_small_model(model, metadata.get("context_tokens")) else _build_full_config
    )
    return persistence.save_instance(AssistantSerializer, author, data | build_config(author))


def get_free_name(model: type[Retirable], base_name: str) -> str:
    base_name = base_name[:90]
    used_names = set(
        model._default_manager.filter(retired_at=None, name__startswith=base_name).values_list("name", flat=True)
    )
    names = (f"{base_name} ({number})" if number > 1 else base_name for number in count(1))
    return next(name for name in names if name not in used_names)


def _build_full_config(author: User | None) -> dict[str, Any]:
    return {
        "system_prompt": SYSTEM_PROMPT,
        "tools": [tool.pk for example in PROMPTS_BY_EXAMPLE for tool in add_example(author, example)],
        "starters": [_(prompt) for prompt in (*PROMPTS_BY_EXAMPLE.values(), CHAINED_PROMPT)],
    }


def _build_small_model_config(author: User | None) -> dict[str, Any]:
    """Small models confuse similar tools, cannot chain calls, may not stop, and work best in English."""
    return {
        "tools": [add_example(author, example)[0].pk for example in PROMPTS_BY_EXAMPLE],
        "starters": list(PROMPTS_BY_EXAMPLE.values()),
        "max_steps": 3,
        "max_output_tokens": SMALL_OUTPUT_TOKENS,
    }
