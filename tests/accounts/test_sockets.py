"""An open socket closes when its session or token is revoked."""

import pytest
from django.test import Client
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from chat.accounts.models import ApiToken
from tests.accounts.actions import NEW_PASSWORD_FIELDS
from tests.conftest import PASSWORD


def open_socket(server, chat, **headers):
    url = f"{server.url.replace('http', 'ws')}/ws/conversations/{chat.conversation.pk}/"
    return connect(url, additional_headers=headers, proxy=None)


def assert_socket_closes(socket):
    with pytest.raises(ConnectionClosed):
        while True:
            socket.recv(timeout=5)


@pytest.mark.parametrize("cause", ["logout", "password", "deactivation", "deletion"])
def test_socket_closes_when_its_session_ends(server, create_chat, client, owner, admin, create_api_client, cause):
    other_client = Client()
    for test_client in (client, other_client):
        test_client.force_login(owner)
    actions = {
        "logout": lambda: client.post("/accounts/logout/"),
        "password": lambda: other_client.post("/accounts/security/", {"oldpassword": PASSWORD, **NEW_PASSWORD_FIELDS}),
        "deactivation": lambda: create_api_client(admin).patch(f"/api/users/{owner.pk}/", {"is_active": False}),
        "deletion": lambda: create_api_client(admin).delete(f"/api/users/{owner.pk}/"),
    }
    with open_socket(
        server, create_chat(), Cookie=f"sessionid={client.session.session_key}", Origin=server.url
    ) as socket:
        socket.recv(timeout=5)
        actions[cause]()
        assert_socket_closes(socket)


def test_socket_closes_when_its_token_is_revoked(server, create_chat, client, owner):
    client.force_login(owner)
    with open_socket(server, create_chat(), Authorization=f"Bearer {ApiToken.issue_token(owner, 'Reports')}") as socket:
        socket.recv(timeout=5)
        client.post(f"/accounts/tokens/{ApiToken.objects.get().pk}/revoke/")
        assert_socket_closes(socket)
