import pytest
from django.test import Client

from chat.llm.errors import ProviderErrorKind
from chat.models import Run
from chat.runs.error_messages import FAILURE_MESSAGES, format_failure_message
from tests.web.pages.support import insert_conversation


@pytest.mark.parametrize("language", ["en", "ru"])
@pytest.mark.parametrize("path", ["attachments/9/", "runs/9/", "conversations/9/", "conversations/9/messages/"])
def test_missing_object_does_not_name_its_model(create_api_client, owner, path, language):
    response = create_api_client(owner).get(f"/api/{path}", headers={"Accept-Language": language})
    assert response.status_code == 404 and "query" not in response.json()["detail"]


def test_csrf_failure_message_asks_for_a_reload(owner):
    client = Client(enforce_csrf_checks=True)
    client.force_login(owner)
    assert client.post("/api/conversations/").json() == {"detail": "This page has expired. Reload it and try again."}


def test_missing_assistant_does_not_mention_a_primary_key(create_api_client, owner):
    assert create_api_client(owner).post("/api/conversations/", {"assistant": 9}).json() == {
        "assistant": [FAILURE_MESSAGES["no_assistant"]]
    }


@pytest.mark.parametrize("failure", [ProviderErrorKind.BROKEN_STREAM, ProviderErrorKind.UNREACHABLE])
def test_transport_exception_text_is_omitted(failure):
    assert (
        format_failure_message(Run(failure=failure, failure_detail="TransferEncodingError: 400"))
        == FAILURE_MESSAGES[failure]
    )


@pytest.mark.parametrize(("title", "status"), [("   ", 400), ("\u200b\u00a0\t", 400), ("", 200), (" 🙂 ", 200)])
def test_title_needs_a_visible_character(create_api_client, owner, title, status):
    response = create_api_client(owner).patch(f"/api/conversations/{insert_conversation(owner).pk}/", {"title": title})
    assert response.status_code == status
