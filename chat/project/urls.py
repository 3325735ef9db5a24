from django.urls import include, path

urlpatterns = [
    path("api/", include("chat.web.api.urls")),
    path("", include("chat.web.pages.urls")),
    path("", include("chat.web.accounts.urls")),
    path("", include("tooladmin.urls")),
]
