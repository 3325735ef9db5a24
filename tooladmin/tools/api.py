"""Importing, testing and trying tools through the API."""

from dataclasses import asdict

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from chat.models import Tool
from chat.tools.definition import DefinitionError
from chat.web.api.base import IsAdmin, get_user, validate_data
from tooladmin.common import versions
from tooladmin.common.errors import InvalidInput
from tooladmin.common.version_api import VersionedViewSet
from tooladmin.tools import console, serializers, sources
from tooladmin.tools.services import ToolSerializer, to_serializer_data


class AdminToolView(APIView):
    permission_classes = [IsAdmin]


class TestView(AdminToolView):
    @extend_schema(request=serializers.ToolTestSerializer, responses=serializers.ToolTestResultSerializer)
    def post(self, request: Request) -> Response:
        """Makes one real call as the caller, with a saved tool, unsaved edits to one, or a new definition."""
        validated_data = validate_data(serializers.ToolTestSerializer, request.data)
        outcome = console.run_test(
            get_user(request), validated_data["definition"], validated_data["arguments"], validated_data["secret_value"]
        )
        return Response(serializers.ToolTestResultSerializer(outcome).data)


class TryView(AdminToolView):
    @extend_schema(request=serializers.ToolTrialSerializer, responses=serializers.ToolTrialResultSerializer)
    def post(self, request: Request) -> Response:
        """Asks a model once, to see whether it chooses the tool. No tool runs."""
        validated_data = validate_data(serializers.ToolTrialSerializer, request.data)
        return Response(
            asdict(console.run_trial(get_user(request), replaces=validated_data.pop("tool", None), **validated_data))
        )


class DiscoverView(AdminToolView):
    @extend_schema(request=serializers.McpServerSerializer, responses=serializers.McpDiscoverySerializer)
    def post(self, request: Request) -> Response:
        """Lists an MCP server's tools in the form that `POST tools/` takes. Saves nothing."""
        validated_data = validate_data(serializers.McpServerSerializer, request.data)
        try:
            discovery = sources.discover_server_tools(
                sources.build_server_definition(validated_data["config"]), validated_data["secret_value"]
            )
        except DefinitionError as error:
            raise InvalidInput(error.errors) from error
        skipped = [{"name": name, "reason": reason} for name, reason in discovery.skipped]
        return Response({"tools": list(map(to_serializer_data, discovery.tools)), "skipped": skipped})


class ToolViewSet(VersionedViewSet):
    """Tools, for admins. Each save is a version, and deleting retires the tool."""

    queryset = versions.get_active_objects(Tool)
    serializer_class = ToolSerializer
