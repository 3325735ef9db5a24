"""A user's own account in the API."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, mixins, serializers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from chat.accounts import identity, preferences, tokens
from chat.accounts.models import ApiToken, Profile
from chat.accounts.roles import Role, get_role
from chat.web.api.base import get_user, validate_data


class VerifiedField(serializers.BooleanField):
    """Named `username_verified` or `email_verified`. Its source object is a `User` or has one as `user`."""

    def get_attribute(self, instance: Any) -> bool:
        return identity.is_verified(getattr(instance, "user", instance), str(self.field_name).removesuffix("_verified"))


class MeSerializer(serializers.ModelSerializer):
    id = serializers.IntegerField(source="user_id", read_only=True)
    username = serializers.CharField(source="user.username", read_only=True)
    email = serializers.CharField(source="user.email", read_only=True)
    username_verified = VerifiedField(read_only=True)
    email_verified = VerifiedField(read_only=True)
    role = serializers.SerializerMethodField()

    class Meta:
        model = Profile
        fields = ["id", "username", "email", "username_verified", "email_verified", "role", "language", "theme"]

    def get_role(self, profile: Profile) -> Role:
        return get_role(profile.user)


class CurrentUserView(generics.RetrieveUpdateAPIView):
    """Who this token belongs to, and their preferences."""

    serializer_class = MeSerializer
    http_method_names = ["get", "patch"]

    def get_object(self) -> Profile:
        return preferences.get_profile(get_user(self.request))


class TokenSerializer(serializers.ModelSerializer):
    class Meta:
        model = ApiToken
        fields = ["id", "name", "created_at", "last_active_on"]
        read_only_fields = ["last_active_on"]


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown only once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]


class TokenViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """Your own API tokens."""

    queryset = ApiToken.objects.none()
    serializer_class = TokenSerializer

    def get_queryset(self) -> QuerySet[ApiToken]:
        return tokens.get_user_tokens(get_user(self.request))

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        token, secret = tokens.create_token(get_user(request), validate_data(TokenSerializer, request.data)["name"])
        return Response({**TokenSerializer(token).data, "token": secret}, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: ApiToken) -> None:
        tokens.revoke_token(instance)
