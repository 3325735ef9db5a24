from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from chat.web.api.base import validate_data
from tooladmin.common import diff, versions
from tooladmin.common.api import ID_REGEX, ConfigurationViewSet
from tooladmin.common.serializer_fields import PositiveIntegerField

VERSION_PATH = f"versions/(?P<number>{ID_REGEX})"
NUMBER_PARAMETER = OpenApiParameter("number", int, "path")


class VersionSerializer(serializers.Serializer):
    number = serializers.IntegerField()
    author = serializers.CharField(allow_null=True)
    created_at = serializers.DateTimeField()
    restored_from = serializers.IntegerField(allow_null=True)
    groups = serializers.ListField(child=serializers.CharField(), source="group_names")
    content = serializers.SerializerMethodField()

    def get_content(self, version: versions.AnyVersion) -> dict[str, Any]:
        return versions.get_version_content(version)


class ChangeSerializer(serializers.Serializer):
    field = serializers.CharField()
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)


class ChangesSerializer(serializers.Serializer):
    results = ChangeSerializer(many=True)


class DiffQuerySerializer(serializers.Serializer):
    against = PositiveIntegerField(required=False, help_text="The version to compare with; by default the one before.")


class PublishingSerializer(serializers.Serializer):
    based_on = PositiveIntegerField(required=False, help_text="409 unless this is still the newest version.")
    secret_value = serializers.CharField(
        required=False, help_text="For a tool whose secret has moved to another address or was deleted."
    )


class VersionedViewSet(ConfigurationViewSet):
    @extend_schema(responses=VersionSerializer(many=True))
    @action(["GET"], detail=True, url_path="versions")
    def list_versions(self, request: Any, pk: str) -> Response:
        """Every version, newest first."""
        page = self.paginate_queryset(self.get_object().versions.select_related("author").order_by("-number"))
        return self.get_paginated_response(VersionSerializer(page, many=True).data)

    @extend_schema(parameters=[NUMBER_PARAMETER, DiffQuerySerializer], responses=ChangesSerializer)
    @action(["GET"], detail=True, url_path=f"{VERSION_PATH}/diff")
    def diff_version(self, request: Any, pk: str, number: str) -> Response:
        """The fields that this version changed."""
        version_manager = self.get_object().versions
        version = get_object_or_404(version_manager, number=number)
        base_number = validate_data(DiffQuerySerializer, request.query_params).get("against", version.number - 1)
        base = get_object_or_404(version_manager, number=base_number) if base_number else None
        return Response(ChangesSerializer({"results": diff.diff_versions(base, version)}).data)

    @extend_schema(parameters=[NUMBER_PARAMETER], request=PublishingSerializer)
    @action(["POST"], detail=True, url_path=f"{VERSION_PATH}/publish")
    def publish_version(self, request: Any, pk: str, number: str) -> Response:
        """Publishes the newest version, or rolls back to an earlier one by publishing a copy of it."""
        versioned_object = self.get_object()
        version = get_object_or_404(versioned_object.versions, number=number)
        options = validate_data(PublishingSerializer, request.data)
        published_object = versions.publish_version(
            self.serializer_class, request.user, versioned_object, version, options
        )
        return Response(self.get_serializer(published_object).data)
