"""Queries the full-text index (FTS5 or GIN) that the `*_search_*` migrations create."""

import json
from typing import Any

from django.db import connection
from django.db.models.expressions import RawSQL

from chat.conversations.search.query_terms import is_prefix_term

MESSAGE_BITS = 32
OWNER_TERM_PREFIX = "\ue000"
POSTGRESQL_WINDOW_SIZE = 3000
MIN_WINDOW_MATCH_COUNT = 30


# From conversation id, descending, to the id of its newest matching message, or None for a title match.
type Matches = dict[int, int | None]


def read_match_batch(terms: list[str], owner_id: int | None, before_id: int, size: int) -> tuple[Matches, bool]:
    """Read up to `size` matching entries of conversations below `before_id`. Also return whether none remain."""
    read_keys = _read_sqlite_keys if connection.vendor == "sqlite" else _read_postgresql_keys
    keys, is_last = read_keys(terms, owner_id, before_id << MESSAGE_BITS, size)
    return _decode_keys(keys), is_last


def search_conversation_ids(terms: list[str], conversation_ids: list[int]) -> Matches:
    """Return the matches among `conversation_ids`."""
    key_range = f"BETWEEN candidate.value << {MESSAGE_BITS} AND ((candidate.value + 1) << {MESSAGE_BITS}) - 1"
    if connection.vendor == "sqlite":
        newest_key_sql = f"SELECT rowid FROM chat_search(%s) WHERE rowid {key_range} ORDER BY 1 DESC LIMIT 1"
        keys = _fetch_column(
            f"SELECT ({newest_key_sql}) FROM json_each(%s) candidate",
            [_build_fts5_query(terms), json.dumps(conversation_ids)],
        )
    else:
        entries_sql = f"SELECT * FROM chat_search WHERE key {key_range} OFFSET 0"  # OFFSET prevents a GIN scan
        newest_key_sql = f"SELECT max(key) FROM ({entries_sql}) entries WHERE words @@ chat_search_query(%s)"
        keys = _fetch_column(
            f"SELECT ({newest_key_sql}) FROM unnest(%s::bigint[]) candidate(value)", [" ".join(terms), conversation_ids]
        )
    return _decode_keys(sorted(filter(None, keys), reverse=True))


def _decode_keys(keys: list[int]) -> Matches:
    matches: Matches = {}
    for key in keys:
        conversation_id, message_id = divmod(key, 1 << MESSAGE_BITS)
        matches.setdefault(conversation_id, message_id or None)
    return matches


def build_id_subquery(terms: list[str], owner_id: int | None = None) -> RawSQL:
    if connection.vendor == "sqlite":
        return RawSQL(f"SELECT rowid >> {MESSAGE_BITS} FROM chat_search(%s)", [_build_fts5_query(terms, owner_id)])
    subquery = f"SELECT key >> {MESSAGE_BITS} FROM chat_search WHERE words @@ chat_search_query(%s)"
    return RawSQL(f"{subquery} AND (owner = %s OR %s)", [" ".join(terms), owner_id, not owner_id])


def _read_sqlite_keys(terms: list[str], owner_id: int | None, below_key: int, size: int) -> tuple[list[int], bool]:
    query = _build_fts5_query(terms, owner_id)
    keys = _fetch_column(
        "SELECT rowid FROM chat_search(%s) WHERE rowid < %s ORDER BY 1 DESC LIMIT %s", [query, below_key, size]
    )
    return keys, len(keys) < size


def _build_fts5_query(terms: list[str], owner_id: int | None = None) -> str:
    tokens = [f'"{term}"*' if is_prefix_term(term) else f'"{term}"' for term in terms]
    return " ".join([*tokens, f'"{OWNER_TERM_PREFIX}{owner_id}"'] if owner_id else tokens)


def _read_postgresql_keys(terms: list[str], owner_id: int | None, below_key: int, size: int) -> tuple[list[int], bool]:
    """Scan the newest entries first, and use the GIN index only if they contain few matches.

    GIN results are unordered, so the scan is faster for a common term. The planner cannot estimate the selectivity
    of a prefix, so the subquery and the materialized CTE each force one plan.
    """
    parameters = {"query": " ".join(terms), "owner": owner_id, "below": below_key, "size": size}
    match_condition = "words @@ chat_search_query(%(query)s)"
    owner_condition = "owner = %(owner)s" if owner_id else "true"
    newest_entries_sql = f"FROM chat_search WHERE {owner_condition} AND key < %(below)s ORDER BY key DESC"
    keys = _fetch_column(
        f"SELECT key FROM (SELECT * {newest_entries_sql} LIMIT {POSTGRESQL_WINDOW_SIZE}) newest"
        f" WHERE {match_condition} ORDER BY key DESC LIMIT %(size)s",
        parameters,
    )
    if len(keys) >= MIN_WINDOW_MATCH_COUNT:
        return keys, False
    if not _fetch_column(f"SELECT key {newest_entries_sql} OFFSET {POSTGRESQL_WINDOW_SIZE} LIMIT 1", parameters):
        return keys, len(keys) < size
    keys = _fetch_column(
        f"WITH matches AS MATERIALIZED (SELECT key FROM chat_search WHERE {owner_condition} AND {match_condition})"
        f" SELECT key FROM matches WHERE key < %(below)s ORDER BY key DESC LIMIT %(size)s",
        parameters,
    )
    return keys, len(keys) < size


def _fetch_column(statement: str, parameters: Any) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return [value for (value,) in cursor.fetchall()]
