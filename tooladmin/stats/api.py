"""The statistics API."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from chat.web.api.base import IsReviewer, Pagination
from tooladmin.stats import model_rankings, serializers
from tooladmin.stats.forms import PRESETS, PeriodForm, UsageForm, build_id_field
from tooladmin.stats.reports import Report, run_report

PERIOD_PARAMETERS = [
    OpenApiParameter("period", enum=list(PRESETS), default="all"),
    OpenApiParameter("since", OpenApiTypes.DATE, description="The first day, in UTC or a browser's time zone."),
    OpenApiParameter("until", OpenApiTypes.DATE, description="The last day, in UTC or a browser's time zone."),
]
PROVIDER_PARAMETER = OpenApiParameter("provider", int)


class ModelsForm(PeriodForm):
    provider = build_id_field()


class ModelsPagination(Pagination):
    page_size = Pagination.max_page_size


class StatsView(GenericAPIView):
    permission_classes = [IsReviewer]

    def validate_filters[F: PeriodForm](self, form_class: type[F]) -> F:
        form = form_class(self.request.query_params)
        form.default_preset = "all"
        if not form.is_valid():
            raise ValidationError({name: list(map(str, errors)) for name, errors in form.errors.items()})
        return form

    def get_page(self, items: Any) -> list[Any]:
        return list(self.paginate_queryset(items) or [])

    def build_response(self, rows: list[Any]) -> Response:
        return self.get_paginated_response(self.get_serializer(rows, many=True).data)


class ModelsView(StatsView):
    serializer_class = serializers.ModelFiguresSerializer
    pagination_class = ModelsPagination

    @extend_schema(parameters=[*PERIOD_PARAMETERS, PROVIDER_PARAMETER], responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """Tool Call Error Rate and usage, per provider and model, busiest first."""
        form = self.validate_filters(ModelsForm)
        rows = run_report(form.selected_period, Report.build_model_rows)
        if provider := form.cleaned_data["provider"]:
            rows = [row for row in rows if row.entity.filters["provider"] == provider]
        return self.build_response(self.get_page(rows))


class ToolsView(StatsView):
    serializer_class = serializers.ToolFiguresSerializer

    @extend_schema(parameters=PERIOD_PARAMETERS, responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """Calls, mistakes, failures and times, per tool and version, most called first."""
        period = self.validate_filters(PeriodForm).selected_period
        return self.build_response(
            run_report(period, lambda report: report.build_tool_rows(self.get_page(report.rank_tools())))
        )


class UsersView(StatsView):
    serializer_class = serializers.UserFiguresSerializer

    @extend_schema(parameters=PERIOD_PARAMETERS, responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """Usage per user, most tokens first."""
        period = self.validate_filters(PeriodForm).selected_period
        return self.build_response(
            run_report(period, lambda report: report.build_user_rows(self.get_page(report.rank_users())))
        )


class UsageView(StatsView):
    serializer_class = serializers.UsageSerializer

    @extend_schema(
        parameters=[*PERIOD_PARAMETERS, PROVIDER_PARAMETER, OpenApiParameter("model"), OpenApiParameter("user")]
    )
    def get(self, request: Request) -> Response:
        """Usage in total and over time: everyone's, one user's or one model's."""
        form = self.validate_filters(UsageForm)
        usage = run_report(form.selected_period, lambda report: report.build_usage_row(*form.get_topic_and_key()))
        return Response(self.get_serializer(usage).data)


class RoutingView(StatsView):
    serializer_class = serializers.LineupSerializer

    @extend_schema(responses=serializer_class(many=True))
    def get(self, request: Request) -> Response:
        """The order in which a new conversation would ask the models of each assistant that routes by reliability."""
        return self.build_response(self.get_page(model_rankings.build_rankings()))
