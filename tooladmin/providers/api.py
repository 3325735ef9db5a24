from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from chat.models import ModelProfile, Provider
from tooladmin.common.api import ConfigurationViewSet
from tooladmin.common.serializer_fields import JsonObjectField
from tooladmin.providers import probe, profiles, services


@extend_schema_serializer(component_name="Verdict")
class ConnectionTestResultSerializer(serializers.Serializer):
    ok = serializers.BooleanField()
    message = serializers.CharField()


class ListedModelSerializer(serializers.Serializer):
    name = serializers.CharField()
    tools = serializers.BooleanField(
        allow_null=True, help_text="Whether it calls tools; null if the provider does not say."
    )
    profile = JsonObjectField(help_text="What the listing says, as fields of a profile.")


class ListedModelsSerializer(serializers.Serializer):
    results = ListedModelSerializer(many=True)


class ProviderViewSet(ConfigurationViewSet):
    """Model providers, for admins. Saving one contacts nobody."""

    queryset = Provider.objects.filter(retired_at=None).order_by("name")
    serializer_class = services.ProviderSerializer
    remove_instance = staticmethod(services.retire_provider)

    @extend_schema(
        operation_id="providers_test_new", request=probe.ConnectionSerializer, responses=ConnectionTestResultSerializer
    )
    @action(["POST"], detail=False, url_path="test")
    def test_new_connection(self, request: Any) -> Response:
        """Tries settings without saving them."""
        return Response(ConnectionTestResultSerializer(probe.test_connection(request.user, request.data)).data)

    @extend_schema(request=probe.ConnectionSerializer(partial=True), responses=ConnectionTestResultSerializer)
    @action(["POST"], detail=True, url_path="test")
    def test_connection(self, request: Any, pk: str) -> Response:
        """Tries this provider, with any changes in the body, and saves nothing."""
        return Response(
            ConnectionTestResultSerializer(probe.test_connection(request.user, request.data, self.get_object())).data
        )

    @extend_schema(responses=ListedModelsSerializer)
    @action(["GET"], detail=True, url_path="models")
    def list_models(self, request: Any, pk: str) -> Response:
        """Asks the provider for its models. 502 if that fails."""
        model_infos = probe.fetch_models(self.get_object())
        return Response(
            {
                "results": [
                    {"name": info.id, "tools": info.tools, "profile": profiles.to_profile_fields(info)}
                    for info in model_infos
                ]
            }
        )


@extend_schema(parameters=[OpenApiParameter("provider_id", int, "path")])
class ProfileViewSet(ConfigurationViewSet):
    """The limits, prices and quirks of a provider's models, for admins."""

    queryset = ModelProfile.objects.order_by("name")
    serializer_class = profiles.ModelProfileSerializer
    remove_instance = staticmethod(profiles.delete_profile)
    provider: Provider | None = None

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.provider = get_object_or_404(Provider, pk=kwargs["provider_id"], retired_at=None)

    def get_queryset(self) -> Any:
        return super().get_queryset().filter(provider=self.provider)

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "provider": self.provider}
