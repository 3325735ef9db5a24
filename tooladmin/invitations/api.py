from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.response import Response

from chat.accounts.models import Invitation
from chat.web.api.base import IsAdmin, get_user
from tooladmin.invitations import services


class NewInvitationSerializer(services.InvitationSerializer):
    link = serializers.URLField(read_only=True, help_text="Shown only once.")
    mailed = serializers.BooleanField(read_only=True)

    class Meta(services.InvitationSerializer.Meta):
        fields = [*services.InvitationSerializer.Meta.fields, "link", "mailed"]


class InvitationViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """Invitations that are not yet accepted."""

    permission_classes = [IsAdmin]
    queryset = Invitation.objects.none()
    serializer_class = services.InvitationSerializer

    def get_queryset(self) -> QuerySet[Invitation]:
        return services.get_pending_invitations()

    @extend_schema(responses={201: NewInvitationSerializer})
    def create(self, request: Any) -> Response:
        issued = services.issue_invitation(request, request.data)
        representation = self.get_serializer(issued.invitation).data
        return Response({**representation, "link": issued.link, "mailed": issued.is_mailed}, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: Invitation) -> None:
        services.withdraw_invitation(get_user(self.request), instance)
