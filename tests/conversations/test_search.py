import random
from importlib import import_module

import pytest
from django.core.management import call_command
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from chat.conversations import search, services
from chat.conversations.search import index, index_compaction, results
from chat.conversations.search.query_terms import parse_query
from chat.models import Conversation, SiteSettings


def find_conversations(user, query):
    return [hit.conversation for hit in search.search_own_conversations(user, query)]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Snow in Omsk", "OMSK"),
        ("ПОГОДА в Москве", "погод москв"),
        ("Ёлка и ёж", "елка ЕЖ"),
        ("Зеленая елка", "зелёная Ёлк"),
        ("Call get_weather now", "weather"),
        ("See https://example.test/docs/internationalisation", "internationalis example"),
        ("Write to ann@example.test", "ann@example.test"),
        ("Order SKU:AB-1042", "sku:ab-104"),
        ("İstanbul Ελλάδα Straße", "İstanbul ελλάδα straße"),
        ("near and not or", "NEAR(AND \"NOT* OR ^-:&|!\\'"),
        ("plan b", "b"),
        *(("明天北京的天气怎么样？", query) for query in ("北京", "气", "样", "么样", "北京的天气", "天气 明天")),
        *(("東京タワーのチケットを2枚買う", query) for query in ("タワー", "チケットを", "2枚")),
        ("请使用Python编程", "pyth 编程"),
        ("二〇二七年𠮷野家", "〇二七年𠮷"),
        ("สวัสดีประเทศไทย", "ไทย"),
    ],
)
def test_query_matches_text(create_conversation, owner, text, query):
    conversation = create_conversation("Hello", text)
    (hit,) = search.search_own_conversations(owner, query)
    assert (hit.conversation, hit.message_id) == (conversation, conversation.leaf_id)
    assert any(segment.matched for segment in hit.snippet)
    assert list(Conversation.objects.filter(search.build_search_filter(query))) == [conversation]


@pytest.mark.parametrize("query", ["", " *\"' ", "msk", "snow rain", "s", "мои", "\ue000", "\0"])
def test_query_does_not_match_text(create_conversation, owner, query):
    create_conversation("Snow in Omsk, мой город", "Rain")
    assert find_conversations(owner, query) == []
    assert not Conversation.objects.filter(search.build_search_filter(query))


def test_unspaced_characters_must_be_adjacent_and_in_order(create_conversation, owner):
    create_conversation("東京から京都へ")
    assert find_conversations(owner, "東京都") == find_conversations(owner, "京東") == []


def test_end_of_a_long_reply_is_indexed(create_conversation, owner):
    conversation = create_conversation("Hello", "many words " * 30_000 + "needle")
    assert find_conversations(owner, "needle") == [conversation]


def test_ngram_migration_reindexes_existing_rows(create_conversation, owner, transactional_db):
    conversation = create_conversation("明天北京的天气", title="東京タワー")
    migration = import_module("chat.migrations.0009_search_ngrams")
    if connection.vendor == "sqlite":
        with connection.schema_editor() as editor:
            migration.remove_ngrams(None, editor)
        assert find_conversations(owner, "北京") == []
    with connection.schema_editor() as editor:
        migration.add_ngrams(None, editor)
    assert find_conversations(owner, "北京") == find_conversations(owner, "タワー") == [conversation]
    services.erase_conversations([conversation.pk])
    assert not Conversation.objects.filter(search.build_search_filter("明天") | search.build_search_filter("タワー"))


def test_renamed_title_is_reindexed(create_conversation, owner):
    conversation = create_conversation("Hello", title="Budget")
    assert search.search_own_conversations(owner, "budg") == [search.Hit(conversation, None, [("Budget", True)])]
    services.update_conversation(conversation, title="Отпуск")
    assert (find_conversations(owner, "budg"), find_conversations(owner, "отпуск")) == ([], [conversation])


def test_own_search_excludes_other_users_and_deleted_conversations(create_conversation, owner, outsider):
    own_conversation, deleted = create_conversation("Snow"), create_conversation("Snow")
    other_conversation = create_conversation(f"Snow {index.OWNER_TERM_PREFIX}{owner.pk}", user=outsider)
    site_settings = SiteSettings.load()
    site_settings.keep_deleted_conversations = True
    site_settings.save()
    services.delete_conversation(deleted)
    assert (find_conversations(owner, "snow"), find_conversations(outsider, "snow")) == (
        [own_conversation],
        [other_conversation],
    )
    assert [hit.conversation for hit in search.search_conversations("snow", Conversation.objects.all())] == [
        other_conversation,
        deleted,
        own_conversation,
    ]


@pytest.mark.parametrize("passes_owner_id", [False, True])
def test_pagination_returns_each_match_once(create_conversation, owner, passes_owner_id, monkeypatch):
    monkeypatch.setattr(results, "FIRST_BATCH_SIZE", 3)
    monkeypatch.setattr(results, "EXTRA_CANDIDATE_COUNT", 0)
    monkeypatch.setattr(index, "POSTGRESQL_WINDOW_SIZE", 8)
    monkeypatch.setattr(index, "MIN_WINDOW_MATCH_COUNT", 2)
    generator, expected = random.Random(1), []
    for _ in range(60):
        texts, title = (
            generator.choices(["snow", "rain", "sun"], k=generator.randint(1, 7)),
            generator.choice(["in", "out"]),
        )
        conversation = create_conversation(*texts, title=title)
        expected += [conversation] * ("snow" in texts and title == "in")
    actual, before, owner_id = [], None, owner.pk if passes_owner_id else None
    while page := search.search_conversations("snow", Conversation.objects.filter(title="in"), before, 4, owner_id):
        actual, before = actual + [hit.conversation for hit in page], page[-1].cursor
    assert actual == expected[::-1]


def test_query_count_is_bounded_for_an_old_match(create_conversation, monkeypatch, django_assert_max_num_queries):
    monkeypatch.setattr(results, "FIRST_BATCH_SIZE", 2)
    oldest = create_conversation("snow", title="in")
    for _ in range(50):
        create_conversation("snow", title="out")
        create_conversation("rain", title="in")
    with django_assert_max_num_queries(11):
        page = search.search_conversations("snow", Conversation.objects.filter(title="in"), limit=1)
    assert [hit.conversation for hit in page] == [oldest]


@pytest.mark.parametrize(
    "filler",
    [
        "я" * 199_990,
        " ".join(map(str, range(34_000))),
        " ".join(chr(0x20000 + n % 999) * (1 + n // 999) for n in range(40_000)),
        "".join(map(chr, random.Random(1).choices(range(0x4E00, 0x9FFF), k=130_000))),
    ],
    ids=["one word", "all different", "four bytes each", "one unspaced run"],
)
def test_huge_messages_are_indexed(create_conversation, owner, filler):
    conversation = create_conversation(f"{filler[:199_990]} needle {filler}")
    assert find_conversations(owner, "needle") == find_conversations(owner, filler[:300]) == [conversation]


@pytest.mark.parametrize(
    ("text", "snippet"),
    [
        ("## **Snow** in `Omsk`\n> is *deep*, ~~not~~", "Snow in Omsk is deep, not"),
        ("| City | Snow |\n|---|--:|\n| Omsk | 3 |", "City · Snow · Omsk · 3"),
        ("- [ ] See [the snow](https://example.test/a).", "See the snow."),
        ("See [this](https://a.test/snow)", "See [this](https://a.test/snow)"),
        ("Snow is 2 * 3, 2**3 or a*(b) || c_d #1", "Snow is 2 * 3, 2**3 or a*(b) || c_d #1"),
    ],
)
def test_snippet_strips_markdown(text, snippet):
    assert "".join(segment.text for segment in search.build_snippet(text, "snow")) == snippet


def test_snippet_is_plain_text_around_the_match():
    segments = search.build_snippet("word " * 100 + "<b>Ёлки</b>\n\npines " + "word " * 100, "елк")
    assert [segment.text for segment in segments if segment.matched] == ["Ёлки"]
    assert segments[0].text == "…word word word word word <b>"
    assert segments[2].text.startswith("</b> pines") and segments[2].text.endswith("…")


def test_any_text_is_a_safe_query(create_conversation, owner):
    conversation = create_conversation("Hello")

    @given(st.text(st.characters(exclude_categories=()), max_size=30))
    def assert_query_is_safe(query):
        assert find_conversations(owner, query) in ([], [conversation])

    assert_query_is_safe()


@pytest.mark.sqlite
def test_sqlite_tokenizes_each_term_as_one_token(db):
    """A term of several tokens is a phrase query, which FTS5 rejects because the index has no positions."""
    letters = "".join(word for code in range(0x20000) for word in parse_query(chr(code)))
    for start in range(0, len(letters), 90):
        assert index.read_match_batch([f"a{letters[start : start + 90]}a"], None, 1, 1) == ({}, True)


def test_compaction_removes_erased_terms(create_conversation, transactional_db):
    retained, erased = create_conversation("Lasting"), create_conversation("Quixotic", "Zanzibar", title="Xylophone")
    services.erase_conversations([erased.pk])
    index_compaction.IndexCompactor().compact_index()
    with connection.cursor() as cursor:
        is_sqlite = connection.vendor == "sqlite"
        cursor.execute("SELECT block FROM chat_search_data" if is_sqlite else "SELECT words FROM chat_search")
        index_content = str(cursor.fetchall())
    assert "asting" in index_content and not any(word in index_content for word in ("uixotic", "anzibar", "ylophone"))
    assert find_conversations(retained.user, "lasting") == [retained]


@pytest.mark.sqlite
@pytest.mark.parametrize("seed", range(4))
def test_repeated_compaction_removes_erased_terms(create_conversation, transactional_db, seed):
    generator, conversation_ids = random.Random(seed), []
    for _ in range(6):
        for _ in range(generator.choice([0, 1, 3, 20])):
            words = (f"w{generator.randrange(10**6)}" for _ in range(generator.choice([1, 200])))
            conversation_ids.append(create_conversation(" ".join(words)).pk)
        erased_count = generator.choice([0, len(conversation_ids) // 2, len(conversation_ids)])
        services.erase_conversations([create_conversation("Zanzibar").pk, *conversation_ids[:erased_count]])
        del conversation_ids[:erased_count]
        index_compaction.IndexCompactor().compact_index()
        with connection.cursor() as cursor:
            assert b"anzibar" not in b"".join(
                block for (block,) in cursor.execute("SELECT block FROM chat_search_data")
            )


def test_migration_indexes_existing_rows(create_conversation, owner, transactional_db):
    conversation = create_conversation("Snow", title="Omsk")
    call_command("migrate", "chat", "0001", verbosity=0)
    call_command("migrate", verbosity=0)
    assert find_conversations(owner, "snow") == find_conversations(owner, "omsk") == [conversation]


def test_api_paginates_own_hits(create_conversation, create_api_client, owner, outsider):
    conversations = [create_conversation("Hi", f"Snow {position}") for position in range(31)]
    first_page = create_api_client(owner).get("/api/conversations/search/?q=sno").json()
    (last_hit,) = create_api_client(owner).get(first_page["next"]).json()["results"]
    assert [hit["conversation"]["id"] for hit in first_page["results"]] == [
        conversation.pk for conversation in conversations[:0:-1]
    ]
    assert last_hit["message"] == conversations[0].leaf_id
    assert last_hit["snippet"] == [{"text": "Snow", "matched": True}, {"text": " 0", "matched": False}]
    assert create_api_client(outsider).get("/api/conversations/search/?q=sno").json() == {"results": [], "next": None}
