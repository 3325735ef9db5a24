"""Attachments, and conversations as files."""

from typing import Any

from django.http import Http404, HttpResponseBase
from django.utils.translation import gettext as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import parsers, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from chat.accounts import access
from chat.conversations import archive, attachments, uploads
from chat.core import database
from chat.models import Assistant, Attachment
from chat.web.api.base import DownloadView, get_user, validate_data
from chat.web.api.serializers import AssistantField, AttachmentSerializer, ConversationSerializer


class TargetAssistantSerializer(serializers.Serializer):
    assistant = AssistantField(required=False)


class UploadSerializer(TargetAssistantSerializer):
    file = serializers.FileField()


class CheckedAttachmentSerializer(AttachmentSerializer):
    refusal = serializers.SerializerMethodField(help_text="Why the given assistant cannot take it, or empty")

    class Meta(AttachmentSerializer.Meta):
        fields = [*AttachmentSerializer.Meta.fields, "refusal"]

    def get_refusal(self, attachment: Attachment) -> str:
        assistant = self.context["assistant"]
        return attachments.get_attachment_error(assistant, attachment) if assistant else ""


def serialize_attachment(attachment: Attachment, assistant: Assistant | None = None) -> Any:
    return CheckedAttachmentSerializer(attachment, context={"assistant": assistant}).data


class UploadView(APIView):
    parser_classes = [parsers.MultiPartParser]

    @extend_schema(request=UploadSerializer, responses={201: CheckedAttachmentSerializer})
    def post(self, request: Request) -> Response:
        """Uploads an image (JPEG, PNG, GIF, WebP), a PDF or text, to be sent with a question."""
        validated_data = validate_data(UploadSerializer, request.data, request=request)
        attachment = uploads.create_attachment(get_user(request), validated_data["file"])
        return Response(serialize_attachment(attachment, validated_data.get("assistant")), status=201)


class AttachmentDetailView(APIView):
    @extend_schema(parameters=[TargetAssistantSerializer], responses=CheckedAttachmentSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Describes a file, and says whether an assistant's model can take it."""
        attachment = attachments.get_own_attachment(get_user(request), pk)
        return Response(
            serialize_attachment(
                attachment, **validate_data(TargetAssistantSerializer, request.query_params, request=request)
            )
        )

    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Removes a file that has not been sent."""
        attachments.delete_unsent_attachment(attachments.get_own_attachment(get_user(request), pk))
        return Response(status=204)


class AttachmentContentView(DownloadView):
    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> HttpResponseBase:
        """Downloads a file. Reviewers may too, once it has been sent."""
        try:
            return attachments.build_download_response(attachments.get_readable_attachment(get_user(request), pk))
        except FileNotFoundError:
            raise Http404(_("The file is missing from storage.")) from None


class ExportView(DownloadView):
    @extend_schema(
        parameters=[OpenApiParameter("kind", location="path", enum=archive.EXPORT_KINDS)],
        responses={
            (200, "text/markdown"): OpenApiTypes.STR,
            (200, "application/json"): OpenApiTypes.OBJECT,
            (200, "application/zip"): OpenApiTypes.BINARY,
        },
    )
    @database.read_snapshot()
    def get(self, request: Request, pk: int, kind: str) -> HttpResponseBase:
        """Downloads the current branch as Markdown, or everything for import.

        `json` has the files inline. `archive` is a ZIP if there are files, and JSON otherwise.
        """
        if kind not in archive.EXPORT_KINDS:
            raise Http404(_("A conversation is exported as “markdown”, “json” or “archive”."))
        return archive.build_export_response(access.get_own_conversation(get_user(request), pk), kind)


class ImportView(APIView):
    parser_classes = [parsers.MultiPartParser]

    @extend_schema(request=UploadSerializer, responses={201: ConversationSerializer})
    def post(self, request: Request) -> Response:
        """Makes a new conversation from a JSON or ZIP export. No call in it runs."""
        conversation = archive.import_conversation(
            get_user(request), **validate_data(UploadSerializer, request.data, request=request)
        )
        return Response(ConversationSerializer(conversation).data, status=201)
