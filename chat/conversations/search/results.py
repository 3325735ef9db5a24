"""Finds conversations in which one message, or the title, has all the words of a query."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.db.models.functions import Left

from chat.accounts import access
from chat.conversations.search import index
from chat.conversations.search.query_terms import SnippetSegment, build_snippet, parse_query
from chat.models import Conversation, Message

FIRST_BATCH_SIZE = 1500
DENSE_MATCH_RATIO = 0.85
EXTRA_CANDIDATE_COUNT = 10
SNIPPET_SOURCE_CHARACTERS = 200_000  # for a later match, the snippet is the start of the message


@dataclass(frozen=True, slots=True)
class Hit:
    conversation: Conversation
    message_id: int | None  # the newest that matches, on any branch; None if only the title does
    snippet: list[SnippetSegment]

    @property
    def cursor(self) -> int:
        """The value of `before` that selects the page after this hit."""
        return self.conversation.pk


def search_own_conversations(user: User, query: str, limit: int = 30, before: int | None = None) -> list[Hit]:
    return search_conversations(query, access.get_user_conversations(user), before, limit, owner_id=user.pk)


def search_conversations(
    query: str,
    conversations: QuerySet[Conversation],
    before: int | None = None,
    limit: int = 50,
    owner_id: int | None = None,
) -> list[Hit]:
    """Return hits in `conversations`, newest first. Pass `owner_id` if all have one owner, which is faster."""
    matches = dict(islice(_iterate_matches(parse_query(query), conversations, before, owner_id, limit), limit))
    conversations_by_id = conversations.in_bulk(matches)
    messages = Message.objects.filter(pk__in=[pk for pk in matches.values() if pk])
    texts: dict[int | None, str] = dict(messages.values_list("pk", Left("text", SNIPPET_SOURCE_CHARACTERS)))
    return [
        Hit(
            conversations_by_id[pk],
            message_id,
            build_snippet(texts.get(message_id, conversations_by_id[pk].title), query),
        )
        for pk, message_id in matches.items()
        if pk in conversations_by_id
    ]


def build_search_filter(query: str) -> Q:
    """Return a filter on conversations. It reads every match, so it suits exports rather than pages."""
    terms = parse_query(query)
    return Q(pk__in=index.build_id_subquery(terms) if terms else [])


def _iterate_matches(
    terms: list[str], conversations: QuerySet[Conversation], before: int | None, owner_id: int | None, limit: int
) -> Iterator[tuple[int, int | None]]:
    """Try three strategies, cheapest first. Each continues below the last id that the previous one covered."""
    ids = conversations.order_by("-pk").values_list("pk", flat=True)
    if not (terms and (newest_id := (ids.filter(pk__lt=before) if before else ids).first())):
        return
    # The newest index entries suffice when the terms are rare or `conversations` is not selective.
    matches, is_last = index.read_match_batch(terms, owner_id, newest_id + 1, FIRST_BATCH_SIZE)
    yield from ((pk, matches[pk]) for pk in ids.filter(pk__in=list(matches)))
    if is_last:
        return
    before = min(matches)
    # When nearly all conversations match, testing the next candidates is faster than reading every match.
    if len(matches) > DENSE_MATCH_RATIO * (newest_id - before):
        candidate_ids = list(ids.filter(pk__lt=before)[: limit + EXTRA_CANDIDATE_COUNT])
        yield from index.search_conversation_ids(terms, candidate_ids).items()
        if len(candidate_ids) < limit + EXTRA_CANDIDATE_COUNT:
            return
        before = candidate_ids[-1]
    remaining_ids = ids.filter(pk__lt=before, pk__in=index.build_id_subquery(terms, owner_id))
    yield from index.search_conversation_ids(terms, list(remaining_ids[:limit])).items()
