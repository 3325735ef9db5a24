from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.users import views
from tooladmin.users.api import UserViewSet
from tooladmin.users.list_page import UserList

pages: list[URLPattern | URLResolver] = [
    *UserList.build_urls("users/", "users"),
    path("users/new/", views.edit_user, name="user_new"),
    path("users/<int:pk>/", views.edit_user, name="user"),
    path("users/<int:pk>/password-link/", views.issue_password_link, name="user_password_link"),
    path("users/<int:pk>/verify/", views.verify_user, name="user_verify"),
    path("users/<int:pk>/delete/", views.delete_user, name="user_delete"),
]

router = SimpleRouter()
router.register("users", UserViewSet)
api = router.urls
