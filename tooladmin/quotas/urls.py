from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.quotas import views
from tooladmin.quotas.api import QuotaViewSet
from tooladmin.quotas.list_page import QuotaList

pages: list[URLPattern | URLResolver] = [
    *QuotaList.build_urls("quotas/", "quotas"),
    path("quotas/new/", views.edit_quota, name="quota_new"),
    path("quotas/<int:pk>/", views.edit_quota, name="quota"),
    path("quotas/<int:pk>/delete/", views.delete_quota, name="quota_delete"),
]

router = SimpleRouter()
router.register("quotas", QuotaViewSet)
api = router.urls
