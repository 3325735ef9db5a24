"""Labels for audit entries. An action has the form `object_type.event`, such as `tool.published`."""

from typing import Any

from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from chat.core import strict_json
from chat.core.unicode import to_storable

OBJECT_LABELS = {
    "assistant": _("Assistant"),
    "check": pgettext_lazy("audit log", "Check"),
    "configuration": _("Configuration"),
    "conversation": _("Conversation"),
    "conversations": _("Conversations"),
    "evaluation": _("Evaluation"),
    "group": _("Group"),
    "invitation": _("Invitation"),
    "log": _("Conversation log"),
    "modelprofile": _("Model profile"),
    "provider": _("Provider"),
    "quota": _("Quota"),
    "secret": _("Secret"),
    "sitesettings": _("Settings"),
    "token": _("API token"),
    "tool": _("Tool"),
    "user": _("User"),
}
# Translators: each follows the name of an object type and a colon, so a noun may suit better.
EVENT_LABELS = {
    "changed": pgettext_lazy("audit log", "changed"),
    "created": pgettext_lazy("audit log", "created"),
    "deleted": pgettext_lazy("audit log", "deleted"),
    "email_confirmed": pgettext_lazy("audit log", "email confirmed"),
    "expired": pgettext_lazy("audit log", "erased by retention"),
    "exported": pgettext_lazy("audit log", "exported"),
    "flagged": pgettext_lazy("audit log", "flagged"),
    "joined": pgettext_lazy("audit log", "joined"),
    "password_changed": pgettext_lazy("audit log", "password changed"),
    "password_link_issued": pgettext_lazy("audit log", "password link made"),
    "published": pgettext_lazy("audit log", "published"),
    "read": pgettext_lazy("audit log", "read"),
    "retired": pgettext_lazy("audit log", "retired"),
    "revoked": pgettext_lazy("audit log", "revoked"),
    "rolled_back": pgettext_lazy("audit log", "rolled back"),
    "searched": pgettext_lazy("audit log", "searched"),
    "sso_connected": pgettext_lazy("audit log", "single sign-on connected"),
    "started": pgettext_lazy("audit log", "started"),
    "stopped": pgettext_lazy("audit log", "stopped"),
    "tested": pgettext_lazy("audit log", "tested"),
    "unflagged": pgettext_lazy("audit log", "flag removed"),
    "unverified": pgettext_lazy("audit log", "verification removed"),
    "verified": pgettext_lazy("audit log", "identity verified"),
    "withdrawn": pgettext_lazy("audit log", "withdrawn"),
}


def format_action(action: str) -> str:
    object_type, _dot, event = action.partition(".")
    return f"{OBJECT_LABELS.get(object_type, object_type)}: {EVENT_LABELS.get(event, event)}"


def format_detail(value: Any) -> str:
    if value in (None, "", []):
        return "—"
    if isinstance(value, list):
        return ", ".join(map(format_detail, value))
    return to_storable(value if isinstance(value, str) else strict_json.dumps(value))
