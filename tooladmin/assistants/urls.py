from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.assistants import views
from tooladmin.assistants.api import AssistantViewSet
from tooladmin.assistants.list_page import AssistantList
from tooladmin.assistants.services import AssistantSerializer
from tooladmin.common.version_views import build_version_urls

pages: list[URLPattern | URLResolver] = [
    *AssistantList.build_urls("assistants/", "assistants"),
    path("assistants/new/", views.edit_assistant, name="assistant-new"),
    path("assistants/<int:pk>/", views.edit_assistant, name="assistant"),
    *build_version_urls(AssistantSerializer),
]

router = SimpleRouter()
router.register("assistants", AssistantViewSet)
api = router.urls
