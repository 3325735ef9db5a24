from typing import Any

from django.contrib.auth.models import User
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from chat.core.errors import Conflict
from tooladmin.checks import evaluations, execution, services
from tooladmin.checks.published_results import get_published_results
from tooladmin.common.bulk_actions import BulkAction
from tooladmin.common.lists import Column, ListPage
from tooladmin.models.checks import Check, Evaluation, Trial


def validate_runnable(actor: User, check: Check) -> None:
    if check.assistant.retired_at or not check.assistant.published:
        raise Conflict(str(_("Its assistant is retired or not published.")))


def run_checks(actor: User, checks: list[Check]) -> None:
    check_ids = [check.pk for check in checks]
    execution.schedule_evaluation(evaluations.create_evaluation(actor, evaluations.NO_CHANGE, check_ids=check_ids))


def stop_evaluation(actor: User, evaluation: Evaluation) -> None:
    if not evaluations.stop_evaluation(actor, evaluation):
        raise Conflict(str(_("It is not running.")))


class CheckList(ListPage):
    template_name = "dashboard/checks/list.html"
    is_admin_only = False
    columns = (
        Column(pgettext_lazy("noun", "Check"), "name", Lower("name")),
        Column(_("Assistant"), "assistant", Lower("assistant__name"), "desktop-only"),
        Column(_("Last result as published")),
        Column(_("Created"), "created_at", css_class="desktop-only"),
    )
    default_sort = "-created_at"
    search_fields = ("name", "assistant__name", "tool__name")
    actions = (
        BulkAction(
            "run",
            _("Run checks"),
            "play",
            validate_runnable,
            run_checks,
            warning=_("Each check sends requests to its assistant's model."),
            success_url_name="dashboard:evaluations",
        ),
        BulkAction(
            "delete",
            _("Delete"),
            "trash",
            services.delete_check,
            warning=_("This cannot be undone."),
            is_destructive=True,
            is_admin_only=False,
        ),
    )

    def get_queryset(self) -> QuerySet[Check]:
        return Check.objects.select_related("assistant__published", "tool")

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        results = get_published_results(rows)
        for check in rows:
            check.result = results.get(check.pk)
        return {}


class EvaluationList(ListPage):
    template_name = "dashboard/checks/evaluation_list.html"
    is_admin_only = False
    columns = (
        Column(_("Tried")),
        Column(_("Passed"), css_class="number"),
        Column(_("Who"), "author", Lower("author__username"), "desktop-only"),
        Column(_("Started"), "created_at", css_class="desktop-only"),
    )
    default_sort = "-created_at"
    search_fields = ("tool_version__name", "assistant_version__name", "model", "provider__name", "author__username")
    actions = (BulkAction("stop", _("Stop"), "stop", stop_evaluation),)

    def get_queryset(self) -> QuerySet[Evaluation]:
        return Evaluation.objects.select_related("author", "tool_version", "assistant_version", "provider")

    def get_row_name(self, row: Evaluation) -> str:
        return f"{row} {', '.join(row.changes) or _('What is published')}"

    def get_context(self, rows: list[Any]) -> dict[str, Any]:
        is_passed, is_before = Q(verdict=Trial.Verdict.PASSED), Q(changed=False)
        counts = {
            "checks": Count("pk", filter=is_before),
            "before": Count("pk", filter=is_passed & is_before),
            "after": Count("pk", filter=is_passed & ~is_before),
        }
        scores = Trial.objects.filter(evaluation__in=rows).values("evaluation").annotate(**counts)
        scores_by_id = {score["evaluation"]: score for score in scores}
        for evaluation in rows:
            evaluation.score = scores_by_id.get(evaluation.pk)
        return {}
