"""Creates a check from a logged turn, and edits and deletes it."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core import strict_json
from chat.core.errors import Conflict
from chat.llm.parts import Json
from chat.models import Run, Tool
from chat.runs.titles import derive_title
from chat.tools import pipeline
from chat.tools.definition import ValidatedCall
from tooladmin.common.persistence import SavingSerializer
from tooladmin.common.serializer_fields import JsonObjectField, ReferenceField
from tooladmin.logs.notes import lock_content
from tooladmin.models.audit import AuditEntry
from tooladmin.models.checks import Check

MAX_TEXT_CHARACTERS = 2000
MAX_ARGUMENT_DEPTH = 32


@transaction.atomic
def create_check(author: User, run: Run) -> Check:
    """Expect the run's first call to a known tool (with its arguments if they are valid), or else no call."""
    lock_content(run.conversation_id)
    if not run.question:
        raise Conflict(_("This answer has no question."))
    assistant_id = run.model_calls.order_by("pk").values_list("assistant_version__assistant", flat=True).first()
    check = Check(
        run=run,
        conversation_id=run.conversation_id,
        assistant_id=assistant_id or run.conversation.assistant_id,
        name=derive_title(run.question.text) or run.conversation.title,
        expect=Check.Expect.NO_CALL,
        author=author,
    )
    call = run.tool_calls.exclude(version=None).select_related("version").first()
    if call and call.version:
        check.expect, check.tool_id = Check.Expect.TOOL, call.version.tool_id
        # A denied call was never validated.
        validation_result = pipeline.validate_call(
            call.version.name, call.arguments, {call.version.name: call.version.definition}
        )
        check.arguments = validation_result.arguments if isinstance(validation_result, ValidatedCall) else {}
    check.save()
    _record_audit_entry(author, check, "created")
    return check


def _record_audit_entry(author: User, check: Check, event: str) -> None:
    """The subject is the check's id, since its name contains a user's text."""
    AuditEntry.record(author, f"check.{event}", f"#{check.pk}", conversation=check.conversation_id)


@transaction.atomic
def delete_check(author: User, check: Check) -> None:
    _record_audit_entry(author, check, "deleted")
    check.delete()


class CheckSerializer(SavingSerializer, serializers.ModelSerializer):
    tool = ReferenceField(queryset=Tool.objects.all(), required=False, allow_null=True)
    arguments = JsonObjectField(required=False, help_text="The call must have these, and may have others.")
    text = serializers.CharField(required=False, allow_blank=True, max_length=MAX_TEXT_CHARACTERS)

    class Meta:
        model = Check
        fields = ["id", "name", "expect", "tool", "arguments", "text", "run", "conversation", "assistant", "created_at"]
        read_only_fields = ["run", "conversation", "assistant", "created_at"]

    def validate_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if strict_json.is_deeper_than(arguments, MAX_ARGUMENT_DEPTH) or strict_json.get_size_bytes(arguments) is None:
            raise serializers.ValidationError(_("It is nested too deeply, or holds a value that cannot be stored."))
        return arguments

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        expect, tool, text = (attrs.get(name, getattr(self.instance, name)) for name in ("expect", "tool", "text"))
        if expect == Check.Expect.TOOL and not tool:
            raise serializers.ValidationError({"tool": [_("Choose the tool that should be called.")]})
        if expect == Check.Expect.TEXT and not text:
            raise serializers.ValidationError({"text": [_("Enter the text that the answer should contain.")]})
        return attrs

    def save(self, **extra: Any) -> Check:
        assert isinstance(self.instance, Check)
        lock_content(self.instance.conversation_id)  # otherwise saving would recreate a concurrently erased check
        return super().save(**extra)

    def get_audit_subject(self) -> str:
        return f"#{self.data['id']}"  # a check's name contains a user's text

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        return {"conversation": after["conversation"]}
