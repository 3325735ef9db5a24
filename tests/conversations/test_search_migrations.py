"""The search index stays consistent through migrations that alter its source tables."""

import pytest
from django.db import connection, migrations, models
from django.db.migrations.loader import MigrationLoader

from chat.conversations import search
from chat.models import Conversation, Message


@pytest.fixture
def apply_operations(transactional_db):
    """`apply_operations(*operations)` runs one migration of `chat`, which is reversed after the test."""
    migration, state = migrations.Migration("test", "chat"), MigrationLoader(connection).project_state()

    def apply_migration(*operations):
        migration.operations = operations
        with connection.schema_editor() as editor:
            migration.apply(state.clone(), editor)

    yield apply_migration
    with connection.schema_editor() as editor:
        migration.unapply(state, editor)


def find_conversations(user, query):
    return [hit.conversation for hit in search.search_own_conversations(user, query)]


@pytest.mark.parametrize(("model_name", "text_field"), [("message", "text"), ("conversation", "title")])
def test_index_follows_writes_after_a_table_is_altered(
    apply_operations, create_conversation, owner, model_name, text_field
):
    existing = create_conversation("Snow", title="Omsk")
    apply_operations(
        migrations.AddField(model_name, "rank", models.IntegerField(db_default=0, db_index=True)),
        migrations.AlterField(model_name, text_field, models.CharField(max_length=300)),
        migrations.RenameField(model_name, "rank", "position"),
        migrations.RemoveField(model_name, "position"),
    )
    added = create_conversation("Snow", title="Omsk")
    assert find_conversations(owner, "snow") == find_conversations(owner, "omsk") == [added, existing]
    Conversation.objects.filter(pk=existing.pk).update(title="Tomsk")
    existing.messages.all().delete()
    assert find_conversations(owner, "snow") == find_conversations(owner, "omsk") == [added]
    assert find_conversations(owner, "tomsk") == [existing]


def test_rows_changed_by_a_data_migration_are_indexed(apply_operations, create_conversation, owner, outsider):
    edited, transferred, emptied = (
        create_conversation("Snow"),
        create_conversation("Hail", title="Omsk"),
        create_conversation("Fog"),
    )

    def change_rows(apps, editor):
        messages, conversations = (apps.get_model("chat", name).objects for name in ("Message", "Conversation"))
        messages.filter(text="Snow").update(text="Rain")
        messages.filter(text="Fog").update(text="Mist", conversation_id=edited.pk)
        conversations.filter(pk=transferred.pk).update(user_id=outsider.pk, title="Tomsk")

    apply_operations(
        migrations.AddField("message", "rank", models.IntegerField(db_default=0)),
        migrations.AlterField("conversation", "title", models.CharField(max_length=300)),
        migrations.RunPython(change_rows, migrations.RunPython.noop),
    )
    assert find_conversations(owner, "rain") == find_conversations(owner, "mist") == [edited]
    assert find_conversations(outsider, "hail") == find_conversations(outsider, "tomsk") == [transferred]
    for query in ("snow", "fog", "omsk"):
        assert not Conversation.objects.filter(search.build_search_filter(query))
    assert not emptied.messages.exists()


def test_altering_a_table_does_not_reuse_deleted_ids(apply_operations, create_conversation):
    create_conversation("Snow")
    deleted_id = create_conversation("Rain").leaf_id
    Message.objects.filter(pk=deleted_id).delete()
    apply_operations(migrations.AddField("message", "rank", models.IntegerField(db_default=0)))
    assert create_conversation("Hail").leaf_id > deleted_id
