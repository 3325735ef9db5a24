from django.contrib.auth import get_user
from django.contrib.auth.models import User

from chat.accounts import identity
from tests.conftest import PASSWORD

NEW_PASSWORD = "quite another password"
NEW_PASSWORD_FIELDS = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}


def sign_in(client, login, password=PASSWORD):
    return client.post("/accounts/login/", {"login": login, "password": password})


def get_signed_in_username(client):
    """Return an empty string if `client` is not signed in."""
    return get_user(client).get_username()


def set_password_by_link(client, link):
    response = client.get(link)
    return client.post(response.url, NEW_PASSWORD_FIELDS) if response.status_code == 302 else response


def get_verified_fields(user):
    user = User.objects.select_related("state").get(pk=user.pk)
    return [field for field in identity.VERIFIABLE_FIELDS if identity.is_verified(user, field)]
