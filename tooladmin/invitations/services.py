"""Invitations, shared by the dashboard and the API."""

import secrets
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from rest_framework import serializers

from chat.accounts import invitations, public_urls
from chat.accounts.access import SignedInRequest
from chat.accounts.adapters import send_mail
from chat.accounts.forms import DUPLICATE_EMAIL_MESSAGE
from chat.accounts.models import Invitation, hash_token
from chat.llm.parts import Json
from tooladmin.common import persistence
from tooladmin.common.persistence import SavingSerializer


@dataclass(frozen=True)
class IssuedInvitation:
    invitation: Invitation
    link: str
    is_mailed: bool


def get_pending_invitations() -> QuerySet[Invitation]:
    return Invitation.filter_pending().select_related("invited_by").prefetch_related("groups")


class InvitationSerializer(SavingSerializer, serializers.ModelSerializer):
    class Meta:
        model = Invitation
        fields = ["id", "email", "role", "groups", "invited_by", "expires_at"]
        read_only_fields = ["invited_by", "expires_at"]

    def validate_email(self, email: str) -> str:
        if invitations.find_user_by_email(email.lower()):
            raise serializers.ValidationError(str(DUPLICATE_EMAIL_MESSAGE))
        return email.lower()

    def create(self, validated_data: Json) -> Invitation:
        if email := validated_data.get("email"):
            Invitation.objects.filter(email=email).delete()
        return super().create(
            validated_data | {"invited_by": self.context["author"], "digest": hash_token(self.context["token"])}
        )

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        return {"role": after["role"], "groups": [group.name for group in self.validated_data.get("groups", ())]}


def issue_invitation(request: SignedInRequest, data: Any) -> IssuedInvitation:
    """Create an invitation, replacing an earlier one to the same address, and mail it if possible."""
    actor, token = request.user, secrets.token_urlsafe(32)
    invitation = persistence.save_instance(InvitationSerializer, actor, data, token=token)
    link = public_urls.build_public_url(request, "accounts:invitation", token)
    context = {"name": actor.get_full_name() or actor.username, "link": link}
    can_mail = invitation.email and settings.TOOLCHAT_SENDS_MAIL
    return IssuedInvitation(
        invitation, link, bool(can_mail and send_mail(request, "accounts/mail/invitation", invitation.email, context))
    )


def withdraw_invitation(actor: User, invitation: Invitation) -> None:
    persistence.delete_instance(invitation, actor, "withdrawn")
