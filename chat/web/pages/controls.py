"""The template context of the assistant picker and the options beside the composer."""

from typing import Any
from zlib import crc32

from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from chat.accounts import access
from chat.models import Assistant, Conversation
from chat.models.candidates import get_supported_efforts

EFFORT_LABELS = {
    "": _("As the assistant is set"),
    "none": pgettext_lazy("reasoning effort", "None"),
    "minimal": pgettext_lazy("reasoning effort", "Minimal"),
    "low": pgettext_lazy("reasoning effort", "Low"),
    "medium": pgettext_lazy("reasoning effort", "Medium"),
    "high": pgettext_lazy("reasoning effort", "High"),
    "xhigh": pgettext_lazy("reasoning effort", "Very high"),
    "max": pgettext_lazy("reasoning effort", "Maximum"),
}


def build_context(user: User, conversation: Conversation | None, requested_assistant_id: int = 0) -> dict[str, Any]:
    assistants = {assistant.pk: assistant for assistant in access.get_available_assistants(user).order_by("name")}
    if conversation:
        assistant = assistants.get(conversation.assistant_id)
    else:
        assistant = assistants.get(requested_assistant_id) or _get_default_assistant(user, assistants)
    return {
        "conversation": conversation,
        "fingerprint": compute_fingerprint(conversation) if conversation else "",
        "assistants": list(assistants.values()),
        "assistant": assistant,
        "tools": access.filter_available_tools(user, assistant.published.tools)
        if assistant and assistant.published
        else [],
        "tools_off": conversation.tools_off if conversation else [],
        "efforts": _get_effort_choices(assistant, conversation),
    }


def compute_fingerprint(conversation: Conversation) -> int:
    """Return a checksum of the fields that the controls display. The page refetches them when it changes."""
    field_names = ("title", "assistant_id", "effort", "tools_off", "pinned", "archived")
    return crc32(ascii([getattr(conversation, name) for name in field_names]).encode())


def _get_effort_choices(assistant: Assistant | None, conversation: Conversation | None) -> dict[str, Any]:
    """The current choice stays in the list even if the model rejects it, so that the user can change it."""
    supported_efforts = get_supported_efforts(assistant.published) if assistant and assistant.published else ()
    offered_efforts = {"", conversation.effort if conversation else "", *supported_efforts}
    return {effort: label for effort, label in EFFORT_LABELS.items() if effort in offered_efforts}


def _get_default_assistant(user: User, assistants: dict[int, Assistant]) -> Assistant | None:
    """Return the assistant of the user's latest conversation, or else the first of `assistants`."""
    last_assistant_id = (
        access.get_user_conversations(user).order_by("-updated_at").values_list("assistant_id", flat=True).first()
    )
    return assistants.get(last_assistant_id or 0) or next(iter(assistants.values()), None)
