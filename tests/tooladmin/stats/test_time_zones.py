"""Statistics use the browser's time zone, although their stored tallies are aligned to UTC."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from chat.models import ModelCall, Run
from tooladmin.stats import rollups
from tooladmin.stats.periods import HOUR, Period


@pytest.mark.parametrize("zone_name", ["America/New_York", "Asia/Kathmandu"])
def test_each_column_counts_the_rows_of_its_local_interval(admin_client, zone_name):
    admin_client.cookies["tz"] = zone_name
    run_times = list(Run.objects.values_list("created_at", flat=True))
    request_times = list(ModelCall.objects.values_list("started_at", flat=True))
    day = run_times[-1].astimezone(ZoneInfo(zone_name)).date()
    for is_tallied in (False, True):
        if is_tallied:
            rollups.aggregate_finished_runs()
        for query in ("period=90d", "period=all", f"since={day}&until={day}"):
            usage = admin_client.get(f"/api/stats/usage/?{query}").json()
            assert usage["runs"] and "T00:00:00" in usage["start"] and not usage["start"].endswith("Z")
            for column in (usage, *usage["results"]):
                start, end = datetime.fromisoformat(column["start"]), datetime.fromisoformat(column["end"])
                expected = [sum(start <= time < end for time in times) for times in (run_times, request_times)]
                assert [column["runs"], column["requests"]] == expected, (query, column["start"])
            users = admin_client.get(f"/api/stats/users/?{query}&page_size=200").json()["results"]
            assert sum(user["runs"] for user in users) == usage["runs"]


def test_an_hour_column_links_to_its_own_runs(admin_client):
    admin_client.cookies["tz"] = "Asia/Kolkata"
    day = Run.objects.latest("pk").created_at.astimezone(ZoneInfo("Asia/Kolkata")).date()
    with timezone.override("Asia/Kolkata"):
        columns = admin_client.get(f"/dashboard/?since={day}&until={day}").context["usage"].parts
        counts = {column.build_metric_url("runs"): column.stats.runs for column in columns if column.stats.runs}
    assert counts and counts == {url: len(admin_client.get(url).context["rows"]) for url in counts}


def test_a_day_with_a_dst_transition_has_23_hours():
    with timezone.override("Europe/Berlin"):
        period = Period.from_days(date(2026, 3, 29), date(2026, 3, 29))
        assert [column.end - column.start for column in period.split_into_columns()] == [HOUR] * 23
        assert period.query == {"since": "2026-03-29", "until": "2026-03-29"}
