"""Index Chinese, Japanese and Thai as trigrams, and all of a long message on PostgreSQL. See `chat.core.ngrams`."""

import re

from django.db import migrations

UNSPACED_LETTERS = (
    "\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufad9\uff66-\uff9f\U00020000-\U000323af"
)
UNSPACED = f"[{UNSPACED_LETTERS}]"
FOLDED_TEXT = r"replace\(replace\([\w.]+, 'ё', 'е'\), 'Ё', 'Е'\)"
# The key, owner and text of each entry.
SQLITE_ENTRIES = """SELECT id << 32 AS key, user_id AS owner, title AS text FROM chat_conversation UNION ALL
    SELECT (conversation_id << 32) + chat_message.id, user_id, text
    FROM chat_message JOIN chat_conversation ON chat_conversation.id = conversation_id"""

POSTGRESQL_STATEMENTS = [
    # The cuts keep a word under 2 kB and a vector under 1 MB, past which PostgreSQL raises an error.
    f"""CREATE OR REPLACE FUNCTION chat_search_words(text) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
        RETURN ARRAY(
            WITH terms AS (
                SELECT left(word, 100) COLLATE "C" AS term, position FROM regexp_split_to_table(
                    regexp_replace(replace(lower($1 COLLATE "und-x-icu"), 'ё', 'е'), '{UNSPACED}+', ' ', 'g'),
                    '[^[:alnum:]]+'
                ) WITH ORDINALITY words(word, position) WHERE word != ''
                UNION ALL
                SELECT ngram[1], run_index + position
                FROM regexp_matches($1, '{UNSPACED}+', 'g') WITH ORDINALITY runs(run, run_index),
                    generate_series(1, 3) start,
                    regexp_matches(substr(run[1], start), '.{{1,3}}', 'g') WITH ORDINALITY ngrams(ngram, position)
            )
            SELECT term FROM (
                SELECT term, sum(octet_length(term)) OVER (ORDER BY min(position), term) AS byte_count
                FROM terms GROUP BY term
            ) distinct_terms WHERE byte_count <= 1000000
        );
    END $$""",
    # A query arrives with its n-grams already split.
    f"""CREATE OR REPLACE FUNCTION chat_search_query(text) RETURNS tsquery LANGUAGE sql IMMUTABLE AS $$
        SELECT string_agg(
            quote_literal(term) || CASE WHEN length(term) > 1 OR term ~ '{UNSPACED}' THEN ':*' ELSE '' END, ' & '
        )::tsquery FROM (
            SELECT unnest(chat_search_words(regexp_replace($1, '{UNSPACED}+', ' ', 'g')))
            UNION ALL SELECT (regexp_matches($1, '{UNSPACED}+', 'g'))[1]
        ) terms(term) $$""",
    # These fire the triggers, which index the rows again.
    f"UPDATE chat_message SET text = text WHERE length(text) > 250000 OR text ~ '{UNSPACED}'",
    f"UPDATE chat_conversation SET title = title WHERE title ~ '{UNSPACED}'",
]


def replace_sqlite_function(editor, old_function, new_function):
    """Change the function that triggers apply to a text ("" for none), and reindex the entries that it affects."""
    with editor.connection.cursor() as cursor:
        triggers = cursor.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
    pattern = rf"{old_function}\(({FOLDED_TEXT})\)" if old_function else f"({FOLDED_TEXT})"
    for name, definition in triggers:
        editor.execute(f"DROP TRIGGER {name}", None)
        editor.execute(re.sub(pattern, rf"{new_function}(\1)", definition), None)

    def select_entries(function):
        text = f"{function}(replace(replace(text, 'ё', 'е'), 'Ё', 'Е'))"
        entry = f"key, char(57344) || ifnull(owner, 0) || ' ' || {text}"
        return f"{entry} FROM ({SQLITE_ENTRIES}) WHERE chat_search_ngrams(text) != text ORDER BY key"

    delete = f"INSERT INTO chat_search (chat_search, rowid, words) SELECT 'delete', {select_entries(old_function)}"
    editor.execute(delete, None)
    editor.execute(f"INSERT INTO chat_search (rowid, words) SELECT {select_entries(new_function)}", None)


def add_ngrams(apps, editor):
    if editor.connection.vendor == "sqlite":
        replace_sqlite_function(editor, "", "chat_search_ngrams")
    else:
        for statement in POSTGRESQL_STATEMENTS:
            editor.execute(statement, None)


def remove_ngrams(apps, editor):
    if editor.connection.vendor == "sqlite":
        replace_sqlite_function(editor, "chat_search_ngrams", "")


class Migration(migrations.Migration):
    dependencies = [("chat", "0008_pending_files")]
    operations = [migrations.RunPython(add_ngrams, remove_ngrams)]
