"""An import cannot store a message that is larger to load than any reply of a model."""

import json

import pytest
from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile

from chat.conversations import archive, storage_quota
from chat.conversations.archive import importer, reader

pytestmark = pytest.mark.usefixtures("assistant")


def import_replies(user, *replies):
    messages = [{"role": "user", "parts": []}, *({"role": "assistant", **reply} for reply in replies)]
    messages = [{"parent": index - 1 if index else None, **message} for index, message in enumerate(messages)]
    document = {"format": "toolchat-conversation", "version": 1, "title": "Long", "leaf": len(replies)}
    return archive.import_conversation(user, ContentFile(json.dumps(document | {"messages": messages}).encode()))


def build_reply(character_count, kind="text", ending="complete"):
    return {"parts": [{"kind": kind, "text": "x" * character_count}], "ending": ending}


@pytest.mark.parametrize(
    ("reply_count", "character_count", "fields", "expected_path"),
    [
        (1, 10_000_000, {"kind": "reasoning"}, r"messages\[1\].parts"),
        (2, 2_100_000, {"ending": "length"}, r"messages\[2\].parts"),
        (reader.MAX_CONTINUATIONS + 2, 1, {"ending": "stopped"}, r"messages\[1002\].parent"),
    ],
)
def test_oversized_reply_is_rejected(owner, reply_count, character_count, fields, expected_path):
    with pytest.raises(ValidationError, match=f"too large: the limit for {expected_path}"):
        import_replies(owner, *[build_reply(character_count, **fields)] * reply_count)


def test_long_text_counts_towards_the_quota_and_is_indexed_in_part(owner):
    reply = import_replies(owner, build_reply(300_000)).leaf
    assert (len(reply.typed_parts[0].text), len(reply.text)) == (300_000, importer.MAX_INDEXED_CHARACTERS)
    assert storage_quota.get_used_bytes(owner.pk) > 300_000
