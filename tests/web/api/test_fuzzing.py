"""Generated requests to the whole API. FUZZ_EXAMPLES=50 makes it a long run.

Each request is rolled back, so no run starts and no generated address is ever stored.
"""

import os
import re
import socket

import pytest
import requests
import schemathesis
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.test import Client
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from chat.accounts.models import ApiToken
from chat.conversations import uploads
from chat.models import Run
from chat.web.api import openapi
from tests.support.provider import MockCall, MockReply

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 3))
# These endpoints connect to an address or download a model.
OUTBOUND_PATH = re.compile(r"/(test|try|discover|setup|local-models?|evaluations)/|/providers/.*/models/")
PINNED_FIELDS = {"assistant": "assistants", "provider": "providers", "provider_id": "providers", "message": "messages"}


@pytest.fixture
def row_ids(create_chat, admin, outsider):
    """A real row for each kind of path, so that requests get past the 404."""
    chat = create_chat(MockReply(calls=[MockCall("weather", {"city": "Omsk"})]), MockReply("Snow."), user=admin)
    chat.send_and_wait()
    rows = {
        "assistants": chat.assistant,
        "attachments": uploads.create_attachment(admin, SimpleUploadedFile("a", b"Hi")),
        "conversations": chat.conversation,
        "logs": chat.conversation,
        "messages": chat.messages[-1],
        "providers": chat.provider,
        "runs": Run.objects.get(),
        "tool-calls": chat.calls[0],
        "tools": chat.tool,
        "users": outsider,
    }
    return {resource: row.pk for resource, row in rows.items()}


@pytest.fixture
def connection_attempts(row_ids, monkeypatch):
    """Record and block every DNS lookup and connection attempt."""
    attempts = []

    def reject_connection(*arguments, **options):
        attempts.append(arguments)
        raise OSError("Outbound connections are disabled in this test.")

    monkeypatch.setattr(socket, "getaddrinfo", reject_connection)
    monkeypatch.setattr(socket.socket, "connect", reject_connection)
    return attempts


def pin_ids(case, row_ids):
    ids_by_field = {name: row_ids[resource] for name, resource in PINNED_FIELDS.items()} | {"number": 1}
    if own_id := row_ids.get(case.path.split("/")[2]):
        ids_by_field["id"] = own_id
    for values in (case.path_parameters, case.query, case.body):
        if isinstance(values, dict):
            values.update({name: ids_by_field[name] for name in values if name in ids_by_field})


def send_case(client, case):
    options = case.as_transport_kwargs(base_url="http://localhost")
    request = requests.Request(**options).prepare()
    with transaction.atomic():
        content_type = request.headers.get("Content-Type", "")
        response = client.generic(request.method, request.path_url, request.body or b"", content_type)
        response.getvalue()
        transaction.set_rollback(True)
    return response


def test_no_request_causes_a_server_error(row_ids, connection_attempts, admin):
    client = Client(
        False, raise_request_exception=False, headers={"Authorization": f"Bearer {ApiToken.issue_token(admin, 'f')}"}
    )
    schema = schemathesis.openapi.from_dict(openapi.get_document())
    failures, successes = {}, set()

    def fuzz_operation(operation, mode):
        @settings(max_examples=EXAMPLE_COUNT, phases=[Phase.generate])
        @given(operation.as_strategy(generation_mode=mode), st.integers(0, 3))
        def check_case(case, unpinned_when_3):
            if unpinned_when_3 < 3:
                pin_ids(case, row_ids)
            if case.path == "/api/tools/import/" and isinstance(case.body, dict):
                case.body.pop("url", None)
            response = send_case(client, case)
            if response.status_code >= 500:
                failures.setdefault(operation.label, (response.exc_info, case.path_parameters, case.query, case.body))
            elif response.status_code < 300:
                successes.add(operation.label)

        check_case()

    for result in schema.get_all_operations():
        if not OUTBOUND_PATH.search((operation := result.ok()).path):
            fuzz_operation(operation, schemathesis.GenerationMode.POSITIVE)
            if operation.body or operation.query:
                fuzz_operation(operation, schemathesis.GenerationMode.NEGATIVE)
    assert not failures, "\n".join(f"{label}: {details!r:.600}" for label, details in failures.items())
    assert connection_attempts == [] and len(successes) > 30
