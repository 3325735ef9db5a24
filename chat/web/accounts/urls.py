"""Account routes. Only the allauth views in use are mounted, under the URL names that allauth reverses."""

from allauth.account import views as allauth
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from chat.accounts import sso
from chat.web.accounts import api, email_confirmation, views

sign_in_patterns = [
    path("login/", allauth.login, name="account_login"),
    path("logout/", allauth.logout, name="account_logout"),
    path("inactive/", allauth.account_inactive, name="account_inactive"),
    path("signup/", allauth.signup, name="account_signup"),
    path("password/reset/", views.reset_password, name="account_reset_password"),
    path("password/reset/done/", allauth.password_reset_done, name="account_reset_password_done"),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        allauth.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("oidc/<slug:provider_id>/login/", sso.start_login, name="openid_connect_login"),
    path("oidc/<slug:provider_id>/login/callback/", oidc.callback, name="openid_connect_callback"),
]
account_patterns = [
    path("", views.edit_preferences, name="preferences"),
    path("security/", views.show_security, name="security"),
    path("email/confirm/", email_confirmation.send_confirmation, name="send_confirmation"),
    path("email/confirm/<token>/", email_confirmation.confirm_email, name="confirm_email"),
    path("tokens/", views.list_tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", views.revoke_token, name="revoke_token"),
    path("invitation/<token>/", views.open_invitation, name="invitation"),
]
router = SimpleRouter()
router.register("tokens", api.TokenViewSet)

urlpatterns = [
    path("accounts/", include(sign_in_patterns)),
    path("accounts/", include((account_patterns, "accounts"))),
    path("api/me/", api.CurrentUserView.as_view()),
    path("api/", include(router.urls)),
]
