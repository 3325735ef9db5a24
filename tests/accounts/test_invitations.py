import pytest
from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils import timezone

from chat.accounts import access
from chat.accounts.models import Invitation
from chat.core.signals import maintenance_due
from tests.accounts.actions import NEW_PASSWORD_FIELDS, get_signed_in_username


@pytest.fixture
def create_invitation(admin, create_api_client):
    return lambda **fields: create_api_client(admin).post("/api/invitations/", fields).json()


def sign_up(client, username="newcomer", **fields):
    return client.post("/accounts/signup/", {"username": username, **NEW_PASSWORD_FIELDS, **fields})


def test_sign_up_is_closed_by_default(client, db):
    assert "You need an invitation" in sign_up(client).text
    assert not User.objects.exists()


def test_open_sign_up_creates_a_member_and_requires_a_unique_email(client, owner, settings):
    settings.TOOLCHAT_OPEN_SIGNUP = True
    assert "Another account has this email" in sign_up(client, email="Owner@example.test").text
    sign_up(client, role="admin", is_superuser="on")
    assert not access.is_reviewer(User.objects.get(username=get_signed_in_username(client)))


def test_invitation_sets_role_groups_and_email(client, create_invitation):
    group = Group.objects.create(name="Support")
    client.get(create_invitation(email="New@example.test", role="reviewer", groups=[group.pk])["link"])
    sign_up(client, email="other@example.test")
    user = User.objects.get(username=get_signed_in_username(client))
    assert (user.email, list(user.groups.all())) == ("new@example.test", [group])
    assert access.is_reviewer(user)
    assert not access.is_admin(user)


def test_invitation_is_consumed_only_by_a_successful_sign_up(client, create_invitation):
    link, second_client = create_invitation()["link"], Client()
    second_client.get(link)
    client.get(link)
    assert 'value="newcomer"' in sign_up(client, password2="mistyped").text
    sign_up(client)
    sign_up(second_client, "latecomer")
    assert (get_signed_in_username(client), get_signed_in_username(second_client)) == ("newcomer", "")
    assert second_client.get(link).status_code == 404


@pytest.mark.parametrize(
    "invalidate_invitation",
    [
        lambda: Invitation.objects.update(expires_at=timezone.now()),
        lambda: Invitation.objects.all().delete(),
        lambda: User.objects.update(is_superuser=False),
        lambda: User.objects.update(is_active=False),
    ],
    ids=["expired", "withdrawn", "author demoted", "author deactivated"],
)
def test_invalidated_invitation_rejects_sign_up(client, create_invitation, invalidate_invitation):
    client.get(create_invitation(role="admin")["link"])
    invalidate_invitation()
    sign_up(client)
    assert User.objects.count() == 1


def test_invitation_is_emailed_and_replaces_the_previous_one(client, create_invitation, settings, mailoutbox):
    first = create_invitation(email="new@example.test")
    settings.TOOLCHAT_SENDS_MAIL = True
    second = create_invitation(email="new@example.test")
    assert (first["mailed"], second["mailed"]) == (False, True)
    assert second["link"] in mailoutbox[0].body
    assert client.get(first["link"]).status_code == 404


def test_invitation_for_an_existing_email_is_rejected(create_invitation, owner):
    assert create_invitation(email=owner.email) == {"email": ["Another account has this email address."]}


def test_maintenance_deletes_expired_invitations(create_invitation):
    expired, pending = create_invitation(), create_invitation()
    Invitation.objects.filter(pk=expired["id"]).update(expires_at=timezone.now())
    maintenance_due.send(None)
    assert Invitation.objects.get().pk == pending["id"]
