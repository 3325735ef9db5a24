from django.contrib.auth.models import User
from django.utils.translation import gettext as _
from rest_framework import authentication, exceptions

from chat.accounts.models import ApiToken


class BearerAuthentication(authentication.TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        if user := ApiToken.find_owner(key):
            return user, None
        raise exceptions.AuthenticationFailed(
            _("This token is unknown or was revoked, or its owner must sign in through single sign-on again.")
        )
