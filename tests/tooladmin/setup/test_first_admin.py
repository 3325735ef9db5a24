import re

import pytest
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.test import Client

from chat.core.errors import Conflict
from chat.core.signals import server_starting
from tooladmin.models.setup import SetupLink
from tooladmin.setup import first_admin

pytestmark = pytest.mark.django_db

PASSWORD = "correct horse 9"
FORM_DATA = {"username": "first", "email": "", "password": PASSWORD, "password_confirmation": PASSWORD}


def issue_setup_link():
    lines = []
    server_starting.send(sender=None, url="http://testserver", write_line=lines.append)
    match = re.search(r"http://testserver\S+", "\n".join(lines))
    return match and match[0]


def test_the_link_creates_an_admin_and_signs_them_in(client):
    response = client.post(issue_setup_link(), FORM_DATA, follow=True)
    assert "Choose a model" in response.text
    admin = User.objects.get()
    assert admin.is_superuser and admin.check_password(PASSWORD)
    assert issue_setup_link() is None


def test_using_one_setup_link_invalidates_all(client):
    first_link, second_link = issue_setup_link(), issue_setup_link()
    assert first_link != second_link
    assert not any(link.digest in first_link + second_link for link in SetupLink.objects.all())
    assert client.post(first_link, FORM_DATA).status_code == 302
    User.objects.update(is_active=False)
    for link in (first_link, second_link):
        assert Client().post(link, FORM_DATA | {"username": "second"}).status_code == 404
    assert Client().get(issue_setup_link()).status_code == 200


def test_invalid_link_creates_no_user(client):
    response = client.post(issue_setup_link()[:-2] + "/", FORM_DATA)
    assert response.status_code == 404 and "copied all of it" in response.text
    assert not User.objects.exists()


def test_link_is_invalid_once_an_admin_exists(client):
    link = issue_setup_link()
    User.objects.create_superuser("other", password=PASSWORD)
    assert "already has an admin" in client.post(link, FORM_DATA).text
    with pytest.raises(Conflict):
        first_admin.create_admin("late", "", PASSWORD)


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"password": "password", "password_confirmation": "password"}, "too common"),
        ({"password_confirmation": "something else"}, "differ"),
        ({"username": "two words"}, "valid username"),
        ({"username": "Owner"}, "Another account has this username"),
        ({"email": "owner@example.test"}, "Another account has this email"),
    ],
)
def test_validation_error_preserves_input_and_link(client, owner, changes, expected_error):
    link = issue_setup_link()
    response = client.post(link, FORM_DATA | changes)
    assert expected_error in response.text and "no-store" in response["Cache-Control"]
    assert all(f'value="{value}"' in response.text for value in (FORM_DATA | changes).values() if value)
    assert client.post(link, FORM_DATA).status_code == 302


def test_an_admin_with_only_a_token_can_be_given_a_password(client):
    admin = User.objects.create_superuser("first", "first@example.test")
    client.post(issue_setup_link(), FORM_DATA)
    admin.refresh_from_db()
    assert admin.check_password(PASSWORD) and admin.email == "first@example.test"


def test_sso_admin_counts_only_while_sso_is_configured(settings):
    SocialAccount.objects.create(user=User.objects.create_superuser("first"), provider="sso", uid="1")
    assert first_admin.is_needed()
    settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {}}
    assert not first_admin.is_needed()


def test_the_login_page_points_to_the_link_without_showing_it(client):
    link = issue_setup_link()
    page = client.get("/accounts/login/").text
    assert "one-time link" in page and link.split("/")[-2] not in page
    Client().post(link, FORM_DATA)
    assert "one-time link" not in client.get("/accounts/login/").text
