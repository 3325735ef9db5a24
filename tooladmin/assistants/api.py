from typing import Any

from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema, extend_schema_view
from rest_framework.permissions import BasePermission, IsAuthenticated

from chat.accounts import access
from chat.models import Assistant
from chat.web.api.base import IsAdmin
from tooladmin.assistants.services import AssistantSerializer, OpenAssistantSerializer
from tooladmin.common import versions
from tooladmin.common.version_api import VersionedViewSet


def _extend_schema_by_role(many: bool) -> Any:
    serializer_classes: list[Any] = [AssistantSerializer, OpenAssistantSerializer]
    return extend_schema(
        responses=PolymorphicProxySerializer(
            component_name="AssistantByRole", serializers=serializer_classes, resource_type_field_name=None, many=many
        )
    )


@extend_schema_view(list=_extend_schema_by_role(many=True), retrieve=_extend_schema_by_role(many=False))
class AssistantViewSet(VersionedViewSet):
    """Admins manage assistants. Any other user may look at those that are open to them, and sees less."""

    queryset = versions.get_active_objects(Assistant)
    serializer_class = AssistantSerializer

    @property
    def non_admin_reader(self) -> Any:
        user = self.request.user
        is_read_action = self.action in ("list", "retrieve")
        return user if is_read_action and user and user.is_authenticated and not access.is_admin(user) else None

    def get_permissions(self) -> list[BasePermission]:
        return [IsAuthenticated() if self.non_admin_reader else IsAdmin()]

    def get_queryset(self) -> Any:
        return (
            access.get_available_assistants(self.non_admin_reader).order_by("name")
            if self.non_admin_reader
            else super().get_queryset()
        )

    def get_serializer(self, *args: Any, **kwargs: Any) -> Any:
        if not self.non_admin_reader:
            return super().get_serializer(*args, **kwargs)
        tool_names = dict(access.get_available_tools(self.non_admin_reader).values_list("pk", "name"))
        return OpenAssistantSerializer(*args, **kwargs, context={"tool_names": tool_names})
