"""Keep the search index right when a conversation gets another user, or a message another conversation."""

from django.db import migrations


def build_sqlite_entry(key, owner, text):
    return f"{key}, char(57344) || ifnull({owner}, 0) || ' ' || replace(replace({text}, 'ё', 'е'), 'Ё', 'Е')"


def build_sqlite_statements():
    # One trigger for each table: two that both fired on one UPDATE would each delete the old entry.
    def select_message(row):
        owner = f"(SELECT user_id FROM chat_conversation WHERE id = {row}.conversation_id)"
        entry = build_sqlite_entry(f"({row}.conversation_id << 32) + {row}.id", owner, f"{row}.text")
        return f"SELECT {entry} WHERE {row}.text != ''"

    def select_conversation(row):
        title = build_sqlite_entry(f"{row}.id << 32", f"{row}.user_id", f"{row}.title")
        message = build_sqlite_entry(f"({row}.id << 32) + id", f"{row}.user_id", "text")
        return f"""SELECT {title} WHERE {row}.title != '' UNION ALL SELECT {message} FROM chat_message
            WHERE old.user_id IS NOT new.user_id AND conversation_id = {row}.id AND text != ''"""

    for table, text, link, select in (
        ("chat_message", "text", "conversation_id", select_message),
        ("chat_conversation", "title", "user_id", select_conversation),
    ):
        yield f"DROP TRIGGER {table}_changed"
        yield f"""CREATE TRIGGER {table}_changed AFTER UPDATE OF {text}, {link} ON {table}
            WHEN old.{text} != new.{text} OR old.{link} IS NOT new.{link} BEGIN
                INSERT INTO chat_search (chat_search, rowid, words) SELECT 'delete', * FROM ({select("old")});
                UPDATE chat_search_state SET removals = removals + 1 WHERE old.{text} != '';
                INSERT INTO chat_search (rowid, words) {select("new")};
            END"""


def build_postgresql_statements():
    yield """CREATE OR REPLACE TRIGGER search AFTER INSERT OR DELETE OR UPDATE OF text, conversation_id ON chat_message
        FOR EACH ROW EXECUTE FUNCTION chat_message_index()"""
    yield """CREATE OR REPLACE FUNCTION chat_search_set_owner() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE chat_search SET owner = new.user_id WHERE key >= new.id << 32 AND key < (new.id + 1) << 32;
        RETURN NULL;
    END $$"""
    yield """CREATE OR REPLACE TRIGGER search_owner AFTER UPDATE OF user_id ON chat_conversation
        FOR EACH ROW WHEN (old.user_id IS DISTINCT FROM new.user_id) EXECUTE FUNCTION chat_search_set_owner()"""


def replace_triggers(apps, editor):
    is_sqlite = editor.connection.vendor == "sqlite"
    for statement in build_sqlite_statements() if is_sqlite else build_postgresql_statements():
        editor.execute(statement, None)


def drop_owner_trigger(apps, editor):
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP FUNCTION chat_search_set_owner CASCADE")


class Migration(migrations.Migration):
    dependencies = [("chat", "0002_search_index")]
    operations = [migrations.RunPython(replace_triggers, drop_owner_trigger)]
