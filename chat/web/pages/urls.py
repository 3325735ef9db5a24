from django.urls import path

from chat.web.pages import fragments, message_content, views

app_name = "chat"
urlpatterns = [
    path("", views.show_new_chat, name="home"),
    path("c/<int:pk>/", views.show_conversation, name="conversation"),
    path("c/<int:pk>/turns/", fragments.list_turns, name="turns"),
    path("c/list/", fragments.list_conversations, name="list"),
    path("c/<int:pk>/controls/", fragments.show_controls, name="controls"),
    path("c/messages/<int:pk>/", message_content.show_own_content, name="message-content"),
    path("c/calls/<int:pk>/", fragments.show_call_details, name="call"),
    path("c/questions/<int:pk>/answer/", fragments.show_answer_text, name="answer-text"),
    path("c/questions/<int:pk>/writes/", fragments.show_writes_warning, name="writes"),
]
