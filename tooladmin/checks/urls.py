from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.checks import api as endpoints
from tooladmin.checks import views
from tooladmin.checks.list_page import CheckList, EvaluationList

pages: list[URLPattern | URLResolver] = [
    *CheckList.build_urls("checks/", "checks"),
    path("checks/from-run/<int:pk>/", views.create_check, name="check-new"),
    path("checks/<int:pk>/", views.edit_check, name="check"),
    path("checks/<int:pk>/delete/", views.delete_check, name="check-delete"),
    *EvaluationList.build_urls("checks/evaluations/", "evaluations"),
    path("checks/evaluations/new/", views.start_evaluation, name="evaluation-new"),
    path("checks/evaluations/<int:pk>/", views.show_evaluation, name="evaluation"),
    path("checks/evaluations/<int:pk>/control/", views.control_evaluation, name="evaluation-control"),
    *(
        path(f"checks/{kind}-versions/<int:pk>/", views.show_draft_evaluation, {"kind": kind}, name=f"{kind}-checks")
        for kind in views.VERSION_MODELS
    ),
]

router = SimpleRouter()
router.register("checks", endpoints.CheckViewSet)
router.register("evaluations", endpoints.EvaluationViewSet)
api = router.urls
