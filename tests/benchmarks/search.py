"""Times search on the data of `big_history`: python -m tests.benchmarks.search DIRECTORY"""

import statistics
import sys
import time

from tests.benchmarks.big_history import set_up_django

QUERIES = ["the", "th", "customer", "the order customer", "доставка", "vuvuba", "the vuvuba", "customer zzzz", "zzzz"]


def main():
    set_up_django(sys.argv[1])

    from django.contrib.auth.models import User
    from django.db.models import Count

    from chat.conversations import search
    from chat.models import Conversation

    users = list(
        User.objects.annotate(conversation_count=Count("conversations"))
        .filter(conversation_count__gt=0)
        .order_by("conversation_count")
    )
    conversations = Conversation.objects.all()
    ids = list(conversations.order_by("pk").values_list("pk", flat=True))
    searches = {
        "busiest user": lambda query: search.search_own_conversations(users[-1], query),
        "quietest user": lambda query: search.search_own_conversations(users[0], query),
        "everyone": lambda query: search.search_conversations(query, conversations),
        "oldest tenth": lambda query: search.search_conversations(
            query, conversations.filter(pk__lt=ids[len(ids) // 10])
        ),
        "1 in 100": lambda query: search.search_conversations(query, conversations.filter(pk__in=ids[::100])),
        "1 in 2000": lambda query: search.search_conversations(query, conversations.filter(pk__in=ids[::2000])),
    }
    print(f"{'median ms (hits)':20}", *(f"{name:>14}" for name in searches))
    for query in QUERIES:
        print(
            f"{query:20}",
            *(f"{measure_search(search_function, query):>14}" for search_function in searches.values()),
            flush=True,
        )


def measure_search(search_function, query):
    durations = []
    for _ in range(5):
        started_at = time.perf_counter()
        hits = search_function(query)
        durations.append(time.perf_counter() - started_at)
    return f"{1000 * statistics.median(durations):.0f} ({len(hits)})"


if __name__ == "__main__":
    main()
