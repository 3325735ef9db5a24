from typing import Any

from rest_framework import viewsets
from rest_framework.response import Response

from chat.web.api.base import IsAdmin
from tooladmin.common import persistence

ID_REGEX = "[0-9]{1,18}"


class SavingViewSet(viewsets.ModelViewSet):
    request: Any
    serializer_class: Any
    permission_classes = [IsAdmin]
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    remove_instance: Any = staticmethod(persistence.retire_instance)

    def create(self, request: Any, **kwargs: Any) -> Response:
        return Response(self._save_instance(None), status=201)

    def partial_update(self, request: Any, **kwargs: Any) -> Response:
        return Response(self._save_instance(self.get_object()))

    def perform_destroy(self, instance: Any) -> None:
        self.remove_instance(instance, self.request.user)

    def _save_instance(self, instance: Any) -> Any:
        context = self.get_serializer_context()
        saved_instance = persistence.save_instance(
            self.serializer_class, self.request.user, self.request.data, instance, **context
        )
        return self.get_serializer(saved_instance).data


class ConfigurationViewSet(SavingViewSet):
    lookup_value_regex = ID_REGEX  # so that a path such as tools/test/ is not read as an id
