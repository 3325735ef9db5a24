from django.urls import URLPattern, URLResolver, path

from tooladmin.site_settings import views
from tooladmin.site_settings.api import SettingsView

pages: list[URLPattern | URLResolver] = [
    path("settings/", views.edit_settings, name="settings"),
]

api: list[URLPattern | URLResolver] = [path("settings/", SettingsView.as_view())]
