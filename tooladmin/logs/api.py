"""The log and the audit log, for admins and reviewers."""

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import generics, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from chat.conversations import transcript
from chat.models import Conversation, ModelCall, ToolCall
from chat.web.api.base import DownloadView, IsReviewer, get_user, validate_data
from tooladmin.common.pagination import KeysetPagination
from tooladmin.logs import audit, conversation_list, export, notes, sent_requests, serializers
from tooladmin.logs import transcript as review_transcript
from tooladmin.logs.filters import LogFilter
from tooladmin.logs.timeline import load_timelines
from tooladmin.models.audit import AuditEntry
from tooladmin.models.review import Annotation


class ReviewView(APIView):
    permission_classes = [IsReviewer]


@extend_schema(parameters=[LogFilter])
class ConversationListView(ReviewView, generics.ListAPIView):
    """Everyone's conversations, the most recently started first."""

    serializer_class = serializers.LoggedConversationSerializer
    pagination_class = KeysetPagination

    def list(self, request: Request) -> Response:
        paginator = KeysetPagination()
        entries = paginator.paginate_page(
            conversation_list.load_page(get_user(request), validate_data(LogFilter, request.query_params)), request
        )
        serializer = self.get_serializer([entry.conversation for entry in entries], many=True)
        return paginator.get_paginated_response(serializer.data)


class ExportView(ReviewView, DownloadView):
    @extend_schema(parameters=[LogFilter], responses={(200, "*/*"): OpenApiTypes.BINARY})
    def get(self, request: Request, export_format: str) -> HttpResponseBase:
        """Streams all that the filter finds."""
        return export.stream_export(get_user(request), validate_data(LogFilter, request.query_params), export_format)


class TranscriptView(ReviewView):
    @extend_schema(responses=serializers.TranscriptSerializer, operation_id="logs_transcript")
    def get(self, request: Request, pk: int) -> Response:
        """Every branch of a conversation, with its runs and notes."""
        with review_transcript.open_snapshot(get_user(request), pk) as conversation:
            tree = transcript.MessageTree(pk)
            payload = {
                "conversation": conversation,
                "messages": transcript.load_display_messages(tree.parents),
                "runs": load_timelines(list(conversation.runs.order_by("pk"))),
                "notes": conversation.annotations.all(),
            }
            return Response(serializers.TranscriptSerializer(payload, context={"tree": tree}).data)


class AttemptView(ReviewView):
    @extend_schema(responses=serializers.AttemptSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """One request to a provider, as it was sent, and what came back."""
        return Response(
            serializers.AttemptSerializer(review_transcript.open_step(get_user(request), ModelCall, pk)).data
        )


class AttemptBodyView(ReviewView, DownloadView):
    @extend_schema(responses={(200, "application/json"): OpenApiTypes.OBJECT})
    def get(self, request: Request, pk: int) -> HttpResponseBase:
        """The body of one request to a provider, streamed whatever its size."""
        return sent_requests.download_body(review_transcript.open_step(get_user(request), ModelCall, pk))


class ToolCallView(ReviewView):
    @extend_schema(responses=serializers.LoggedCallSerializer)
    def get(self, request: Request, pk: int) -> Response:
        return Response(
            serializers.LoggedCallSerializer(review_transcript.open_step(get_user(request), ToolCall, pk)).data
        )


@extend_schema(request=None, responses={204: None})
class FlagView(ReviewView):
    def put(self, request: Request, pk: int) -> Response:
        notes.set_flag(get_user(request), get_object_or_404(Conversation, pk=pk), True)
        return Response(status=status.HTTP_204_NO_CONTENT)

    def delete(self, request: Request, pk: int) -> Response:
        notes.set_flag(get_user(request), get_object_or_404(Conversation, pk=pk), False)
        return Response(status=status.HTTP_204_NO_CONTENT)


class NoteListView(ReviewView):
    @extend_schema(request=serializers.NoteSerializer, responses={201: serializers.NoteSerializer})
    def post(self, request: Request, pk: int) -> Response:
        conversation = get_object_or_404(Conversation, pk=pk)
        note = notes.add_note(
            get_user(request), conversation, **validate_data(serializers.NoteSerializer, request.data)
        )
        return Response(serializers.NoteSerializer(note).data, status.HTTP_201_CREATED)


class NoteView(ReviewView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        notes.delete_note(get_user(request), get_object_or_404(Annotation, pk=pk))
        return Response(status=status.HTTP_204_NO_CONTENT)


@extend_schema(parameters=[audit.AuditFilter])
class AuditLogView(ReviewView, generics.ListAPIView):
    """Who changed, read or exported what, newest first."""

    serializer_class = serializers.AuditEntrySerializer
    pagination_class = KeysetPagination

    def get_queryset(self) -> QuerySet[AuditEntry]:
        return audit.filter_entries(validate_data(audit.AuditFilter, self.request.query_params))
