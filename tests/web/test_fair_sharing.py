"""One member against a real server: request bodies, threads and sockets."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from django.urls import resolve
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from chat.accounts import access
from chat.accounts.models import ApiToken
from chat.core.limits import MEGABYTE, limits
from chat.project import asgi_handler
from chat.web.socket import consumer
from tests.support.subprocesses import wait_until


def create_headers(user):
    return {"Authorization": f"Bearer {ApiToken.issue_token(user, 'test')}"} if user else {}


@pytest.fixture
def http_client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=20, verify=False) as client:
        yield client


def send_head(server, path, headers):
    """Return a connection on which a POST's headers, and none of its body, have been sent."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=20)
    header_lines = "".join(f"{name}: {value}\r\n" for name, value in {"Host": "localhost", **headers}.items())
    connection.sendall(f"POST {path} HTTP/1.1\r\n{header_lines}\r\n".encode())
    return connection


@pytest.mark.parametrize(
    ("path", "content_type", "user_fixture", "expected_status"),
    [
        ("/api/conversations/1/messages/", "application/json", "owner", 413),
        ("/api/conversations/1/messages/", "application/json", "admin", 413),
        ("/api/conversations/", "multipart/form-data; boundary=b", "owner", 413),
        ("/api/attachments/", "application/json", "owner", 413),
        ("/api/attachments/", "multipart/form-data; boundary=b", None, 401),
        ("/api/tools/import/", "application/json", "owner", 403),
        ("/accounts/login/", "application/x-www-form-urlencoded", None, 413),
    ],
)
def test_oversized_body_is_rejected_before_it_is_read(
    server, request, path, content_type, user_fixture, expected_status
):
    user = user_fixture and request.getfixturevalue(user_fixture)
    headers = {**create_headers(user), "Content-Type": content_type, "Content-Length": 3 * MEGABYTE}
    with send_head(server, path, headers) as connection:
        assert connection.recv(12) == b"HTTP/1.1 %d" % expected_status


def test_chunked_body_is_rejected_with_the_limit_in_the_message(http_client, owner):
    response = http_client.post(
        "/api/conversations/", content=iter([b" " * MEGABYTE] * 3), headers=create_headers(owner)
    )
    assert response.status_code == 413
    assert response.json() == {"detail": "The request is too large: the limit is 2.0\xa0MB."}


def test_uploads_and_imports_may_exceed_the_request_limit(http_client, owner, admin):
    files = {"file": ("notes.txt", b"word " * MEGABYTE)}
    assert http_client.post("/api/attachments/", files=files, headers=create_headers(owner)).status_code == 201
    response = http_client.post("/api/import/", json={"padding": " " * 3 * MEGABYTE}, headers=create_headers(admin))
    assert response.status_code == 400


@pytest.mark.parametrize("path", [*asgi_handler.UPLOAD_PATHS, *sorted(asgi_handler.ADMIN_IMPORT_PATHS)])
def test_large_body_path_is_a_route(path):
    assert resolve(path).func


def test_stalled_body_times_out(server, owner, monkeypatch):
    monkeypatch.setattr(asgi_handler, "IDLE_TIMEOUT_SECONDS", 0.1)
    with send_head(server, "/api/conversations/", {**create_headers(owner), "Content-Length": 10}) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_user_with_many_tokens_cannot_occupy_every_request_thread(http_client, owner, outsider, monkeypatch):
    release_event, blocked_requests, list_conversations = threading.Event(), [], access.get_user_conversations

    def block_owner(user):
        if user == owner:
            blocked_requests.append(user)
            release_event.wait(30)
        return list_conversations(user)

    monkeypatch.setattr(access, "get_user_conversations", block_owner)
    with ThreadPoolExecutor(20) as clients:
        futures = [
            clients.submit(http_client.get, "/api/conversations/", headers=create_headers(owner)) for _ in range(20)
        ]
        try:
            wait_until(lambda: len(blocked_requests) >= 2)
            assert http_client.get("/api/conversations/", headers=create_headers(outsider)).status_code == 200
            assert len(blocked_requests) == 2
        finally:
            release_event.set()
    assert {future.result().status_code for future in futures} == {200}


def test_sockets_are_limited_for_members_but_not_superusers(server, create_chat, admin, monkeypatch):
    monkeypatch.setattr(limits, "sockets", 2)
    member_chat, admin_chat = create_chat(), create_chat(user=admin)
    with ExitStack() as open_sockets:

        def open_socket(chat):
            url = f"ws{server.url[4:]}/ws/conversations/{chat.conversation.pk}/?format=json"
            connection = connect(url, proxy=None, additional_headers=create_headers(chat.user))
            assert "state" in open_sockets.enter_context(connection).recv(timeout=15)
            return connection

        connections = [open_socket(chat) for chat in [member_chat] * 2 + [admin_chat] * 3]
        with pytest.raises(ConnectionClosed, match=r"4429.*Too many chats are open"):
            open_socket(member_chat)
        connections[0].close()
        wait_until(lambda: consumer._socket_counts[member_chat.user.pk] == 1)
        open_socket(member_chat)
