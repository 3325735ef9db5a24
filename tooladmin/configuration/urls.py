from django.urls import URLPattern, URLResolver, path

from tooladmin.configuration import views
from tooladmin.configuration.api import ExportView, ImportView, ToolImportView

pages: list[URLPattern | URLResolver] = [
    path("export/", views.download_export, name="export"),
    path("tools/restore/", views.import_configuration, name="restore"),
    path("tools/import/", views.import_tools, name="import"),
]

api: list[URLPattern | URLResolver] = [
    path("export/", ExportView.as_view()),
    path("import/", ImportView.as_view()),
    path("tools/import/", ToolImportView.as_view()),
]
