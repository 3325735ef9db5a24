from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.secrets import views
from tooladmin.secrets.api import SecretViewSet
from tooladmin.secrets.list_page import SecretList

pages: list[URLPattern | URLResolver] = [
    *SecretList.build_urls("secrets/", "secrets"),
    path("secrets/new/", views.edit_secret, name="secret-new"),
    path("secrets/<int:pk>/", views.edit_secret, name="secret"),
    path("secrets/<int:pk>/delete/", views.delete_secret, name="secret-delete"),
]

router = SimpleRouter()
router.register("secrets", SecretViewSet)
api = router.urls
