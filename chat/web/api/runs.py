"""Endpoints that read or cancel a run, and approve or deny its tool calls."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from chat.accounts import access
from chat.core import database
from chat.runs import actions
from chat.web.api.base import get_user, validate_data
from chat.web.api.serializers import DenialSerializer, RunSerializer, ToolCallSerializer


class RunDetailView(APIView):
    @extend_schema(responses=RunSerializer)
    @database.read_snapshot()
    def get(self, request: Request, pk: int) -> Response:
        """An answer's status and usage."""
        return Response(RunSerializer(access.get_own_run(get_user(request), pk)).data)


class CancelRunView(APIView):
    @extend_schema(request=None, responses=RunSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Stops an answer and keeps its text so far. Does nothing to one that has ended."""
        return Response(RunSerializer(actions.stop_run(access.get_own_run(get_user(request), pk))).data)


class ApproveCallView(APIView):
    @extend_schema(request=None, responses=ToolCallSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Lets a waiting call run."""
        user = get_user(request)
        actions.approve_call(user, access.get_own_tool_call(user, pk))
        return Response(ToolCallSerializer(access.get_own_tool_call(user, pk)).data)


class DenyCallView(APIView):
    @extend_schema(request=DenialSerializer, responses=ToolCallSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Refuses a waiting call. The model is told, and goes on."""
        user = get_user(request)
        actions.deny_call(user, access.get_own_tool_call(user, pk), **validate_data(DenialSerializer, request.data))
        return Response(ToolCallSerializer(access.get_own_tool_call(user, pk)).data)
