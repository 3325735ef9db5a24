from django.urls import path

from tooladmin.stats import api as endpoints
from tooladmin.stats import calls_page, views

pages = [
    path("", views.show_overview, name="overview"),
    path("calls/", calls_page.list_calls, name="calls"),
    path("reliability/", views.show_reliability, name="reliability"),
    path("reliability/routing/", views.show_routing, name="routing"),
]
api = [
    path("stats/models/", endpoints.ModelsView.as_view()),
    path("stats/tools/", endpoints.ToolsView.as_view()),
    path("stats/users/", endpoints.UsersView.as_view()),
    path("stats/usage/", endpoints.UsageView.as_view()),
    path("stats/routing/", endpoints.RoutingView.as_view()),
]
