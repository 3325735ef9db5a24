"""Tests every route in the URL configuration, so that a new page or endpoint is covered automatically."""

import re

import pytest
from django.http import QueryDict
from django.test import Client
from django.urls import get_resolver

from chat.conversations import feedback
from chat.core import http_client
from tests.support.chat_fixtures import wait_for_run
from tests.support.provider import MockCall, MockError, MockReply, ToolResponse
from tooladmin.checks import evaluations, execution, services
from tooladmin.logs import notes

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
PARAMETER = re.compile(r"\(\?P<\w+>[^)]*\)|<[\w:]+>")
SLOW_PATHS = {"/api/schema/", "/api/docs/"}

# Patterns of "METHOD /path". What none of them matches must be for admins only.
PUBLIC_PATTERN = r"\w+ /(accounts/(login|logout|inactive|signup|password|oidc|invitation)|dashboard/setup/admin)/"
MEMBER_PATTERN = (
    r"\w+ /($|c/|accounts/|api/(me|tokens|conversations|attachments|messages|runs|tool-calls|schema|docs)/)"
    r"|GET /api/assistants/(\d+/)?$"
)
REVIEWER_PATTERN = (
    r"\w+ /dashboard/($|(log|audit|calls|reliability)/|checks/($|\d|from-run|evaluations/(\d+/)?$))"
    r"|\w+ /dashboard/checks/(evaluations/)?bulk/$"  # each bulk action checks the role itself
    r"|\w+ /api/(logs|audit|stats|checks)/|(?!POST)\w+ /api/evaluations/"
)

MARKUP_PAYLOAD = "\"'><hostile hx-get=/>"
EDGE_CASE_VALUES = ["-1", "9" * 18, "9" * 30, "²", "a\0b", MARKUP_PAYLOAD, "0001-01-01", "9999-12-31T23:59-12:00"]


def iterate_routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(entry.pattern).strip("^$")
        yield from iterate_routes(entry.url_patterns, route) if hasattr(entry, "url_patterns") else [route]


def build_paths(value):
    return [PARAMETER.sub(str(value), route) for route in iterate_routes()]


def create_client(user):
    client = Client(raise_request_exception=False)
    client.force_login(user)
    return client


def is_denied(response):
    return response.status_code in (401, 403, 405) or response.get("Location", "").startswith("/accounts/login/")


@pytest.mark.parametrize(
    ("role", "allowed_patterns"),
    [
        (None, [PUBLIC_PATTERN, r"\w+ /api/(schema|docs)/"]),
        ("outsider", [PUBLIC_PATTERN, MEMBER_PATTERN]),
        ("reviewer", [PUBLIC_PATTERN, MEMBER_PATTERN, REVIEWER_PATTERN]),
    ],
)
def test_role_is_denied_every_other_route(db, request, role, allowed_patterns):
    client = create_client(request.getfixturevalue(role)) if role else Client()
    forbidden_requests = [
        (method, path)
        for path in build_paths(1)
        for method in METHODS
        if not any(re.match(pattern, f"{method} {path}") for pattern in allowed_patterns)
    ]
    assert len(forbidden_requests) > 300
    assert [
        request_arguments
        for request_arguments in forbidden_requests
        if not is_denied(client.generic(*request_arguments))
    ] == []


@pytest.mark.parametrize("value", ["0", "9" * 30, "%00"])
def test_no_id_in_a_path_is_a_server_error(admin, value):
    client = create_client(admin)
    paths_with_id = set(build_paths(value)) - set(iterate_routes())
    statuses = {
        (method, path): client.generic(method, path).status_code for path in paths_with_id for method in METHODS
    }
    assert [request_arguments for request_arguments, status in statuses.items() if status >= 500] == []


def is_safe_response(response):
    is_html = response.get("Content-Type", "").startswith("text/html")
    return response.status_code < 500 and not (b"<hostile" in response.getvalue() and is_html)


@pytest.fixture
def row_ids(create_chat, admin):
    """The ids of rows in which users, models and tools have put markup into every text field."""
    text = f"{MARKUP_PAYLOAD} \0 \ud83d"
    calls = [
        MockCall("weather", {"city": MARKUP_PAYLOAD}),
        MockCall("weather", {MARKUP_PAYLOAD: "\0"}),
        MockCall(MARKUP_PAYLOAD, text),
    ]
    replies = [MockReply(text, calls, reasoning=MARKUP_PAYLOAD), MockReply(text), MockError(400, MARKUP_PAYLOAD)]
    chat = create_chat(*replies, user=admin, name=MARKUP_PAYLOAD, model=MARKUP_PAYLOAD)
    chat.script.tool_responses["/weather"] = ToolResponse([{MARKUP_PAYLOAD: MARKUP_PAYLOAD}] * 2)
    run, failed_run = chat.send_and_wait(MARKUP_PAYLOAD), wait_for_run(chat.send(MARKUP_PAYLOAD))
    check = services.create_check(admin, run)
    notes.add_note(admin, chat.conversation, MARKUP_PAYLOAD)
    feedback.set_feedback(run.replies.last(), False, MARKUP_PAYLOAD)
    evaluation = evaluations.create_evaluation(admin, evaluations.NO_CHANGE)
    chat.script.add(MockReply(text, calls[1:]))
    http_client.run_blocking(execution.run_evaluation(evaluation))
    rows = [admin, chat.conversation, chat.tool, chat.assistant, chat.provider, run.question, check, evaluation]
    return {row.pk for row in [*rows, *chat.calls, *run.model_calls.all(), *failed_run.model_calls.all()]}


def test_untrusted_text_is_escaped_on_every_page(row_ids, admin):
    client = create_client(admin)
    responses = {path: client.get(path) for path in {path for pk in row_ids for path in build_paths(pk)} - SLOW_PATHS}
    assert [path for path, response in responses.items() if not is_safe_response(response)] == []
    assert sum(b"&lt;hostile" in response.getvalue() for response in responses.values()) > 20


def test_edge_case_query_values_are_rejected_or_ignored(row_ids, admin, monkeypatch):
    client, accessed_names = create_client(admin), set()

    def record_access(method):
        return lambda query, name, *arguments, **options: (
            accessed_names.add(name) or method(query, name, *arguments, **options)
        )

    for method in ("__getitem__", "__contains__", "getlist"):
        monkeypatch.setattr(QueryDict, method, record_access(getattr(QueryDict, method)))

    def list_parameters(route):
        """Return the query parameters that the view of `route` reads, each with a path that responds with 200."""
        for path in {PARAMETER.sub(str(pk), route) for pk in row_ids} - SLOW_PATHS:
            accessed_names.clear()
            if client.get(path, {"unknown": 1}).status_code == 200:
                return [(path, name) for name in accessed_names - {"format", "unknown"}]
        return []

    parameters = [parameter for route in iterate_routes() for parameter in list_parameters(route)]
    assert len(parameters) > 150
    requests = [(path, {name: value}) for path, name in parameters for value in EDGE_CASE_VALUES]
    assert [
        request_arguments for request_arguments in requests if not is_safe_response(client.get(*request_arguments))
    ] == []
