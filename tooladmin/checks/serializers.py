from typing import Any

from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.models import Assistant, Provider, Run, Tool
from chat.web.api.serializers import IdField
from tooladmin.checks import evaluations
from tooladmin.checks.results import OUTCOME_LABELS, EvaluationResults, format_reason
from tooladmin.common import versions
from tooladmin.common.serializer_fields import PositiveIntegerField, ReferenceField
from tooladmin.models.checks import Check, Evaluation, Trial


class TurnSerializer(serializers.Serializer):
    run = ReferenceField(queryset=Run.objects.all())


class StartSerializer(serializers.Serializer):
    """With no change named, the checks run once, on what is published."""

    assistant = ReferenceField(
        queryset=Assistant.objects.filter(retired_at=None), required=False, help_text="Only this assistant's checks"
    )
    checks = serializers.ListField(child=IdField(), required=False, max_length=1000, help_text="Only these")
    assistant_version = PositiveIntegerField(
        required=False, help_text="The number of the version of `assistant` to try"
    )
    tool = ReferenceField(queryset=Tool.objects.filter(retired_at=None), required=False, help_text="A tool to try")
    tool_version = PositiveIntegerField(required=False, help_text="The number of its version; by default the newest")
    provider = ReferenceField(queryset=Provider.objects.filter(retired_at=None), required=False)
    model = serializers.CharField(required=False, max_length=200, help_text="A model of `provider` to try")

    def validate_checks(self, ids: list[int]) -> list[int]:
        """Reject unknown ids, or a script that names a deleted check would keep passing without it."""
        if missing_ids := set(ids).difference(Check.objects.filter(pk__in=ids).values_list("pk", flat=True)):
            raise serializers.ValidationError(_("There is no check #%(id)d.") % {"id": min(missing_ids)})
        return ids

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        dependencies = {
            "assistant_version": "assistant",
            "tool_version": "tool",
            "model": "provider",
            "provider": "model",
        }
        for name, required_name in dependencies.items():
            if name in attrs and required_name not in attrs:
                raise serializers.ValidationError(
                    {required_name: [self.fields[required_name].error_messages["required"]]}
                )
        tool_version = (
            _get_requested_version(attrs, "tool")
            or ("tool" in attrs and versions.get_latest_version(attrs["tool"]))
            or None
        )
        change = evaluations.Change(
            tool_version, _get_requested_version(attrs, "assistant"), attrs.get("provider"), attrs.get("model", "")
        )
        return {"change": change, "assistant": attrs.get("assistant"), "check_ids": attrs.get("checks", ())}


def _get_requested_version(attrs: dict[str, Any], kind: str) -> Any:
    if not (number := attrs.get(f"{kind}_version")):
        return None
    if not (version := attrs[kind].versions.filter(number=number).first()):
        raise serializers.ValidationError({f"{kind}_version": [_("There is no such version.")]})
    return version


def validate_and_create_evaluation(author: User | None, data: Any) -> Evaluation:
    """The entry point that the form, the API and the command share."""
    serializer = StartSerializer(data=data)
    serializer.is_valid(raise_exception=True)
    return evaluations.create_evaluation(author, **serializer.validated_data)


class TrialSerializer(serializers.ModelSerializer):
    reason = serializers.SerializerMethodField()
    cost = serializers.FloatField(allow_null=True)
    replies = serializers.ListField(child=serializers.DictField())

    class Meta:
        model = Trial
        fields = ["verdict", "reason", "model", "replies", "input_tokens", "output_tokens", "cost", "currency"]

    def get_reason(self, trial: Trial) -> str:
        return format_reason(trial)


class ComparisonSerializer(serializers.Serializer):
    check = serializers.IntegerField(source="last_trial.check_number")
    name = serializers.CharField()
    outcome = serializers.ChoiceField(list(OUTCOME_LABELS))
    trials = TrialSerializer(many=True, help_text="Before, then after if a change was named")


class EvaluationSerializer(serializers.ModelSerializer):
    state = serializers.ChoiceField(Evaluation.State.choices)
    changes = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Evaluation
        fields = ["id", "state", "changes", "author", "created_at"]


class SummarySerializer(serializers.Serializer):
    trials = serializers.IntegerField()
    done = serializers.IntegerField()
    outcomes = serializers.DictField(child=serializers.IntegerField(), help_text="How many checks had each")
    costs = serializers.DictField(child=serializers.FloatField(), help_text="By currency")


class EvaluationDetailSerializer(EvaluationSerializer):
    summary = serializers.SerializerMethodField()

    class Meta(EvaluationSerializer.Meta):
        fields = [*EvaluationSerializer.Meta.fields, "summary"]

    @extend_schema_field(SummarySerializer)
    def get_summary(self, evaluation: Evaluation) -> dict[str, Any]:
        results = EvaluationResults(evaluation)
        progress = {"trials": len(results.rows), "done": results.done_count}
        return {**progress, "outcomes": results.counts, "costs": results.usage.costs}
