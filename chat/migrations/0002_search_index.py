"""The full-text index, kept in step with messages and titles by triggers. `chat.search.index` reads it.

An entry's key is its conversation's id in the upper 32 bits, and its message's id or 0 for the title in the lower.
SQLite drops a table's triggers when a migration rebuilds it: such a migration must run `drop` first and `create` last.
"""

from django.db import migrations

# Each takes the name of a row, and gives the key, the owner and the text of its entry.
ENTRIES = {
    ("chat_message", "text"): lambda row: (
        f"({row}.conversation_id << 32) + {row}.id",
        f"(SELECT user_id FROM chat_conversation WHERE id = {row}.conversation_id)",
        f"{row}.text",
    ),
    ("chat_conversation", "title"): lambda row: (f"{row}.id << 32", f"{row}.user_id", f"{row}.title"),
}


def sqlite_statements():
    # It holds no copy of the text and no positions. Without stored prefixes, a common one is read to its very end.
    prefixes = " ".join(map(str, range(2, 17)))
    yield f"""CREATE VIRTUAL TABLE chat_search USING fts5(
        words, content='', columnsize=0, detail=none, prefix='{prefixes}', tokenize='unicode61 remove_diacritics 0')"""
    yield "CREATE TABLE chat_search_state AS SELECT 0 AS removals"

    def values(key, owner, text):
        # The owner is one more word, which starts with a private-use character that no query can hold.
        return f"{key}, char(57344) || ifnull({owner}, 0) || ' ' || replace(replace({text}, 'ё', 'е'), 'Ё', 'Е')"

    for (table, column), entry in ENTRIES.items():
        select = f"SELECT {values(*entry('new'))}"
        add = f"INSERT INTO chat_search (rowid, words) {select} WHERE new.{column} != '';"
        remove = f"""
            INSERT INTO chat_search (chat_search, rowid, words)
                SELECT 'delete', {values(*entry("old"))} WHERE old.{column} != '';
            UPDATE chat_search_state SET removals = removals + 1 WHERE old.{column} != '';"""
        yield f"INSERT INTO chat_search (rowid, words) {select} FROM {table} new WHERE {column} != '' ORDER BY 1"
        yield f"CREATE TRIGGER {table}_added AFTER INSERT ON {table} BEGIN {add} END"
        yield f"CREATE TRIGGER {table}_removed AFTER DELETE ON {table} BEGIN {remove} END"
        yield f"""CREATE TRIGGER {table}_changed AFTER UPDATE OF {column} ON {table}
            WHEN old.{column} != new.{column} BEGIN {remove} {add} END"""


def postgresql_statements():
    # The stock parser keeps addresses and paths whole, and knows no letters but Latin in the C locale.
    # The cuts keep a word under 2 kB and a vector under 1 MB, past which PostgreSQL raises an error.
    yield """CREATE FUNCTION chat_search_words(text) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
        SELECT ARRAY(
            SELECT left(word, 100) FROM regexp_split_to_table(
                left(replace(lower($1 COLLATE "und-x-icu"), 'ё', 'е'), 250000), '[^[:alnum:]]+'
            ) word WHERE word != ''
        ) $$"""
    yield """CREATE FUNCTION chat_search_query(text) RETURNS tsquery LANGUAGE sql IMMUTABLE AS $$
        SELECT string_agg(quote_literal(word) || CASE WHEN length(word) > 1 THEN ':*' ELSE '' END, ' & ')::tsquery
        FROM unnest(chat_search_words($1)) word $$"""
    yield "CREATE TABLE chat_search (key bigint PRIMARY KEY, owner bigint, words tsvector NOT NULL)"

    for (table, column), entry in ENTRIES.items():
        key, owner, text = entry("new")
        add = f"INSERT INTO chat_search SELECT {key}, {owner}, array_to_tsvector(chat_search_words({text}))"
        yield f"{add} FROM {table} new WHERE {column} != ''"
        yield f"""CREATE FUNCTION {table}_index() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP != 'INSERT' THEN DELETE FROM chat_search WHERE key = {entry("old")[0]}; END IF;
            IF TG_OP != 'DELETE' AND {text} != '' THEN {add}; END IF;
            RETURN NULL;
        END $$"""
        yield f"""CREATE TRIGGER search AFTER INSERT OR DELETE OR UPDATE OF {column} ON {table}
            FOR EACH ROW EXECUTE FUNCTION {table}_index()"""
    # `flush` empties the tables without firing their row triggers.
    yield """CREATE FUNCTION chat_search_empty() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN TRUNCATE chat_search; RETURN NULL; END $$"""
    yield "CREATE TRIGGER emptied AFTER TRUNCATE ON chat_conversation EXECUTE FUNCTION chat_search_empty()"
    yield "CREATE INDEX chat_search_by_word ON chat_search USING gin (words)"
    yield "CREATE INDEX chat_search_by_owner ON chat_search (owner, key)"


def create(apps, editor):
    for statement in sqlite_statements() if editor.connection.vendor == "sqlite" else postgresql_statements():
        editor.execute(statement, None)


def drop(apps, editor):
    if editor.connection.vendor == "sqlite":
        for table, _ in ENTRIES:
            for event in ("added", "changed", "removed"):
                editor.execute(f"DROP TRIGGER {table}_{event}")
        editor.execute("DROP TABLE chat_search_state")
    else:
        triggers = ", ".join(f"{table}_index" for table, _ in ENTRIES)
        editor.execute(f"DROP FUNCTION {triggers}, chat_search_empty, chat_search_query, chat_search_words CASCADE")
    editor.execute("DROP TABLE chat_search")


class Migration(migrations.Migration):
    dependencies = [("chat", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
