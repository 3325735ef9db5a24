from django.urls import URLPattern, URLResolver, path

from tooladmin.logs import api as endpoints
from tooladmin.logs import views
from tooladmin.logs.export import FORMATS
from tooladmin.logs.list_page import AuditList, ConversationList

pages: list[URLPattern | URLResolver] = [
    *ConversationList.build_urls("log/", "log"),
    *(
        path(f"log/export.{extension}", views.download_export, {"export_format": extension}, name=f"log-{extension}")
        for extension in FORMATS
    ),
    path("log/<int:pk>/", views.show_conversation, name="log-conversation"),
    path("log/<int:pk>/flag/", views.set_flag, name="log-flag"),
    path("log/<int:pk>/notes/", views.add_note, name="log-notes"),
    path("log/notes/<int:pk>/delete/", views.delete_note, name="log-note-delete"),
    path("log/attempts/<int:pk>/", views.show_attempt, name="log-attempt"),
    path("log/attempts/<int:pk>/request.json", views.download_request_body, name="log-request"),
    path("log/calls/<int:pk>/", views.show_call, name="log-call"),
    path("log/messages/<int:pk>/", views.show_message_content, name="log-message-content"),
    path("log/calls/<int:pk>/card/", views.show_call_card, name="log-call-card"),
    AuditList.build_url("audit/", "audit"),
]

api: list[URLPattern | URLResolver] = [
    path("logs/conversations/", endpoints.ConversationListView.as_view()),
    *(
        path(f"logs/export.{extension}", endpoints.ExportView.as_view(), {"export_format": extension})
        for extension in FORMATS
    ),
    path("logs/conversations/<int:pk>/", endpoints.TranscriptView.as_view()),
    path("logs/conversations/<int:pk>/flag/", endpoints.FlagView.as_view()),
    path("logs/conversations/<int:pk>/notes/", endpoints.NoteListView.as_view()),
    path("logs/notes/<int:pk>/", endpoints.NoteView.as_view()),
    path("logs/attempts/<int:pk>/", endpoints.AttemptView.as_view()),
    path("logs/attempts/<int:pk>/request.json", endpoints.AttemptBodyView.as_view()),
    path("logs/tool-calls/<int:pk>/", endpoints.ToolCallView.as_view()),
    path("audit/", endpoints.AuditLogView.as_view()),
]
