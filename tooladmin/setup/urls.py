from django.urls import URLPattern, URLResolver, path

from tooladmin.setup import views

pages: list[URLPattern | URLResolver] = [
    path("setup/", views.choose_model, name="setup"),
    path("setup/admin/<token>/", views.create_admin, name="setup-admin"),
    path("setup/test/", views.test_connection, name="setup-test"),
    path("setup/models/", views.list_models, name="setup-models"),
    path("setup/progress/", views.show_progress, name="setup-progress"),
    path("setup/cancel/", views.cancel_setup, name="setup-cancel"),
]
api: list[URLPattern | URLResolver] = []
