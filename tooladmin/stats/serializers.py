"""Serializers of the statistics API. Their class names are OpenAPI component names."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tooladmin.stats.metrics import StatsRow


def _build_integer_field(name: str, help_text: str | None = None, **options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(source=f"stats.{name}", help_text=help_text, **options)


class CostSerializer(serializers.Serializer):
    currency = serializers.CharField(allow_blank=True)
    provider = serializers.IntegerField(allow_null=True, help_text="Whose own unit it is, if there is no currency.")
    amount = serializers.FloatField()


class SpendingSerializer(serializers.Serializer):
    requests = _build_integer_field("requests")
    failed_requests = _build_integer_field("failed_requests")
    unpriced_requests = _build_integer_field("unpriced_requests", "Answered, but with no known cost.")
    estimated_requests = _build_integer_field("estimated_requests", "Those whose tokens and cost are estimates.")
    input_tokens = _build_integer_field("input_tokens")
    output_tokens = _build_integer_field("output_tokens")
    cached_tokens = _build_integer_field("cached_tokens")
    first_text_p50_ms = _build_integer_field("p50_ms", allow_null=True)
    first_text_p95_ms = _build_integer_field("p95_ms", allow_null=True)
    costs = serializers.SerializerMethodField()

    @extend_schema_field(CostSerializer(many=True))
    def get_costs(self, row: StatsRow) -> list[dict[str, Any]]:
        units = [(row.providers.get_unit_entity(unit).filters, cost) for unit, cost in sorted(row.stats.costs.items())]
        return [
            {"currency": unit.get("currency", ""), "provider": unit.get("provider"), "amount": float(cost)}
            for unit, cost in units
        ]


class MistakesSerializer(serializers.Serializer):
    calls = _build_integer_field("calls")
    invalid_json = _build_integer_field("invalid_json")
    schema_mismatch = _build_integer_field("schema_mismatch")
    tool_failures = _build_integer_field("tool_failures")


class ModelFiguresSerializer(SpendingSerializer, MistakesSerializer):
    provider = serializers.IntegerField(source="entity.filters.provider")
    provider_name = serializers.CharField(source="entity.detail")
    model = serializers.CharField(source="entity.name")
    tool_call_error_rate = serializers.SerializerMethodField(help_text="From 0 to 1; 0 if no request called a tool.")
    tool_requests = _build_integer_field("tool_requests", "Requests whose reply called a tool.")
    bad_tool_requests = _build_integer_field("bad_tool_requests", "Of those, the ones with at least one bad call.")
    unknown_tool = _build_integer_field("unknown_tool")

    def get_tool_call_error_rate(self, row: StatsRow) -> float:
        return row.stats.tool_call_error_rate or 0.0


class RunFiguresSerializer(SpendingSerializer):
    runs = _build_integer_field("runs")
    failed_runs = _build_integer_field("failed_runs")


class UserFiguresSerializer(RunFiguresSerializer):
    user = serializers.SerializerMethodField(help_text="Null for all deleted users together.")
    username = serializers.CharField(source="entity.name")

    def get_user(self, row: StatsRow) -> int | None:
        user = row.entity.filters["user"]
        return user if isinstance(user, int) else None


class PeriodFiguresSerializer(RunFiguresSerializer):
    start = serializers.DateTimeField(source="period.start")
    end = serializers.DateTimeField(source="period.end")


class UsageSerializer(PeriodFiguresSerializer):
    step = serializers.CharField(source="period.step", help_text="hour, day, week or month")
    results = PeriodFiguresSerializer(source="parts", many=True)


class FailingArgumentSerializer(serializers.Serializer):
    name = serializers.CharField()
    calls = serializers.IntegerField()


class CallFiguresSerializer(MistakesSerializer):
    p50_ms = _build_integer_field("p50_ms", allow_null=True)
    p95_ms = _build_integer_field("p95_ms", allow_null=True)
    failing_arguments = FailingArgumentSerializer(many=True)


class VersionFiguresSerializer(CallFiguresSerializer):
    number = serializers.IntegerField(source="entity.name")


class ToolFiguresSerializer(CallFiguresSerializer):
    tool = serializers.IntegerField(source="entity.filters.tool")
    name = serializers.CharField(source="entity.name")
    versions = VersionFiguresSerializer(source="parts", many=True)


class SampleSerializer(serializers.Serializer):
    bad = serializers.IntegerField()
    total = serializers.IntegerField()


class StandingSerializer(serializers.Serializer):
    provider = serializers.IntegerField(source="candidate.provider.pk")
    model = serializers.CharField(source="candidate.model.name")
    place = serializers.IntegerField(source="configured_rank", help_text="In the assistant's own list, from 1.")
    failures = SampleSerializer()
    mistakes = SampleSerializer()
    risk = serializers.FloatField()
    demoted = serializers.BooleanField()
    paused = serializers.BooleanField(help_text="It has just failed, so it is tried last for now.")


class LineupSerializer(serializers.Serializer):
    assistant = serializers.IntegerField(source="assistant.pk")
    order = StandingSerializer(source="scores", many=True)
