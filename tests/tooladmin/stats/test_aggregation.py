"""Compares the API's statistics with values computed row by row."""

import math
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.contrib.auth.models import User
from django.db.models import F

from chat.conversations import services
from chat.core import signals
from chat.models import Conversation, ModelCall, Run, ToolCall
from tests.support.chat_fixtures import run_in_thread
from tests.support.history_generator import generate_history
from tooladmin.models.stats import Tally
from tooladmin.stats import rollups
from tooladmin.stats.periods import Period
from tooladmin.stats.reports import run_report

MODEL_ERROR_STATUSES = ("invalid_json", "unknown_tool", "schema_mismatch")


def get_date_days_ago(days):
    return date.today() - timedelta(days=days)


def approximate_percentile(values, percent):
    sorted_values = sorted(value for value in values if value is not None)
    if not sorted_values:
        return None
    exact = sorted_values[math.ceil(len(sorted_values) * percent / 100) - 1]
    return pytest.approx(exact, abs=exact * 0.02 + 0.5)


def compute_request_stats(requests):
    costs = Counter()
    for request in requests:
        costs[request.currency] += request.cost or 0
    return {
        "requests": len(requests),
        "failed_requests": sum(request.status == "failed" for request in requests),
        "unpriced_requests": sum(request.status == "ok" and request.cost is None for request in requests),
        "input_tokens": sum(request.input_tokens for request in requests),
        "output_tokens": sum(request.output_tokens for request in requests),
        "cached_tokens": sum(request.cached_tokens for request in requests),
        "first_text_p50_ms": approximate_percentile([request.first_text_ms for request in requests], 50),
        "first_text_p95_ms": approximate_percentile([request.first_text_ms for request in requests], 95),
        "costs": [
            {"currency": currency, "provider": None, "amount": float(amount)}
            for currency, amount in sorted(costs.items())
            if amount
        ],
    }


def compute_usage_stats(runs, requests):
    return {"runs": len(runs), "failed_runs": sum(run.status == "failed" for run in runs)} | compute_request_stats(
        requests
    )


def compute_tool_stats(calls):
    arguments = Counter(name for call in calls for name in call.bad_arguments)
    return {
        "calls": len(calls),
        "invalid_json": sum(call.status == "invalid_json" for call in calls),
        "schema_mismatch": sum(call.status == "schema_mismatch" for call in calls),
        "tool_failures": sum(call.status in ("failed", "timeout", "outcome_unknown") for call in calls),
        "p50_ms": approximate_percentile([call.duration_ms for call in calls], 50),
        "p95_ms": approximate_percentile([call.duration_ms for call in calls], 95),
        "failing_arguments": [
            {"name": name, "calls": arguments[name]}
            for name in sorted(arguments, key=lambda name: (-arguments[name], name))
        ],
    }


def is_in_column(timestamp, column):
    return column["start"] <= f"{timestamp:%Y-%m-%dT%H:%M:%SZ}" < column["end"]


def assert_fields_equal(actual, expected):
    assert {name: actual[name] for name in expected} == expected


def assert_stats_match_rows(client, since, until):
    def fetch_stats(name, **parameters):
        return client.get(f"/api/stats/{name}/", {"since": since, "until": until, **parameters}).json()

    runs = [run for run in Run.objects.all() if since <= run.created_at.date() <= until]
    requests = [request for request in ModelCall.objects.all() if since <= request.started_at.date() <= until]
    all_calls = list(ToolCall.objects.select_related("version", "model_call"))
    calls = [call for call in all_calls if since <= call.created_at.date() <= until]
    assert runs

    total = fetch_stats("usage")
    assert_fields_equal(total, compute_usage_stats(runs, requests))
    for column in total["results"]:
        assert_fields_equal(
            column,
            compute_usage_stats(
                [run for run in runs if is_in_column(run.created_at, column)],
                [request for request in requests if is_in_column(request.started_at, column)],
            ),
        )

    users = fetch_stats("users")["results"]
    assert Counter(row["user"] for row in users) == Counter({run.user_id for run in runs})
    for row in users:
        expected = compute_usage_stats(
            [run for run in runs if run.user_id == row["user"]],
            [request for request in requests if request.user_id == row["user"]],
        )
        assert_fields_equal(row, expected)
        assert_fields_equal(fetch_stats("usage", user=row["user"] or "deleted"), expected)

    models = fetch_stats("models")["results"]
    assert {(row["provider"], row["model"]) for row in models} == {
        (request.provider_id, request.model) for request in requests
    }
    for row in models:
        matching_rows = [
            request for request in requests if (request.provider_id, request.model) == (row["provider"], row["model"])
        ]
        calling_request_ids = {call.model_call_id for call in all_calls} & {request.pk for request in matching_rows}
        bad_request_ids = {
            call.model_call_id for call in all_calls if call.status in MODEL_ERROR_STATUSES
        } & calling_request_ids
        statuses = Counter(call.status for call in calls if call.model_call_id in calling_request_ids)
        rate = {"tool_call_error_rate": len(bad_request_ids) / len(calling_request_ids) if calling_request_ids else 0}
        assert_fields_equal(
            row,
            compute_request_stats(matching_rows)
            | rate
            | {mistake: statuses[mistake] for mistake in MODEL_ERROR_STATUSES},
        )

    tools = fetch_stats("tools")["results"]
    assert {row["tool"] for row in tools} == {call.version.tool_id for call in calls if call.version}
    for row in tools:
        matching_rows = [call for call in calls if call.version and call.version.tool_id == row["tool"]]
        assert_fields_equal(row, compute_tool_stats(matching_rows))
        for version in row["versions"]:
            assert_fields_equal(
                version,
                compute_tool_stats([call for call in matching_rows if call.version.number == version["number"]]),
            )


def test_stats_are_equal_before_during_and_after_aggregation(admin_client):
    assert_stats_match_rows(admin_client, get_date_days_ago(100), get_date_days_ago(9))

    Run.objects.annotate(remainder=F("pk") % 3).filter(remainder=0).update(tallied=True)
    skipped_ids = list(Run.objects.filter(tallied=True).values_list("pk", flat=True))
    rollups.aggregate_finished_runs()
    Run.objects.filter(pk__in=skipped_ids).update(tallied=False)
    assert_stats_match_rows(admin_client, get_date_days_ago(100), get_date_days_ago(9))

    signals.maintenance_due.send(None)
    assert not Run.objects.filter(tallied=False).exists()
    for since, until in [(9000, -9000), (400, 0), (100, 9), (45, 12), (6, 0)]:
        assert_stats_match_rows(admin_client, get_date_days_ago(since), get_date_days_ago(until))
    last_day = Run.objects.latest("pk").created_at.date()
    assert_stats_match_rows(admin_client, last_day, last_day)


def test_a_call_that_ends_after_its_hour_was_aggregated_counts_in_that_hour(admin_client):
    call = ToolCall.objects.filter(status="ok").first()
    ToolCall.objects.filter(pk=call.pk).update(status="awaiting_approval", duration_ms=None)
    Run.objects.filter(pk=call.run_id).update(status="awaiting_approval", finished_at=None)
    rollups.aggregate_finished_runs()
    assert_stats_match_rows(admin_client, get_date_days_ago(200), get_date_days_ago(0))

    ToolCall.objects.filter(pk=call.pk).update(status="timeout", duration_ms=30_000)
    Run.objects.filter(pk=call.run_id).update(status="failed", finished_at=call.created_at + timedelta(hours=24))
    rollups.aggregate_finished_runs()
    assert_stats_match_rows(admin_client, call.created_at.date(), call.created_at.date())


def test_erasure_preserves_usage_and_removes_failing_arguments(admin_client):
    rollups.aggregate_finished_runs()
    before = admin_client.get("/api/stats/usage/").json()
    services.erase_in_batches(Conversation.objects.all())
    User.objects.filter(username__in=["user0", "user1"]).delete()

    assert admin_client.get("/api/stats/usage/").json() == before
    assert_stats_match_rows(admin_client, get_date_days_ago(200), get_date_days_ago(0))
    assert all(tool["failing_arguments"] == [] for tool in admin_client.get("/api/stats/tools/").json()["results"])


def test_costs_without_a_currency_are_grouped_by_provider(admin_client):
    ModelCall.objects.update(currency="", cost=Decimal("0.1"))
    rollups.aggregate_finished_runs()
    requests = Counter(ModelCall.objects.values_list("provider", flat=True))

    costs = admin_client.get("/api/stats/usage/").json()["costs"]
    assert {cost["provider"]: cost["amount"] for cost in costs} == {pk: count / 10 for pk, count in requests.items()}
    assert "Cost in units of Northwind AI" in admin_client.get("/dashboard/?period=all").text


def test_runs_aggregated_during_a_report_count_once(transactional_db):
    generate_history(conversations=20, days=120)

    def count_runs(report):
        run_in_thread(rollups.aggregate_finished_runs)
        assert Run.objects.filter(tallied=False).exists()
        return report.build_usage_row(Tally.Topic.SITE, "").stats.runs

    assert run_report(Period.from_days(get_date_days_ago(200), get_date_days_ago(0)), count_runs) == Run.objects.count()
    assert Tally.objects.exists()


def test_concurrent_rollups_count_each_run_once(admin_client, monkeypatch):
    aggregate_runs = rollups.aggregation.aggregate_runs

    def aggregate_after_concurrent_rollup(run_ids, standalone_calls):
        monkeypatch.undo()
        rollups.aggregate_finished_runs()
        return aggregate_runs(run_ids, standalone_calls)

    monkeypatch.setattr(rollups.aggregation, "aggregate_runs", aggregate_after_concurrent_rollup)
    rollups.aggregate_finished_runs()
    assert admin_client.get("/api/stats/usage/").json()["runs"] == Run.objects.count()
