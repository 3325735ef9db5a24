from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.common.version_views import build_version_urls
from tooladmin.tools import api as endpoints
from tooladmin.tools.list_page import ToolList
from tooladmin.tools.services import ToolSerializer
from tooladmin.tools.views import editor, examples, mcp

pages: list[URLPattern | URLResolver] = [
    *ToolList.build_urls("tools/", "tools"),
    path("tools/new/", editor.edit_tool, name="tool-new"),
    path("tools/check/", editor.validate_tool, name="tool-check"),
    path("tools/test/", editor.test_tool, name="tool-test"),
    path("tools/try/", editor.try_tool, name="tool-try"),
    path("tools/mcp/", mcp.connect_server, name="tool-mcp"),
    path("tools/ready-made/", examples.show_catalog, name="tool-catalog"),
    path("tools/<int:pk>/", editor.edit_tool, name="tool"),
    path("tools/<int:pk>/review/", mcp.review_change, name="tool-review"),
    *build_version_urls(ToolSerializer),
]

router = SimpleRouter()
router.register("tools", endpoints.ToolViewSet)
api: list[URLPattern | URLResolver] = [
    path("tools/test/", endpoints.TestView.as_view()),
    path("tools/try/", endpoints.TryView.as_view()),
    path("tools/discover/", endpoints.DiscoverView.as_view()),
    *router.urls,
]
