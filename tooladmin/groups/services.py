"""Changes to groups, for the dashboard and the API alike."""

from typing import Any

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.utils.translation import gettext as _
from rest_framework import serializers

from chat.core.errors import Conflict
from chat.llm.parts import Json
from chat.models import Assistant, Tool
from tooladmin.common import persistence
from tooladmin.common.persistence import SavingSerializer
from tooladmin.common.serializer_fields import MAX_INTEGER


class MembersField(serializers.ManyRelatedField):
    def to_internal_value(self, data: Any) -> list[Any]:
        """Load the users in one query. The base class makes one for each id, and is left to report errors."""
        if isinstance(data, list) and all(type(pk) is int and 0 < pk <= MAX_INTEGER for pk in data):
            users = User.objects.in_bulk(data)
            if len(users) == len(set(data)):
                return list(users.values())
        return list(super().to_internal_value(data))


class GroupSerializer(SavingSerializer, serializers.ModelSerializer):
    members = MembersField(
        source="user_set", child_relation=serializers.PrimaryKeyRelatedField(queryset=User.objects), required=False
    )

    class Meta:
        model = Group
        fields = ["id", "name", "members"]

    def get_audit_detail(self, before: Json, after: Json) -> Json:
        old_ids, new_ids = set(before.get("members", ())), set(after["members"])
        usernames = User.objects.order_by("username").values_list("username", flat=True)
        return {
            "added": list(usernames.filter(pk__in=new_ids - old_ids)),
            "removed": list(usernames.filter(pk__in=old_ids - new_ids)),
        }


@transaction.atomic
def delete_group(actor: User, group: Group) -> None:
    # A tool or assistant without groups is open to everyone, so deleting its group could widen access.
    if names := ", ".join(str(restricted_object) for restricted_object in get_restricted_objects(group)):
        raise Conflict(_("This group decides who may use %(names)s. Remove it there first.") % {"names": names})
    persistence.delete_instance(group, actor)


def get_restricted_objects(group: Group) -> list[Assistant | Tool]:
    return [
        *Assistant.objects.filter(groups=group, retired_at=None),
        *Tool.objects.filter(groups=group, retired_at=None),
    ]
