from types import SimpleNamespace

from chat.llm.parts import Text
from chat.models import Conversation
from chat.runs import lifecycle
from tests.support.chat_fixtures import create_assistant, create_provider


def write_turns(conversation, questions, parent_id=None, reply_text="An **answer**."):
    """Store each question with a reply, as a branch that starts under `parent_id`."""
    for question in questions:
        for role, text in ("user", question), ("assistant", reply_text):
            parent_id = lifecycle.append_message(conversation.pk, parent_id, role, (Text(text),)).pk
    conversation.refresh_from_db()


def insert_conversation(user, **fields):
    """Create a conversation whose provider is never called."""
    provider = create_provider(SimpleNamespace(base_url="http://127.0.0.1:9/v1"))
    return Conversation.objects.create(user=user, assistant=create_assistant(provider), **fields)
