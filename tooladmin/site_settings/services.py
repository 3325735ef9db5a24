from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.llm.parts import Json
from chat.models import Conversation, Provider, SiteSettings
from tooladmin.common.persistence import SavingSerializer
from tooladmin.common.serializer_fields import PositiveIntegerField, ReferenceField

MAX_RETENTION_DAYS = 36_500


class SiteSettingsSerializer(SavingSerializer, serializers.ModelSerializer):
    retention_days = PositiveIntegerField(required=False, allow_null=True, max_value=MAX_RETENTION_DAYS)
    title_provider = ReferenceField(queryset=Provider.objects.filter(retired_at=None), required=False, allow_null=True)

    class Meta:
        model = SiteSettings
        exclude = ["id"]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        provider, model = (attrs.get(name, getattr(self.instance, name)) for name in ("title_provider", "title_model"))
        if provider and not model:
            raise serializers.ValidationError({"title_model": [_("Name the model that writes titles.")]})
        return attrs if provider else attrs | {"title_model": ""}

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        return after


def get_expired_conversations(retention_days: int) -> QuerySet[Conversation]:
    return Conversation.objects.filter(updated_at__lt=timezone.now() - timedelta(retention_days), erased=False)
