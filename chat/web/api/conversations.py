"""Conversations and their messages."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from chat.accounts import access
from chat.conversations import attachments, services, transcript
from chat.core import database
from chat.models import Conversation, Run
from chat.runs import actions
from chat.runs.actions import start_run_once
from chat.web.api.base import IDEMPOTENCY_PARAMETER, get_idempotency, get_idempotency_key, get_user, validate_data
from chat.web.api.serializers import (
    ConversationSerializer,
    IdField,
    MessagePageSerializer,
    QuestionSerializer,
    QueuedSerializer,
    serialize_messages,
)


class OwnConversationsView(generics.GenericAPIView[Conversation]):
    queryset = Conversation.objects.none()  # tells the schema generator the model
    serializer_class = ConversationSerializer

    def get_queryset(self) -> QuerySet[Conversation]:
        return access.get_user_conversations(get_user(self.request)).order_by("-updated_at", "-pk")


class ConversationFilterSerializer(serializers.Serializer):
    archived = serializers.BooleanField(required=False)
    pinned = serializers.BooleanField(required=False)
    assistant = IdField(required=False)


@extend_schema_view(
    get=extend_schema(
        description="Your conversations, the most recently active first.", parameters=[ConversationFilterSerializer]
    ),
    post=extend_schema(description="Starts an empty conversation.", parameters=[IDEMPOTENCY_PARAMETER]),
)
class ConversationListView(OwnConversationsView, generics.ListCreateAPIView[Conversation]):
    def filter_queryset(self, queryset: Any) -> Any:
        # A plain dict, since DRF reads a boolean that is missing from a QueryDict as False.
        return queryset.filter(**validate_data(ConversationFilterSerializer, self.request.query_params.dict()))

    def perform_create(self, serializer: serializers.BaseSerializer[Conversation]) -> None:
        user, key = get_user(self.request), get_idempotency_key(self.request)
        serializer.instance = services.create_conversation(user, key, **serializer.validated_data)


@extend_schema_view(
    get=extend_schema(description="A conversation's title and options."),
    patch=extend_schema(description="Renames, pins or archives it, or switches its assistant, effort or tools."),
    delete=extend_schema(description="Deletes a conversation, and stops its answer if one is in progress."),
)
class ConversationDetailView(OwnConversationsView, generics.RetrieveUpdateDestroyAPIView[Conversation]):
    http_method_names = ["get", "patch", "delete", "head", "options"]

    def perform_destroy(self, instance: Conversation) -> None:
        services.delete_conversation(instance)


class MessageCursorSerializer(serializers.Serializer):
    before = IdField(required=False, help_text="Only messages older than this one")


class MessageListView(APIView):
    @extend_schema(parameters=[MessageCursorSerializer], responses=MessagePageSerializer)
    @database.read_snapshot()
    def get(self, request: Request, pk: int) -> Response:
        """The newest messages of the current branch, oldest first."""
        conversation = access.get_own_conversation(get_user(request), pk)
        page = transcript.load_page(conversation, **validate_data(MessageCursorSerializer, request.query_params))
        next_url = page.has_older and replace_query_param(request.build_absolute_uri(), "before", page.messages[0].pk)
        return Response({"results": serialize_messages(page.messages, page.tree), "next": next_url or None})

    @extend_schema(request=QuestionSerializer, parameters=[IDEMPOTENCY_PARAMETER], responses={202: QueuedSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Asks a question. It is stored by the time this answers."""
        user = get_user(request)
        conversation = access.get_own_conversation(user, pk)
        question = validate_data(QuestionSerializer, request.data)
        idempotency = get_idempotency(request, question)

        def send_question() -> Run:
            if "replacing" in question:
                question["replacing"] = access.get_own_message(user, question["replacing"])
            if "attachments" in question:
                question["attachments"] = attachments.validate_attachments(user, conversation, question["attachments"])
            return actions.send_message(user, conversation, idempotency=idempotency, **question)

        return build_queued_response(start_run_once(pk, idempotency, send_question))


class ResumeView(APIView):
    @extend_schema(request=None, parameters=[IDEMPOTENCY_PARAMETER], responses={202: QueuedSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Retries a failed answer from its last finished step, or continues one that was cut short."""
        user, idempotency = get_user(request), get_idempotency(request)
        resume_run = partial(actions.resume_conversation, user, access.get_own_conversation(user, pk), idempotency)
        return build_queued_response(start_run_once(pk, idempotency, resume_run))


class RegenerateView(APIView):
    @extend_schema(request=None, parameters=[IDEMPOTENCY_PARAMETER], responses={202: QueuedSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Answers a question afresh, on a new branch. Its tools may run again."""
        user, idempotency = get_user(request), get_idempotency(request)
        message = access.get_own_message(user, pk)
        regenerate_reply = partial(actions.regenerate_reply, user, message, idempotency)
        return build_queued_response(start_run_once(message.conversation_id, idempotency, regenerate_reply))


class ShowBranchView(APIView):
    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, pk: int) -> Response:
        """Makes the newest branch through this message the current one."""
        services.switch_branch(access.get_own_message(get_user(request), pk))
        return Response(status=204)


def build_queued_response(run: Run) -> Response:
    return Response({"run": run.pk}, status=202)
