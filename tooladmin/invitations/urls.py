from django.urls import URLPattern, URLResolver, path
from rest_framework.routers import SimpleRouter

from tooladmin.invitations import views
from tooladmin.invitations.api import InvitationViewSet
from tooladmin.invitations.list_page import InvitationList

pages: list[URLPattern | URLResolver] = [
    path("users/invitations/", views.list_invitations, name="invitations"),
    InvitationList.build_bulk_url("users/invitations/"),
]

router = SimpleRouter()
router.register("invitations", InvitationViewSet)
api = router.urls
