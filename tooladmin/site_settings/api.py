from typing import Any

from rest_framework.response import Response
from rest_framework.views import APIView

from chat.models import SiteSettings
from chat.web.api.base import IsAdmin
from tooladmin.common import persistence
from tooladmin.site_settings.services import SiteSettingsSerializer


class SettingsView(APIView):
    """The site's settings, for admins."""

    permission_classes = [IsAdmin]
    serializer_class = SiteSettingsSerializer

    def get(self, request: Any) -> Response:
        return Response(SiteSettingsSerializer(SiteSettings.load()).data)

    def patch(self, request: Any) -> Response:
        persistence.save_instance(SiteSettingsSerializer, request.user, request.data, SiteSettings.load())
        return self.get(request)
