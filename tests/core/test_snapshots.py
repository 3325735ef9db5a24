"""A run finishes between two queries of a reader, which must see the state either before or after that commit."""

import json
import re
from itertools import count

import pytest
from django.db import connection, transaction
from django.test import Client

from chat.llm.parts import Call, Text
from chat.models import Run, ToolCall
from chat.runs import lifecycle
from chat.web.socket.api_frames import JsonPresenter
from chat.web.socket.page_frames import HtmlPresenter
from chat.web.socket.watcher import Watcher
from tests.support.chat_fixtures import run_in_thread
from tests.web.pages.support import insert_conversation


def build_socket_reader(create_presenter):
    def read_state(client, conversation):
        return json.dumps(Watcher(conversation, create_presenter(conversation), None, None)._read_state(), default=str)

    return read_state


def build_http_reader(url, delimiters=("", "$")):
    def read_state(client, conversation):
        response = client.get(url.format(pk=conversation.pk))
        assert response.status_code == 200
        text = re.sub(r'(csrfmiddlewaretoken" value=|X-CSRFToken": )"\w+"', "", response.getvalue().decode())
        return re.search("{}.*{}".format(*delimiters), text, re.DOTALL)[0]

    return read_state


READERS = {
    "socket for programs": build_socket_reader(lambda conversation: JsonPresenter()),
    "socket for the page": build_socket_reader(lambda conversation: HtmlPresenter(conversation.pk)),
    "chat page": build_http_reader("/c/{pk}/", ("<main", "</main>")),
    "messages": build_http_reader("/api/conversations/{pk}/messages/"),
    "Markdown export": build_http_reader("/api/conversations/{pk}/export/markdown/"),
    "log page": build_http_reader("/dashboard/log/{pk}/", ("<main", "</main>")),
    "log transcript": build_http_reader("/api/logs/conversations/{pk}/"),
    "log export": build_http_reader("/api/logs/export.jsonl"),
}


def create_running_run(user):
    conversation = insert_conversation(user)
    question = lifecycle.append_message(conversation.pk, None, "user", (Text("Go"),))
    run = Run.objects.create(conversation=conversation, user=user, question=question, after=question, status="running")
    reply = lifecycle.append_message(conversation.pk, question.pk, "assistant", (Call("a", "weather", "{}"),), run=run)
    ToolCall.objects.create(conversation=conversation, run=run, message=reply, name="weather", status="running")
    return run


@transaction.atomic
def finish_run(run):
    run.tool_calls.update(status="ok", result="Sunny")
    lifecycle.append_message(run.conversation_id, run.replies.get().pk, "assistant", (Text("It is sunny."),), run=run)
    lifecycle.complete_run(run)


class ConcurrentWriter:
    """An execute wrapper that finishes `run` on another connection just before the SELECT at `query_index`."""

    def __init__(self, run, query_index):
        self.run, self.query_index, self.query_counter, self.has_written = run, query_index, count(), False

    def __call__(self, execute, sql, *arguments):
        if sql.startswith("SELECT") and next(self.query_counter) == self.query_index:
            run_in_thread(finish_run, self.run)
            self.has_written = True
        return execute(sql, *arguments)


@pytest.mark.parametrize("reader", READERS)
def test_reader_sees_a_consistent_snapshot(transactional_db, admin, reader):
    read_state, client = READERS[reader], Client()
    client.force_login(admin)
    for query_index in count():
        run = create_running_run(admin)
        state_before = read_state(client, run.conversation)
        with connection.execute_wrapper(writer := ConcurrentWriter(run, query_index)):
            state_during = read_state(client, run.conversation)
        if not writer.has_written:
            break
        state_after = read_state(client, run.conversation)
        assert state_before != state_after
        assert state_during in (state_before, state_after), f"at query {query_index}"
    assert query_index > 2
