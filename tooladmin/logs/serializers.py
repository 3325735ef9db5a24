from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.llm.parts import join_reasoning_parts, join_text_parts
from chat.models import Conversation, ModelCall, ToolCall
from chat.web.api import serializers as chat_serializers
from tooladmin.logs.sent_requests import load_output_parts, rebuild_request
from tooladmin.models.audit import AuditEntry
from tooladmin.models.review import Annotation

MAX_NOTE_CHARACTERS = 10_000


class NoteSerializer(serializers.ModelSerializer):
    message = chat_serializers.IdField(source="message_id", required=False, allow_null=True)
    text = serializers.CharField(max_length=MAX_NOTE_CHARACTERS)

    class Meta:
        model = Annotation
        fields = ["id", "message", "text", "author", "created_at"]
        read_only_fields = ["author", "created_at"]


class LoggedConversationSerializer(serializers.ModelSerializer):
    username = serializers.CharField(source="user.username", allow_null=True)
    flagged = serializers.BooleanField()
    message_count = serializers.IntegerField()
    call_count = serializers.IntegerField()
    mistakes = serializers.IntegerField()
    tool_failures = serializers.IntegerField()
    failed_runs = serializers.IntegerField()
    thumbs_up = serializers.IntegerField()
    thumbs_down = serializers.IntegerField()
    note_count = serializers.IntegerField()

    class Meta:
        model = Conversation
        exclude = ["effort", "tools_off", "pinned", "archived"]


class ModelStepSerializer(serializers.ModelSerializer):
    cost = serializers.FloatField(allow_null=True)

    class Meta:
        model = ModelCall
        fields = [
            *("id", "run", "provider", "model", "assistant_version", "status", "stop_reason", "fault", "http_status"),
            *(
                "started_at",
                "first_text_ms",
                "duration_ms",
                *chat_serializers.TOKEN_COUNT_FIELDS,
                "cost",
                "currency",
                "is_estimate",
            ),
        ]


class ToolStepSerializer(serializers.ModelSerializer):
    class Meta:
        model = ToolCall
        fields = [
            *("id", "run", "model_call", "version", "name", "status", "decided_by", "decided_at"),
            *("created_at", "started_at", "duration_ms"),
        ]


class TimelineSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="run.pk")
    question = serializers.IntegerField(source="run.question_id", allow_null=True)
    status = serializers.CharField(source="run.status")
    error = serializers.CharField(source="failure")
    duration_ms = serializers.IntegerField()
    attempts = ModelStepSerializer(many=True)
    tool_calls = ToolStepSerializer(many=True)


class TranscriptSerializer(serializers.Serializer):
    conversation = LoggedConversationSerializer()
    messages = chat_serializers.MessageSerializer(many=True, help_text="Of all branches, oldest first")
    runs = TimelineSerializer(many=True)
    notes = NoteSerializer(many=True)


class SentRequestSerializer(serializers.Serializer):
    url = serializers.CharField()
    headers = serializers.DictField(child=serializers.CharField())
    body = serializers.CharField(source="text", allow_null=True, help_text="Null if its files are too large to inline")
    exact = serializers.BooleanField(help_text="Whether its SHA-256, before masking, equals that of the bytes sent")
    is_masked = serializers.BooleanField(help_text="Whether a secret in the body was replaced")
    curl = serializers.CharField()


class AttemptSerializer(ModelStepSerializer):
    text = serializers.SerializerMethodField()
    reasoning = serializers.SerializerMethodField()
    native = serializers.CharField(source="reply.native", allow_null=True)
    request = serializers.SerializerMethodField()

    class Meta(ModelStepSerializer.Meta):
        fields = [*ModelStepSerializer.Meta.fields, "error", "error_body", "text", "reasoning", "native", "request"]

    def get_text(self, attempt: ModelCall) -> str:
        return join_text_parts(load_output_parts(attempt))

    def get_reasoning(self, attempt: ModelCall) -> str:
        return join_reasoning_parts(load_output_parts(attempt))

    @extend_schema_field(SentRequestSerializer(allow_null=True))
    def get_request(self, attempt: ModelCall) -> Any:
        return (sent_request := rebuild_request(attempt)) and SentRequestSerializer(sent_request).data


class LoggedCallSerializer(ToolStepSerializer):
    arguments = serializers.CharField()
    result = serializers.CharField()
    request = serializers.CharField()
    response = serializers.CharField()

    class Meta(ToolStepSerializer.Meta):
        fields = [*ToolStepSerializer.Meta.fields, "destination", "arguments", "result", "request", "response"]


class AuditEntrySerializer(serializers.ModelSerializer):
    detail = serializers.DictField()

    class Meta:
        model = AuditEntry
        fields = ["id", "actor", "actor_name", "action", "subject", "detail", "created_at"]
