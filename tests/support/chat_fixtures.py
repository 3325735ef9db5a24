"""A real server in the test's own process, and a chat in it with a scripted model and one HTTP tool."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User
from django.db import connections

from chat.conversations import transcript
from chat.core import database
from chat.llm.parts import join_text_parts
from chat.llm.request import PROTOCOLS
from chat.models import Assistant, AssistantVersion, Conversation, Provider, Run, Tool, ToolVersion
from chat.models.fields import encrypt_secret
from chat.runs import actions, maintenance
from chat.tools.validation import build_definition
from tests.support import provider as scripted
from tests.support.process import WEATHER_SCHEMA
from tests.support.subprocesses import wait_until

API_KEY = "sk-test-7d1f0c9b52e4"
_name_counter = count(1)


def create_provider(script, protocol="chat_completions", **fields):
    fields = {"name": f"Provider {next(_name_counter)}", "sealed_api_key": encrypt_secret(API_KEY), **fields}
    return Provider.objects.create(protocol=protocol, base_url=script.base_url, **fields)


def create_http_tool(script, name="weather", method="GET", **fields):
    """Create a published HTTP tool whose URL is `script.api_url/name`."""
    config = {"method": method, "url": f"{script.api_url}/{name}"}
    defaults = {
        "description": "Current weather in a city.",
        "parameters": WEATHER_SCHEMA,
        "kind": "http",
        "config": config,
    }
    definition = build_definition(name=name, **defaults | fields)
    columns = {column: getattr(definition, column) for column in definition.__slots__ if column != "version_id"}
    tool = Tool.objects.create(name=name)
    tool.published = ToolVersion.objects.create(tool=tool, number=1, **columns)
    tool.save()
    return tool


def create_assistant(provider, tools=(), **fields):
    fields = {
        "name": f"Assistant {next(_name_counter)}",
        "model": "scripted",
        "tools": [tool.pk for tool in tools],
        **fields,
    }
    assistant = Assistant.objects.create(name=fields["name"])
    assistant.published = AssistantVersion.objects.create(assistant=assistant, number=1, provider=provider, **fields)
    assistant.save()
    return assistant


def build_weather_reply(*cities, **fields):
    """Return a reply that calls the weather tool once for each of `cities`."""
    return scripted.MockReply(calls=[scripted.MockCall("weather", {"city": city}) for city in cities], **fields)


def wait_for_run(run, pending_statuses=("queued", "running")):
    return wait_until(lambda: Run.objects.filter(pk=run.pk).exclude(status__in=pending_statuses).first())


def run_in_thread(function, *arguments):
    """Call `function` on another thread, and therefore on another database connection."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(function, *arguments)
        executor.submit(connections.close_all)
    future.result()


@dataclass
class Chat:
    user: User
    script: scripted.Script
    provider: Provider
    tool: Tool
    assistant: Assistant
    conversation: Conversation

    def send(self, text="What is the weather?", **options):
        return actions.send_message(self.user, self.conversation, text, **options)

    def send_and_wait(self, text="What is the weather?", **options):
        run = wait_for_run(self.send(text, **options))
        assert run.status == "completed", (run.status, run.failure, run.failure_detail)
        return run

    @property
    def messages(self):
        self.conversation.refresh_from_db()
        return transcript.load_page(self.conversation, size=10_000).messages

    @property
    def texts(self):
        return [join_text_parts(message.typed_parts) for message in self.messages]

    @property
    def calls(self):
        return list(self.conversation.tool_calls.all())

    @property
    def statuses(self):
        return [call.status for call in self.calls]


@pytest.fixture(scope="session")
def model_server():
    with scripted.MockProvider() as provider:
        yield provider


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture(scope="session")
def _running_server(django_db_setup, django_db_blocker):
    from chat.project.server import Server

    maintenance.INTERVAL_SECONDS = 10**6  # tests call `run_maintenance` directly
    listener = socket.create_server(("127.0.0.1", 0))
    server = Server()
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with django_db_blocker.unblock():
        thread.start()
        wait_until(lambda: server.started)
    yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", requests=server.server_state.tasks)
    server.should_exit = True
    thread.join()


@pytest.fixture
def server(_running_server, transactional_db):
    """Pages, API, sockets and runs, on the test database."""
    from chat.runs import decisions, local_queue

    yield _running_server
    # The tables are emptied next, which on PostgreSQL would deadlock with a transaction that is still open.
    wait_until(lambda: not _running_server.requests)
    for run in Run.objects.filter(finished_at=None):
        decisions.stop_run(run.pk)
    wait_until(lambda: not local_queue.tasks)
    wait_until(lambda: database._socket_readers.is_idle)


@pytest.fixture
def create_chat(server, model_server, owner):
    """`create_chat(*replies)` returns a `Chat`. `tool` has the tool's fields; other keywords are the assistant's."""
    scripts = []

    def create(*replies, protocol="chat_completions", tool=None, user=owner, **assistant_fields):
        scripts.append(script := model_server.create_script(*replies))
        provider = create_provider(script, protocol)
        options = {"name": "weather", **(tool or {})}
        tool = Tool.objects.filter(name=options["name"], retired_at=None).first() or create_http_tool(script, **options)
        assistant = create_assistant(provider, [tool], **assistant_fields)
        return Chat(
            user, script, provider, tool, assistant, Conversation.objects.create(user=user, assistant=assistant)
        )

    yield create
    assert [error for script in scripts for error in script.validation_errors] == []
