from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest, admin_required
from chat.models import AssistantVersion, Run, ToolVersion
from chat.web.query_parameters import get_post_data, get_requested_page
from tooladmin.checks import evaluations, execution, services
from tooladmin.checks.forms import CheckForm, StartForm
from tooladmin.checks.results import EvaluationResults
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import get_edited_instance
from tooladmin.logs import transcript
from tooladmin.logs.filter_fields import get_model_names
from tooladmin.logs.pages import review_page
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check, Evaluation

VERSION_MODELS = {"tool": ToolVersion, "assistant": AssistantVersion}
RESULTS_PER_PAGE = 20
RESULTS_BEFORE_PUBLISHING = 5


@review_page
@require_POST
@accept_once
def create_check(request: SignedInRequest, pk: int) -> HttpResponse:
    check = services.create_check(request.user, get_object_or_404(Run, pk=pk))
    messages.success(request, _("Saved as a check. If the model got it wrong, say what should have happened."))
    return redirect("dashboard:check", check.pk)


@review_page
@accept_once
def edit_check(request: SignedInRequest, pk: int) -> HttpResponse:
    check = get_edited_instance(request, Check.objects.select_related("run__question", "assistant__published"), pk)
    form = CheckForm(get_post_data(request), instance=check)
    if form.is_bound and form.save(request.user):
        messages.success(request, _("Saved the check."))
        return redirect("dashboard:checks")
    if not check:
        return _render_page(request, "check", form=form)
    transcript.open_conversation(request.user, check.conversation_id)
    return _render_page(request, "check", check=check, form=form, turn=transcript.render_turn(check.run))


@review_page
@require_POST
@accept_once
def delete_check(request: SignedInRequest, pk: int) -> HttpResponse:
    services.delete_check(request.user, get_object_or_404(Check, pk=pk))
    messages.success(request, _("Deleted the check."))
    return redirect("dashboard:checks")


@admin_required
@accept_once
def start_evaluation(request: SignedInRequest) -> HttpResponse:
    form = StartForm(get_post_data(request), initial=request.GET.dict())
    if evaluation := form.create_evaluation(request.user):
        execution.schedule_evaluation(evaluation)
        return redirect("dashboard:evaluation", evaluation.pk)
    return _render_page(request, "start", form=form, models=get_model_names())


@review_page
def show_evaluation(request: SignedInRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    return _render_page(request, "evaluation", **_build_results_context(request, evaluation, RESULTS_PER_PAGE))


@review_page
@admin_required
@require_POST
def control_evaluation(request: SignedInRequest, pk: int) -> HttpResponse:
    evaluation = get_object_or_404(Evaluation, pk=pk)
    if request.POST.get("action") == "resume":
        execution.schedule_evaluation(evaluations.reopen_evaluation(evaluation))
    else:
        evaluations.stop_evaluation(request.user, evaluation)
    return _build_changed_response()


@review_page
@admin_required
def show_draft_evaluation(request: SignedInRequest, kind: str, pk: int) -> HttpResponse:
    """Show the latest evaluation whose only change is this draft. A POST starts a new one."""
    draft: dict[str, Any] = {f"{kind}_version": get_object_or_404(VERSION_MODELS[kind], pk=pk)}
    change = evaluations.Change(**draft)
    if request.method == "POST":
        execution.schedule_evaluation(evaluations.create_evaluation(request.user, change))
        return _build_changed_response()
    lookups = {"tool_version": None, "assistant_version": None, "provider": None} | draft
    latest = Evaluation.objects.filter(**lookups).order_by("pk").last()
    context = _build_results_context(request, latest, RESULTS_BEFORE_PUBLISHING) if latest else {}
    return _render_page(request, "_draft", check_count=change.get_affected_checks().count(), **context)


def _build_results_context(request: SignedInRequest, evaluation: Evaluation, page_size: int) -> dict[str, Any]:
    AuditEntry.record_read(request.user, "evaluation.read", evaluation)
    results = EvaluationResults(evaluation)
    page = get_requested_page(request, results.check_ids, page_size)
    comparisons = results.load_comparisons(list(page))
    return {"evaluation": evaluation, "results": results, "page_obj": page, "comparisons": comparisons}


def _build_changed_response() -> HttpResponse:
    return HttpResponse(status=204, headers={"HX-Trigger": "evaluation-changed"})


def _render_page(request: SignedInRequest, template: str, **context: Any) -> HttpResponse:
    return render(request, f"dashboard/checks/{template}.html", context)
