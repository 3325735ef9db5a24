"""Compares the log's filters with a plain Python implementation over the same rows."""

from datetime import timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from chat.models import Conversation, Feedback, ModelCall, Run, ToolCall
from tests.support.history_generator import generate_history
from tooladmin.logs import filters
from tooladmin.models.review import Flag

LOG_URL = "/api/logs/conversations/"
STATUS_GROUPS = {
    "mistake": {"unknown_tool", "invalid_json", "schema_mismatch"},
    "failure": {"failed", "timeout", "outcome_unknown"},
}


@pytest.fixture
def history(db, reviewer):
    generate_history(130, days=20)
    Flag.objects.bulk_create(Flag(conversation_id=pk) for pk in range(1, 130, 7))
    related = ("runs", "model_calls", "tool_calls__version", "feedback", "messages", "flag", "user")
    return list(Conversation.objects.prefetch_related(*related).order_by("-pk"))


def matches_filters(conversation, filter_values):
    def matches_values(**actual):
        return all(filter_values.get(name, value) == value for name, value in actual.items())

    def is_matching_call(call):
        statuses = STATUS_GROUPS.get(status := filter_values.get("status", call.status), {status})
        return call.status in statuses and matches_values(tool=call.version and call.version.tool_id)

    def is_matching_run(run):
        day = run.created_at.date()
        return matches_values(run=run.status) and filter_values.get("since", day) <= day <= filter_values.get(
            "until", day
        )

    ratings = {"up" if feedback.helpful else "down" for feedback in conversation.feedback.all()}
    words = {word for message in conversation.messages.all() for word in message.text.lower().replace(".", "").split()}
    return (
        matches_values(
            user=conversation.user_id, username=conversation.user.username, assistant=conversation.assistant_id
        )
        and any(map(is_matching_run, conversation.runs.all()))
        and any(
            matches_values(provider=model_call.provider_id, model=model_call.model)
            for model_call in conversation.model_calls.all()
        )
        and (not {"tool", "status"} & filter_values.keys() or any(map(is_matching_call, conversation.tool_calls.all())))
        and ("feedback" not in filter_values or filter_values["feedback"] in ratings)
        and ("flagged" not in filter_values or hasattr(conversation, "flag"))
        and ("q" not in filter_values or filter_values["q"] in words)
    )


def fetch_all_ids(client, filter_values):
    ids, page = [], client.get(LOG_URL, filter_values).json()
    while True:
        ids += [row["id"] for row in page["results"]]
        if not page["next"]:
            return ids
        page = client.get(page["next"]).json()


@pytest.mark.parametrize("max_selective_rows", [0, 10_000], ids=["common values", "rare values"])
def test_single_and_combined_filters_match_the_reference(
    history, reviewer, create_api_client, monkeypatch, max_selective_rows
):
    monkeypatch.setattr(filters, "MAX_SELECTIVE_ROWS", max_selective_rows)
    today, sample = timezone.now().date(), history[3]
    values = {
        "q": ["refund", "заказ"],
        "user": [sample.user_id],
        "username": [sample.user.username],
        "assistant": [sample.assistant_id],
        "provider": [sample.model_calls.first().provider_id],
        "model": ["atlas-large", "pocket-8b"],
        "tool": [ToolCall.objects.exclude(version=None).first().version.tool_id],
        "status": ["ok", "mistake", "failure", "schema_mismatch"],
        "run": ["failed", "completed"],
        "feedback": ["up", "down"],
        "flagged": ["yes"],
        "since": [today - timedelta(12)],
        "until": [today - timedelta(4)],
    }
    random, client = Random(1), create_api_client(reviewer)
    single_filters = [{name: value} for name in values for value in values[name]]
    combined_filters = [
        {name: random.choice(values[name]) for name in random.sample(list(values), 3)} for _ in range(30)
    ]
    for filter_values in [{}, *single_filters, *combined_filters]:
        expected = [conversation.pk for conversation in history if matches_filters(conversation, filter_values)]
        assert fetch_all_ids(client, filter_values) == expected, filter_values
        assert expected or filter_values in combined_filters, filter_values


def test_each_row_has_the_counts_of_its_conversation(history, reviewer, create_api_client):
    for row in create_api_client(reviewer).get(LOG_URL).json()["results"]:
        lookups = {"conversation": row["id"]}
        assert row["call_count"] == ToolCall.objects.filter(**lookups).count()
        assert row["mistakes"] == sum(model_call.bad_calls for model_call in ModelCall.objects.filter(**lookups))
        assert row["failed_runs"] == Run.objects.filter(**lookups, status="failed").count()
        assert row["thumbs_down"] == Feedback.objects.filter(**lookups, helpful=False).count()


def test_days_are_those_of_the_readers_time_zone(chat, reviewer_client):
    Run.objects.update(created_at="2026-03-01T23:30Z")
    Conversation.objects.update(created_at="2026-03-01T23:30Z")
    reviewer_client.cookies["tz"] = ZoneInfo("Asia/Omsk").key
    for day, is_listed in [("2026-03-01", False), ("2026-03-02", True)]:
        assert (
            "Weather in Omsk?" in reviewer_client.get("/dashboard/log/", {"since": day, "until": day}).text
        ) == is_listed


def test_the_query_count_is_independent_of_the_row_count(history, reviewer_client):
    def count_queries(url):
        reviewer_client.get(url)
        with CaptureQueriesContext(connection) as captured:
            assert reviewer_client.get(url).status_code == 200
        return len(captured)

    assert count_queries("/dashboard/log/?before=2") == count_queries("/dashboard/log/")
    by_length = sorted(history, key=lambda conversation: len(conversation.messages.all()))
    assert count_queries(f"/dashboard/log/{by_length[0].pk}/") == count_queries(f"/dashboard/log/{by_length[-1].pk}/")


@pytest.mark.parametrize(
    "query", ["since=yesterday", "until=9999-12-31", "user=1e99", f"before={2**63}", "status=odd", "model=%00"]
)
def test_an_invalid_filter_returns_an_error_for_its_field(reviewer_client, reviewer, create_api_client, query):
    name = query.partition("=")[0]
    page = reviewer_client.get(f"/dashboard/log/?{query}")
    assert page.status_code == 400 and f">{name}: " in page.text.lower()
    assert list(create_api_client(reviewer).get(f"{LOG_URL}?{query}").json()) == [name]


def test_empty_filters_are_removed_from_the_url(reviewer_client):
    assert reviewer_client.get("/dashboard/log/?q=&status=ok&tool=").url == "/dashboard/log/?status=ok"


def test_a_period_that_ends_before_it_begins_is_rejected(reviewer_client):
    response = reviewer_client.get("/dashboard/log/?since=2026-02-02&until=2026-02-01")
    assert response.status_code == 400 and "ends before it begins" in response.text


def test_an_empty_conversation_is_not_listed(chat, reviewer_client):
    Conversation.objects.create(user=chat.user, assistant=chat.assistant)
    assert [row["id"] for row in reviewer_client.get(LOG_URL).json()["results"]] == [chat.conversation.pk]
