from pathlib import Path

from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.db import connection

from chat.conversations import search
from chat.conversations.search.index_compaction import IndexCompactor
from chat.models import Attachment, Conversation, Run
from tests.support.provider import MockCall, MockReply


def dump_all_rows():
    with connection.cursor() as cursor:
        for table in set(connection.introspection.table_names()) - {"chat_search"}:  # which cannot be scanned
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            yield from map(str, cursor.fetchall())


def test_deleting_a_user_erases_all_their_content(client, create_chat, owner, outsider, admin):
    create_chat(
        MockReply(calls=[MockCall("weather", {"city": "Private"})]), MockReply("A private answer")
    ).send_and_wait("A private question")
    create_chat(MockReply("Kept"), user=outsider).send_and_wait("Hello")
    upload = Attachment.objects.create(owner=owner, name="private.txt", size=1, file=ContentFile(b"x", "a.txt"))
    client.force_login(admin)
    client.post(f"/dashboard/users/{owner.pk}/delete/")
    IndexCompactor().compact_index()  # normally a background job removes erased terms from the index
    database_dump = "".join(dump_all_rows()).lower()
    assert "private" not in database_dump
    assert owner.email not in database_dump
    assert "kept" in database_dump
    assert not Conversation.objects.filter(search.build_search_filter("private"))
    assert not Path(upload.file.path).exists()
    assert not User.objects.filter(pk=owner.pk).exists()
    assert Run.objects.count() == 2
