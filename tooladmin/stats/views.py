"""The statistics pages."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from chat.accounts.access import reviewer_required
from chat.models import Run
from chat.web.query_parameters import get_requested_page
from tooladmin.stats import chart_data, model_rankings
from tooladmin.stats.forms import PRESETS, PeriodForm, UsageForm
from tooladmin.stats.metrics import METRICS, StatsRow
from tooladmin.stats.reports import Report, Topic, run_report
from tooladmin.stats.setup_checklist import CHECKLIST_STEPS

USERS_PER_PAGE = 10
TOOLS_PER_PAGE = 20
PERIOD_DEPENDENT_PARAMETERS = {*PeriodForm.base_fields, "page", "before"}
METRIC_LABELS = {name: metric.label for name, metric in METRICS.items()}


def render_stats_page(
    request: HttpRequest, template_name: str, form: PeriodForm, build_context: Callable[[], dict[str, Any]]
) -> HttpResponse:
    """Render a page with a period picker. If `form` is invalid, render only the picker and the errors."""
    context = build_context() | {"period": form.selected_period} if form.is_valid() else {}
    other_filters = {name: value for name, value in request.GET.items() if name not in PERIOD_DEPENDENT_PARAMETERS}
    context |= {"form": form, "presets": PRESETS, "other_filters": other_filters, "labels": METRIC_LABELS}
    return render(request, f"dashboard/stats/{template_name}.html", context, status=400 if form.errors else 200)


@reviewer_required
def show_overview(request: HttpRequest) -> HttpResponse:
    if not Run.objects.exists():
        return render(request, "dashboard/stats/setup_checklist.html", {"steps": CHECKLIST_STEPS})
    form = UsageForm(request.GET)

    def build_context(report: Report) -> dict[str, Any]:
        topic, key = form.get_topic_and_key()
        usage = report.build_usage_row(topic, key)
        models = report.build_model_series() if topic == Topic.SITE else []
        # One run can use several models, so a model has only requests.
        activity_metrics = ("requests", "failed_requests") if topic == Topic.MODEL else ("runs", "failed_runs")
        context = {"usage": usage, "models": _label_rows(models), "has_runs": topic != Topic.MODEL}
        if topic == Topic.SITE:
            page = get_requested_page(request, report.rank_users(), USERS_PER_PAGE)
            context |= {"page_obj": page, "users": _label_rows(report.build_user_rows(list(page)))}
        if request.GET.get("view") == "table":
            return context | {"columns": zip(chart_data.format_column_labels(usage.period), usage.parts, strict=True)}
        return context | {"charts": chart_data.build_usage_charts(usage, models, activity_metrics)}

    return render_stats_page(request, "overview", form, lambda: run_report(form.selected_period, build_context))


@reviewer_required
def show_reliability(request: HttpRequest) -> HttpResponse:
    form = PeriodForm(request.GET)

    def build_context(report: Report) -> dict[str, Any]:
        models = report.build_model_series()
        page = get_requested_page(request, report.rank_tools(), TOOLS_PER_PAGE)
        tools = report.build_tool_rows(list(page))
        return {"models": models, "chart": chart_data.build_error_rate_chart(models), "page_obj": page, "tools": tools}

    return render_stats_page(request, "reliability", form, lambda: run_report(form.selected_period, build_context))


@reviewer_required
def show_routing(request: HttpRequest) -> HttpResponse:
    context = {"rankings": model_rankings.build_rankings(), "rules": model_rankings.ROUTING_PARAMETERS}
    return render(request, "dashboard/stats/routing.html", context)


def _label_rows(rows: list[StatsRow]) -> list[tuple[str, StatsRow]]:
    return [(row.entity.name, row) for row in rows]
