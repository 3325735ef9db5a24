import html
import re

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat.conversations import services
from chat.models import Conversation, ModelCall, Run, ToolCall
from chat.runs import model_router
from tests.support.provider import MockCall, MockReply
from tooladmin.stats import call_search, rollups
from tooladmin.stats.calls import KINDS

PAGE_URLS = ["/dashboard/", "/dashboard/reliability/", "/dashboard/reliability/routing/", "/dashboard/calls/"]
API_URLS = [f"/api/stats/{name}/" for name in ("models", "tools", "users", "usage", "routing")]


def fetch_all_rows(client, url):
    """Return the rows of all pages of the call list at `url`."""
    rows, before = [], ""
    while before is not None:
        context = client.get(f"{url}&before={before}").context
        rows, before = rows + context["rows"], context["next_before"]
    return rows


@pytest.mark.parametrize("url", PAGE_URLS + API_URLS)
def test_stats_require_a_reviewer_or_an_admin(url, client, outsider, reviewer):
    assert client.get(url).status_code in (302, 401)
    client.force_login(outsider)
    assert client.get(url).status_code == 403
    client.force_login(reviewer)
    assert client.get(url).status_code == 200


def test_the_error_rate_counts_requests_and_is_current_when_a_run_ends(create_chat, create_api_client, reviewer):
    valid_call, invalid_call = MockCall("weather", {"city": "Omsk"}), MockCall("weather", {"town": "Omsk"})
    chat = create_chat(
        MockReply(calls=[valid_call, invalid_call, MockCall("nope", {})]),
        *[MockReply(calls=[valid_call])] * 3,
        MockReply("Snow."),
    )
    create_chat(MockReply("Hello.")).send_and_wait()
    chat.send_and_wait()

    [row] = create_api_client(reviewer).get("/api/stats/models/", {"provider": chat.provider.pk}).json()["results"]
    assert (row["provider"], row["model"], row["tool_call_error_rate"]) == (chat.provider.pk, "scripted", 0.25)
    assert (row["requests"], row["calls"], row["schema_mismatch"], row["unknown_tool"]) == (5, 6, 1, 1)


@pytest.mark.parametrize("page", ["/dashboard/?period=90d", "/dashboard/reliability/?period=30d"])
def test_each_count_equals_the_row_count_of_its_linked_list(admin_client, page, monkeypatch):
    monkeypatch.setattr(call_search, "PAGE_SIZE", 400)
    User.objects.filter(username="user3").delete()
    rollups.aggregate_finished_runs()
    counts = re.findall(
        r'href="(/dashboard/calls/[^"]+)">(?:<span[^>]*>\w+</span> )?(\d{1,3})</a>', admin_client.get(page).text
    )
    assert len(counts) > 20
    for url, count in counts:
        assert len(fetch_all_rows(admin_client, html.unescape(url))) == int(count), url


def test_pagination_returns_all_calls_with_equal_timestamps(admin_client):
    ToolCall.objects.update(created_at=Run.objects.latest("pk").created_at)
    ids = [row["id"] for row in fetch_all_rows(admin_client, "/dashboard/calls/?period=all")]
    assert ids == list(ToolCall.objects.order_by("-pk").values_list("pk", flat=True))


def test_a_search_continues_after_the_scan_limit(admin_client, monkeypatch):
    monkeypatch.setattr(call_search, "MAX_SCANNED_ROWS", 100)
    url = "/dashboard/calls/?period=all&kind=requests&currency=EUR"
    assert "Searched back to" in admin_client.get(url).text
    expected = ModelCall.objects.filter(currency="EUR", status="ok").order_by("-started_at", "-pk")
    assert [row["id"] for row in fetch_all_rows(admin_client, url)] == [request.pk for request in expected]


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_opens_its_conversation_until_that_is_erased(admin_client, kind):
    url = f"/dashboard/calls/?period=all&kind={kind}"
    row = admin_client.get(url).context["rows"][0]
    assert f'id="{row["url"].split("#")[1]}"' in admin_client.get(row["url"]).text

    services.erase_conversations([row["conversation"]])
    assert "Conversation deleted" in admin_client.get(url).text


def test_queries_do_not_grow_with_the_period(admin_client):
    rollups.aggregate_finished_runs()

    def count_queries(url):
        model_router.get_sample_cache.cache_clear()
        with CaptureQueriesContext(connection) as captured:
            assert admin_client.get(url).status_code == 200
        return len(captured)

    for page in PAGE_URLS + API_URLS:
        assert count_queries(f"{page}?period=7d") == count_queries(f"{page}?period=90d") < 20, page


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("period=forever", "period"),
        ("since=soon", "since"),
        ("since=2026-05-02&until=2026-05-01", "until"),
        ("until=9999-12-31", "until"),
        ("hour=0001-01-01T00:00", "hour"),
        ("user=me", "user"),
        ("provider=99999999999999999999&model=m", "provider"),
        ("provider=1&model=%00", "model"),
    ],
)
def test_an_invalid_filter_returns_an_error_for_its_field(admin_client, query, field):
    assert list(admin_client.get(f"/api/stats/usage/?{query}").json()) == [field]
    for page in ("/dashboard/", "/dashboard/calls/"):
        response = admin_client.get(f"{page}?{query}")
        assert (response.status_code, f"<code>{field}</code>" in response.text) == (400, True)


def test_names_are_html_escaped(admin_client):
    markup = '<b id="x">&'
    ModelCall.objects.update(model=markup, currency=markup)
    ToolCall.objects.update(name=markup, bad_arguments=[markup], status="schema_mismatch")
    User.objects.filter(username="user0").update(username=markup)
    for page in ("", "reliability/", "calls/"):
        text = admin_client.get(f"/dashboard/{page}?period=all").text
        assert "<b id=" not in text
        assert "&lt;b id=" in text


def test_the_overview_shows_the_checklist_before_the_first_run(client, admin, reviewer):
    assert not Conversation.objects.exists()
    client.force_login(admin)
    assert "Choose a model" in client.get("/dashboard/").text
    client.force_login(reviewer)
    assert "Nobody has asked anything yet" in client.get("/dashboard/").text
