from django.contrib.auth.models import Group

from chat.web.api.base import get_user
from tooladmin.common.api import SavingViewSet
from tooladmin.groups import services


class GroupViewSet(SavingViewSet):
    """Groups of users. One that an assistant or a tool names cannot be deleted."""

    queryset = Group.objects.prefetch_related("user_set").order_by("name")
    serializer_class = services.GroupSerializer

    def perform_destroy(self, instance: Group) -> None:
        services.delete_group(get_user(self.request), instance)
