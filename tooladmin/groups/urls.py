from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.groups import views
from tooladmin.groups.api import GroupViewSet
from tooladmin.groups.list_page import GroupList

pages: list[URLPattern | URLResolver] = [
    *GroupList.build_urls("groups/", "groups"),
    path("groups/new/", views.edit_group, name="group_new"),
    path("groups/<int:pk>/", views.edit_group, name="group"),
    path("groups/<int:pk>/delete/", views.delete_group, name="group_delete"),
]

router = SimpleRouter()
router.register("groups", GroupViewSet)
api = router.urls
