"""Erased words stop matching at once, but FTS5 keeps them on disk until it merges its segments into one."""

import time

from django.db import connection, transaction

PAGES_PER_STEP = 100
MAX_SECONDS_PER_CALL = 20
# A compaction rewrites the whole index, so the pause after it is proportional to its duration.
COOLDOWN_RATIO = 10
SMALL_INDEX_PAGES = 1000
# Several pages of terms. They start with a private-use character, so no query matches them.
PADDING_TEXT = " ".join(f"\ue001{number:016}" for number in range(0, 7919 * 2000, 7919))


class IndexCompactor:
    def __init__(self) -> None:
        self._removal_count = 0  # the removals that the compaction in progress covers
        self._cooldown_until = 0.0
        self._elapsed_seconds = 0.0

    def compact_index(self) -> None:
        """Merge segments for up to `MAX_SECONDS_PER_CALL`, in short transactions that do not block runs."""
        started_at = time.monotonic()
        if (
            connection.vendor != "sqlite"
            or started_at < self._cooldown_until
            or not (self._removal_count or self._start_merge())
        ):
            return
        while (has_merged := _merge_segments(PAGES_PER_STEP)) and time.monotonic() - started_at < MAX_SECONDS_PER_CALL:
            time.sleep(0.001)  # lets a waiting writer acquire the lock
        self._elapsed_seconds += time.monotonic() - started_at
        if not has_merged:
            self._finish_merge()

    def _start_merge(self) -> bool:
        with connection.cursor() as cursor:
            (self._removal_count,) = cursor.execute("SELECT removals FROM chat_search_state").fetchone()
            if not self._removal_count:
                return False
            (page_count,) = cursor.execute("SELECT count(*) FROM chat_search_data").fetchone()
        if page_count <= SMALL_INDEX_PAGES:
            _compact_small_index()
        else:
            _merge_segments(-PAGES_PER_STEP)  # a negative count starts a merge of everything
        return True

    def _finish_merge(self) -> None:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("UPDATE chat_search_state SET removals = removals - %s", [self._removal_count])
        self._cooldown_until = time.monotonic() + COOLDOWN_RATIO * self._elapsed_seconds
        self._removal_count, self._elapsed_seconds = 0, 0


@transaction.atomic
def _compact_small_index() -> None:
    """Merge twice, so that the second merge drops the delete markers, which contain the erased words.

    FTS5 keeps the markers if all segments are on one level, and it moves an old segment to the level of any new one
    that is as large. The padding makes the merged segment larger than the one-word segment that follows it.
    """
    rows = [(-1, PADDING_TEXT), (-2, "\ue001")]
    with connection.cursor() as cursor:
        for row in rows:
            cursor.execute("INSERT INTO chat_search (rowid, words) VALUES (%s, %s)", row)
            cursor.execute("INSERT INTO chat_search (chat_search) VALUES ('optimize')")
        cursor.executemany("INSERT INTO chat_search (chat_search, rowid, words) VALUES ('delete', %s, %s)", rows)


@transaction.atomic
def _merge_segments(page_count: int) -> bool:
    """Write up to `page_count` merged pages, and return whether there was anything to merge."""
    previous_change_count = connection.connection.total_changes
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO chat_search (chat_search, rank) VALUES ('merge', %s)", [page_count])
    return bool(connection.connection.total_changes - previous_change_count > 1)


index_compactor = IndexCompactor()
