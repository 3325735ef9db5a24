from django.urls import path

from chat.web.api import conversations, feedback, files, openapi, runs, search

urlpatterns = [
    path("schema/", openapi.show_schema, name="api-schema"),
    path("docs/", openapi.show_reference, name="api-docs"),
    path("conversations/", conversations.ConversationListView.as_view()),
    path("conversations/import/", files.ImportView.as_view(), name="api-conversation-import"),
    path("conversations/search/", search.SearchView.as_view()),
    path("conversations/<int:pk>/", conversations.ConversationDetailView.as_view()),
    path("conversations/<int:pk>/messages/", conversations.MessageListView.as_view()),
    path("conversations/<int:pk>/resume/", conversations.ResumeView.as_view()),
    path("conversations/<int:pk>/export/<str:kind>/", files.ExportView.as_view(), name="api-conversation-export"),
    path("attachments/", files.UploadView.as_view(), name="api-attachments"),
    path("attachments/<int:pk>/", files.AttachmentDetailView.as_view()),
    path("attachments/<int:pk>/content/", files.AttachmentContentView.as_view(), name="api-attachment-content"),
    path("messages/<int:pk>/feedback/", feedback.FeedbackView.as_view()),
    path("messages/<int:pk>/regenerate/", conversations.RegenerateView.as_view()),
    path("messages/<int:pk>/show/", conversations.ShowBranchView.as_view()),
    path("runs/<int:pk>/", runs.RunDetailView.as_view()),
    path("runs/<int:pk>/cancel/", runs.CancelRunView.as_view()),
    path("tool-calls/<int:pk>/approve/", runs.ApproveCallView.as_view()),
    path("tool-calls/<int:pk>/deny/", runs.DenyCallView.as_view()),
]
