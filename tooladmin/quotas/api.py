from chat.models import Quota
from chat.web.api.base import get_user
from tooladmin.common.api import SavingViewSet
from tooladmin.quotas import services


class QuotaViewSet(SavingViewSet):
    """Limits on what users may spend."""

    queryset = Quota.objects.order_by("pk")
    serializer_class = services.QuotaSerializer

    def perform_destroy(self, instance: Quota) -> None:
        services.delete_quota(get_user(self.request), instance)
