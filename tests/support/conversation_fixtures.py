import pytest

from chat.llm.parts import Text
from chat.models import Conversation, Provider
from chat.runs import lifecycle
from tests.support.chat_fixtures import create_assistant


@pytest.fixture
def assistant(db):
    """An assistant whose provider is never called."""
    return create_assistant(Provider.objects.create(name="Idle", protocol="messages", base_url="http://127.0.0.1:9/v1"))


@pytest.fixture
def create_conversation(owner, assistant):
    """`create_conversation(*texts)` stores a conversation of alternating questions and replies."""

    def create(*texts, user=owner, title=""):
        conversation = Conversation.objects.create(user=user, assistant=assistant, title=title)
        parent_id = None
        for index, text in enumerate(texts):
            parent_id = lifecycle.append_message(
                conversation.pk, parent_id, ("user", "assistant")[index % 2], (Text(text),)
            ).pk
        conversation.refresh_from_db()
        return conversation

    return create
