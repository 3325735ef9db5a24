import json
from contextlib import contextmanager

import pytest
from django.test import Client
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from chat.accounts.models import ApiToken
from chat.conversations import services
from chat.core.events import LocalLayer
from chat.web.socket import watcher
from tests.support.chat_fixtures import build_weather_reply, wait_for_run
from tests.support.provider import BlockedReply, MockReply, ThrottledReply


@pytest.fixture
def open_socket(server):
    @contextmanager
    def connect_client(chat, user=None, **options):
        url = f"ws{server.url[4:]}/ws/conversations/{chat.conversation.pk}/?format=json"
        if user:
            options["additional_headers"] = {"Authorization": f"Bearer {ApiToken.issue_token(user, 'test')}"}
        with connect(url, proxy=None, **options) as socket:
            yield SocketClient(socket)

    return connect_client


class SocketClient:
    def __init__(self, socket):
        self.socket, self.text, self.state = socket, "", None

    def receive_until(self, predicate):
        while not predicate(self):
            frame = json.loads(self.socket.recv(timeout=15))
            if frame["type"] == "state":
                self.state = frame
            else:
                previous_text = "" if frame["type"] == "draft" else self.text
                self.text = previous_text + "".join(
                    delta["text"] for delta in frame["deltas"] if delta["kind"] == "text"
                )

    def receive_close_code(self):
        with pytest.raises(ConnectionClosed) as exception_info:
            self.receive_until(lambda _: False)
        return exception_info.value.rcvd.code


def is_run_completed(socket_client):
    return socket_client.state and socket_client.state["run"] and socket_client.state["run"]["status"] == "completed"


def create_session(user):
    client = Client()
    client.force_login(user)
    return client, {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}


def test_deltas_stream_and_a_late_socket_gets_a_snapshot(create_chat, open_socket):
    blocked_reply = BlockedReply(MockReply("ALPHA BETA OMEGA", chunk_size=2), after="ALPHA BETA")
    chat = create_chat(build_weather_reply("Omsk"), blocked_reply)
    with open_socket(chat, chat.user) as early_client:
        chat.send()
        early_client.receive_until(lambda client: client.text == "ALPHA BETA")
        with open_socket(chat, chat.user) as late_client:
            late_client.receive_until(lambda client: client.text == "ALPHA BETA")
            blocked_reply.release()
            for socket_client in (early_client, late_client):
                socket_client.receive_until(is_run_completed)
                assert socket_client.text == socket_client.state["messages"][-1]["text"] == "ALPHA BETA OMEGA"
                assert socket_client.state["messages"][1]["tool_calls"][0]["status"] == "ok"


def test_a_watcher_recovers_from_lost_events(create_chat, open_socket, monkeypatch):
    original_group_send = LocalLayer.group_send

    async def drop_some_events(layer, group, event):
        if event["type"] != "changed" and event.get("sequence") not in (1, 3):
            await original_group_send(layer, group, event)

    monkeypatch.setattr(watcher, "ACTIVE_POLL_SECONDS", 0.3)
    monkeypatch.setattr(LocalLayer, "group_send", drop_some_events)
    words = "".join(f"{number} " for number in range(40))
    chat = create_chat(ThrottledReply(MockReply(words, chunk_size=3), 0.02))
    with open_socket(chat, chat.user) as socket_client:
        socket_client.receive_until(lambda client: client.state)
        chat.send()
        socket_client.receive_until(is_run_completed)
    assert socket_client.text == words


def test_stalled_client_does_not_block_the_run_or_lose_text(create_chat, open_socket):
    text = "A long answer. " * 100_000
    chat = create_chat(ThrottledReply(MockReply(text, chunk_size=100_000), 0.06))
    with open_socket(chat, chat.user, max_queue=1, max_size=None) as socket_client:
        socket_client.receive_until(lambda _: socket_client.state)
        chat.send_and_wait()
        socket_client.receive_until(lambda _: is_run_completed(socket_client) and len(socket_client.text) >= len(text))
    assert socket_client.text == chat.texts[-1] == text
    assert socket_client.state["omitted_message_count"] == 2  # the reply exceeds the size limit of a state frame


def test_run_continues_after_its_socket_closes(create_chat, open_socket):
    chat = create_chat(blocked_reply := BlockedReply(MockReply("ALPHA OMEGA", chunk_size=5), after="ALPHA"))
    with open_socket(chat, chat.user) as socket_client:
        run = chat.send()
        socket_client.receive_until(lambda client: client.text)
    blocked_reply.release()
    assert wait_for_run(run).status == "completed"


def test_only_the_owner_connects_and_a_cookie_needs_our_origin(create_chat, open_socket, server, outsider):
    chat = create_chat()
    _, cookie = create_session(chat.user)
    rejected_options = [
        {},
        {"user": outsider},
        {"additional_headers": {"Authorization": "Bearer unknown"}},
        {"additional_headers": cookie},
        {"additional_headers": cookie, "origin": "http://127.0.0.1:1"},
    ]
    for options in rejected_options:
        with pytest.raises(InvalidStatus), open_socket(chat, **options):
            pass
    with open_socket(chat, additional_headers=cookie, origin=server.url) as socket_client:
        socket_client.receive_until(lambda client: client.state)


@pytest.mark.parametrize("cause", ["logout", "deactivation", "deletion"])
def test_a_socket_closes_when_access_is_lost(create_chat, open_socket, server, cause):
    chat = create_chat()
    client, cookie = create_session(chat.user)
    with open_socket(chat, additional_headers=cookie, origin=server.url) as socket_client:
        socket_client.receive_until(lambda client: client.state)
        if cause == "logout":
            client.post("/accounts/logout/")
        elif cause == "deactivation":
            chat.user.is_active = False
            chat.user.save()
        else:
            services.delete_conversation(chat.conversation)
        assert socket_client.receive_close_code() == 4403
