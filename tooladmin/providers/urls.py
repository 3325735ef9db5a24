from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.common.api import ID_REGEX
from tooladmin.providers import views
from tooladmin.providers.api import ProfileViewSet, ProviderViewSet
from tooladmin.providers.list_page import ProviderList

pages: list[URLPattern | URLResolver] = [
    *ProviderList.build_urls("providers/", "providers"),
    path("providers/new/", views.edit_provider, name="provider-new"),
    path("providers/new/test/", views.test_connection, name="provider-test"),
    path("providers/<int:pk>/", views.edit_provider, name="provider"),
    path("providers/<int:pk>/test/", views.test_connection, name="provider-test"),
    path("providers/<int:pk>/retire/", views.retire_provider, name="provider-retire"),
    path("providers/<int:pk>/models/", views.list_models, name="provider-models"),
    path("providers/<int:provider_pk>/profiles/new/", views.edit_profile, name="profile-new"),
    path("providers/<int:provider_pk>/profiles/<int:pk>/", views.edit_profile, name="profile"),
    path("providers/<int:provider_pk>/profiles/<int:pk>/delete/", views.delete_profile, name="profile-delete"),
]

router = SimpleRouter()
router.register("providers", ProviderViewSet)
router.register(f"providers/(?P<provider_id>{ID_REGEX})/profiles", ProfileViewSet)
api = router.urls
