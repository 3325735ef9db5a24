from chat.models import Secret
from tooladmin.common.api import ConfigurationViewSet
from tooladmin.secrets import services


class SecretViewSet(ConfigurationViewSet):
    """Tools' credentials, for admins. A value can be written but never read."""

    queryset = Secret.objects.order_by("name")
    serializer_class = services.SecretSerializer
    remove_instance = staticmethod(services.delete_secret)
