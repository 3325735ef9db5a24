import unicodedata
from collections.abc import Iterable
from typing import Any

from django.urls import reverse
from django.utils.translation import gettext_lazy as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.accounts import access
from chat.conversations import services, transcript
from chat.llm.dialect import EFFORTS
from chat.llm.parts import Text, join_reasoning_parts, join_text_parts, load_parts
from chat.models import Attachment, Conversation, Message, ModelCall, Run, ToolCall
from chat.runs import error_messages
from chat.runs.usage import UsageTotals

TOKEN_COUNT_FIELDS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
MAX_LIST_LENGTH = 1000


class IdField(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=2**63 - 1, **options)


class IdListField(serializers.ListField):
    """Checks its length first. `ListField` would validate a million elements, and report an error for each."""

    def __init__(self, **options: Any) -> None:
        super().__init__(child=IdField(), max_length=MAX_LIST_LENGTH, **options)

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and len(data) > MAX_LIST_LENGTH:
            self.fail("max_length", max_length=MAX_LIST_LENGTH)
        return super().to_internal_value(data)


class VerbatimField(serializers.CharField):
    """Preserves text exactly. `CharField` would trim it and reject NUL."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, allow_blank=True, **options)
        self.validators.clear()


@extend_schema_field(OpenApiTypes.INT)
class AssistantField(serializers.PrimaryKeyRelatedField):
    default_error_messages = {"does_not_exist": error_messages.FAILURE_MESSAGES["no_assistant"]}

    def __init__(self, **options: Any) -> None:
        super().__init__(pk_field=IdField(), **options)

    def get_queryset(self) -> Any:
        return access.get_available_assistants(self.context["request"].user)


class ConversationSerializer(serializers.ModelSerializer):
    assistant = AssistantField()
    effort = serializers.ChoiceField(EFFORTS, allow_blank=True, required=False)
    tools_off = IdListField(required=False)

    class Meta:
        model = Conversation
        fields = ["id", "assistant", "title", "effort", "tools_off", "pinned", "archived", "created_at", "updated_at"]
        read_only_fields = ["created_at", "updated_at"]

    def validate_title(self, title: str) -> str:
        """Reject a title with no visible character. The empty string resets it, so the next question names it."""
        if self.initial_data["title"] and all(unicodedata.category(character)[0] in "CZM" for character in title):
            raise serializers.ValidationError(_("Type a name for the chat."))
        return title

    def update(self, instance: Conversation, validated_data: dict[str, Any]) -> Conversation:
        return services.update_conversation(instance, **validated_data)


class QuestionSerializer(serializers.Serializer):
    text = VerbatimField()
    attachments = IdListField(required=False)
    required_tool = serializers.CharField(
        required=False, allow_blank=True, help_text="The name of a tool to call first"
    )
    replacing = IdField(required=False, help_text="A question to edit; the new one starts a branch")


class QueuedSerializer(serializers.Serializer):
    run = serializers.IntegerField()


class DenialSerializer(serializers.Serializer):
    reason = serializers.CharField(required=False, allow_blank=True, help_text="The model reads this")


class ToolCallSerializer(serializers.ModelSerializer):
    arguments = serializers.CharField(help_text="As sent to the tool; for a rejected call, as written")
    result = serializers.CharField(help_text="As the model got it")

    class Meta:
        model = ToolCall
        fields = ["id", "name", "arguments", "status", "result", "destination", "duration_ms"]


class AttachmentSerializer(serializers.ModelSerializer):
    url = serializers.SerializerMethodField()

    class Meta:
        model = Attachment
        fields = ["id", "name", "media_type", "size", "url"]

    def get_url(self, attachment: Attachment) -> str:
        return reverse("api-attachment-content", args=[attachment.pk])


class FeedbackSerializer(serializers.Serializer):
    helpful = serializers.BooleanField()
    comment = serializers.CharField(required=False, allow_blank=True)


class CitationSerializer(serializers.Serializer):
    url = serializers.CharField()
    title = serializers.CharField()


class MessageSerializer(serializers.ModelSerializer):
    """Needs the conversation's `tree` in its context."""

    text = serializers.SerializerMethodField()
    reasoning = serializers.SerializerMethodField()
    citations = serializers.SerializerMethodField()
    siblings = serializers.SerializerMethodField()
    notices = serializers.ListField(child=serializers.CharField())
    tool_calls = ToolCallSerializer(many=True)
    attachments = AttachmentSerializer(many=True)
    feedback = FeedbackSerializer(allow_null=True)

    class Meta:
        model = Message
        fields = [
            *("id", "parent", "siblings", "role", "text", "reasoning", "tool_calls", "citations", "attachments"),
            *("run", "model_call", "model", "ending", "notices", "feedback", "created_at"),
        ]

    def get_text(self, message: Message) -> str:
        return join_text_parts(message.typed_parts)

    def get_reasoning(self, message: Message) -> str:
        return join_reasoning_parts(message.typed_parts)

    @extend_schema_field(CitationSerializer(many=True))
    def get_citations(self, message: Message) -> list[dict[str, str]]:
        return [citation for part in message.parts if part["kind"] == Text.kind for citation in part["citations"]]

    def get_siblings(self, message: Message) -> list[int]:
        return list(self.context["tree"].get_sibling_ids(message.pk))


def serialize_messages(messages: Iterable[Message], tree: transcript.MessageTree) -> list[dict[str, Any]]:
    """Serialize and release `messages`. `Serializer.data` would keep the result in a reference cycle."""
    serializer, results = MessageSerializer(context={"tree": tree}), []
    for message in messages:
        results.append(serializer.to_representation(message))
        transcript.release_message(message)
    return results


class MessagePageSerializer(serializers.Serializer):
    results = MessageSerializer(many=True)
    next = serializers.URLField(allow_null=True, help_text="The page of older messages")


class RunUsageSerializer(serializers.Serializer):
    input_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    cached_tokens = serializers.IntegerField()
    cache_write_tokens = serializers.IntegerField()
    reasoning_tokens = serializers.IntegerField()
    cost = serializers.FloatField(allow_null=True, help_text="Null if unknown, or if a fallback mixed currencies")
    currency = serializers.CharField()
    costs = serializers.DictField(child=serializers.FloatField(), help_text="By currency")
    is_estimate = serializers.BooleanField(help_text="Whether the provider left some of the usage unreported")


class RunSerializer(serializers.ModelSerializer):
    error = serializers.SerializerMethodField()
    usage = serializers.SerializerMethodField()
    partial_text = serializers.SerializerMethodField(help_text="Of the reply in progress, at its last checkpoint")

    class Meta:
        model = Run
        fields = ["id", "conversation", "question", "status", "error", "usage", "partial_text"]
        fields += ["created_at", "finished_at"]

    def get_error(self, run: Run) -> str | None:
        return error_messages.format_failure_message(run) or None

    @extend_schema_field(RunUsageSerializer)
    def get_usage(self, run: Run) -> dict[str, Any]:
        calls = list(
            run.model_calls.values_list(
                *TOKEN_COUNT_FIELDS, "cost", "currency", "provider_id", "is_estimate", named=True
            )
        )
        costs = UsageTotals.from_rows(calls).costs
        currency, cost = next(iter(costs.items())) if len(costs) == 1 else ("", None)
        counts = {name: sum(getattr(call, name) for call in calls) for name in TOKEN_COUNT_FIELDS}
        is_estimate = any(call.is_estimate for call in calls)
        return {**counts, "cost": cost, "currency": currency, "costs": costs, "is_estimate": is_estimate}

    def get_partial_text(self, run: Run) -> str:
        streaming_attempts = run.model_calls.filter(status=ModelCall.Status.STREAMING) if run.is_active else []
        return "".join(join_text_parts(load_parts(attempt.draft)) for attempt in streaming_attempts)
