from collections import defaultdict
from typing import Any

from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from chat.models import Assistant, Tool, ToolVersion
from chat.tools.kinds import KINDS
from tooladmin.common import persistence, versions
from tooladmin.common.bulk_actions import BulkAction, Target
from tooladmin.common.lists import ID_PATTERN, Column, Filter, ListPage
from tooladmin.tools import assignments
from tooladmin.tools.mcp_reviews import find_changed_version_ids

NEWEST_VERSION = ToolVersion.objects.filter(tool=OuterRef("pk")).order_by("-number")[:1]
HAS_DRAFT = Q(published=None) | Q(published__number__lt=F("newest_number"))
ASSISTANT = Target(_("Assistant"), Assistant.objects.filter(retired_at=None).order_by("name"))


class ToolList(ListPage):
    template_name = "dashboard/tools/list.html"
    columns = (
        Column(_("Tool"), "name", Lower("name")),
        Column(_("Kind"), "kind", F("newest_kind"), "desktop-only"),
        Column(_("Assistants"), css_class="desktop-only"),
        Column(_("State")),
        Column(_("Changed"), "changed", F("newest_created_at"), "desktop-only"),
    )
    search_fields = ("name", "newest_name", "newest_description")
    search_label = _("Search names and descriptions")
    filters = (
        Filter("kind", _("All kinds"), {name: (kind.label, Q(newest_kind=name)) for name, kind in KINDS.items()}),
        Filter("state", _("Any state"), {"draft": (_("With a draft"), HAS_DRAFT)}),
    )
    actions = (
        BulkAction("assign", _("Add to an assistant"), "plus", apply_to_all=assignments.assign_tools, target=ASSISTANT),
        BulkAction(
            "retire",
            _("Retire"),
            "archive",
            lambda actor, tool: persistence.retire_instance(tool, actor),
            warning=_("Nobody can use them afterwards. Conversations stay whole."),
            is_destructive=True,
        ),
    )

    def get_queryset(self) -> QuerySet[Tool]:
        field_names = ("name", "description", "kind", "number", "created_at")
        aliases = {f"newest_{name}": Subquery(NEWEST_VERSION.values(name)) for name in field_names}
        return versions.get_active_objects(Tool).alias(**aliases)

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        assistants, assistant_names = list(versions.get_active_objects(Assistant)), defaultdict(list)
        for assistant in assistants:
            for tool_id in versions.get_latest_version(assistant).tools:
                assistant_names[tool_id].append(assistant.name)
        changed_version_ids = find_changed_version_ids(rows)
        for tool in rows:
            tool.newest_version = versions.get_latest_version(tool)
            tool.kind_label = KINDS[tool.newest_version.kind].label
            tool.assistant_names = assistant_names[tool.pk]
            tool.needs_review = tool.published_id in changed_version_ids
        return {"additions": self._get_additions(assistants)}

    def _get_additions(self, assistants: list[Assistant]) -> dict[str, Any]:
        """Return what the page that redirected here has just added."""
        counts, tool_ids, assistant_ids = (
            [int(text) for text in self.request.GET.getlist(name) if ID_PATTERN.fullmatch(text)]
            for name in ("count", "added", "to")
        )
        target_assistants = [assistant for assistant in assistants if assistant.pk in assistant_ids]
        return {"count": sum(counts), "tools": tool_ids, "assistants": target_assistants}
