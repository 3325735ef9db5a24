import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from chat.models import ModelCall
from chat.runs import model_router
from tests.support.provider import MockError, MockReply

ROUTING_URL = "/dashboard/reliability/routing/"


@pytest.fixture
def chat(create_chat, client, admin):
    chat = create_chat(model="primary", route_by_reliability=True)
    version = chat.assistant.published
    version.fallbacks = [{"provider": chat.provider.pk, "model": "backup"}]
    version.save()
    model_router.get_sample_cache.cache_clear()
    client.force_login(admin)
    return chat


@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_paused_model_is_listed_last(chat, client, settings, is_cluster):
    chat.script.add(MockError(401, "Invalid key"), MockReply("Hello."))
    chat.send_and_wait()
    settings.TOOLCHAT_CLUSTER = is_cluster
    order = client.get("/api/stats/routing/").json()["results"][0]["order"]
    assert [(score["model"], score["paused"]) for score in order] == [("backup", False), ("primary", True)]
    assert re.search("(?s)1. backup.*Asked first.*2. primary.*Paused", client.get(ROUTING_URL).text)


def test_a_count_links_to_exactly_the_requests_that_it_counts(chat, client):
    def create_request(**fields):
        return ModelCall.objects.create(provider=chat.provider, model="primary", recipe={}, **fields)

    create_request(status="ok")
    create_request(status="failed", fault="too_long")
    create_request(status="failed", fault="overloaded", started_at=timezone.now() - timedelta(hours=1))
    page = client.get(ROUTING_URL).text
    assert "0 of 1" in page and "/calls/?" not in page

    failure = create_request(status="failed", fault="overloaded")
    model_router.get_sample_cache.cache_clear()
    [url] = re.findall(r'href="([^"]+)">1 of 2<', client.get(ROUTING_URL).text)
    assert [row["id"] for row in client.get(html.unescape(url)).context["rows"]] == [failure.pk]
