"""Reviewers edit checks and read results. Only admins start evaluations, which incur provider costs."""

from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from chat.web.api.base import IsAdmin, IsReviewer, Pagination, validate_data
from tooladmin.checks import evaluations, execution, serializers, services
from tooladmin.checks.results import EvaluationResults
from tooladmin.checks.services import CheckSerializer
from tooladmin.common import persistence
from tooladmin.common.api import ID_REGEX
from tooladmin.common.pagination import CursorSerializer, KeysetPagination
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check, Evaluation


@extend_schema_view(list=extend_schema(parameters=[CursorSerializer]))
class CheckViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    """What logged turns should lead to."""

    permission_classes = [IsReviewer]
    pagination_class = KeysetPagination
    lookup_value_regex = ID_REGEX
    queryset = Check.objects.all()
    serializer_class = CheckSerializer
    request: Any

    @extend_schema(request=serializers.TurnSerializer, responses={201: CheckSerializer})
    @transaction.atomic
    def create(self, request: Any) -> Response:
        """Expects what the model did in that run. The fields of a PATCH may be given too."""
        check = services.create_check(request.user, validate_data(serializers.TurnSerializer, request.data)["run"])
        if len(request.data) > 1:
            check = persistence.save_instance(CheckSerializer, request.user, request.data, check)
        return Response(CheckSerializer(check).data, status.HTTP_201_CREATED)

    def partial_update(self, request: Any, pk: str) -> Response:
        check = persistence.save_instance(CheckSerializer, request.user, request.data, self.get_object())
        return Response(CheckSerializer(check).data)

    def perform_destroy(self, instance: Check) -> None:
        services.delete_check(self.request.user, instance)


@extend_schema_view(list=extend_schema(parameters=[CursorSerializer]))
class EvaluationViewSet(viewsets.ReadOnlyModelViewSet):
    """Runs of checks, before and after a change."""

    pagination_class = KeysetPagination
    lookup_value_regex = ID_REGEX
    queryset = Evaluation.objects.select_related("tool_version", "assistant_version", "provider")

    def get_permissions(self) -> list[Any]:
        return [IsAdmin() if self.request.method == "POST" else IsReviewer()]

    def get_serializer_class(self) -> Any:
        return serializers.EvaluationSerializer if self.action == "list" else serializers.EvaluationDetailSerializer

    @extend_schema(request=serializers.StartSerializer, responses={202: serializers.EvaluationDetailSerializer})
    def create(self, request: Any) -> Response:
        return self._start_in_background(serializers.validate_and_create_evaluation(request.user, request.data))

    @extend_schema(request=None, responses={202: serializers.EvaluationDetailSerializer})
    @action(methods=["post"], detail=True)
    def resume(self, request: Any, pk: str) -> Response:
        """Runs the trials that have no verdict."""
        return self._start_in_background(evaluations.reopen_evaluation(self.get_object()))

    @extend_schema(request=None)
    @action(methods=["post"], detail=True)
    def cancel(self, request: Any, pk: str) -> Response:
        evaluations.stop_evaluation(request.user, self.get_object())
        return self.retrieve(request, pk)

    @extend_schema(responses=serializers.ComparisonSerializer(many=True))
    @action(detail=True, pagination_class=Pagination)
    def results(self, request: Any, pk: str) -> Response:
        """One entry for each check, those that broke first."""
        results = EvaluationResults(self.get_object())
        AuditEntry.record_read(request.user, "evaluation.read", results.evaluation)
        check_ids: Any = self.paginate_queryset(results.check_ids)
        return self.get_paginated_response(
            serializers.ComparisonSerializer(results.load_comparisons(check_ids), many=True).data
        )

    def _start_in_background(self, evaluation: Evaluation) -> Response:
        execution.schedule_evaluation(evaluation)
        return Response(self.get_serializer(evaluation).data, status.HTTP_202_ACCEPTED)
