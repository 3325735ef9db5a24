from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from chat.web.api.base import get_user
from tooladmin.common.api import SavingViewSet
from tooladmin.users import services


class PasswordLinkSerializer(serializers.Serializer):
    link = serializers.URLField()


USER_FILTERS = [
    OpenApiParameter("q", description="Part of a name or an email."),
    OpenApiParameter("unverified", bool, description="Only users with an unverified username or email."),
]


@extend_schema_view(list=extend_schema(parameters=USER_FILTERS))
class UserViewSet(SavingViewSet):
    """Accounts, with their roles and groups. Deleting one deletes all of its data."""

    queryset = User.objects.none()
    serializer_class = services.UserSerializer

    def get_queryset(self) -> QuerySet[User]:
        query = self.request.query_params
        return services.search_users(query.get("q", ""), only_unverified=query.get("unverified") == "true")

    def perform_destroy(self, instance: User) -> None:
        services.delete_user(get_user(self.request), instance)

    @extend_schema(request=None, responses=PasswordLinkSerializer)
    @action(methods=["post"], detail=True, url_path="password-link")
    def issue_password_link(self, request: Any, pk: str) -> Response:
        """A link with which the user chooses a password. It works once, for 24 hours.

        The old password, sessions, tokens and earlier links stop working at once.
        """
        return Response({"link": services.issue_password_link(request, self.get_object())})
