"""Full-text search of messages and titles."""

from chat.conversations.search.query_terms import SnippetSegment, build_snippet
from chat.conversations.search.results import Hit, build_search_filter, search_conversations, search_own_conversations

__all__ = [
    "Hit",
    "SnippetSegment",
    "build_search_filter",
    "build_snippet",
    "search_conversations",
    "search_own_conversations",
]
