from dataclasses import replace
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from chat.models import Conversation, ModelCall, Run
from chat.models.candidates import load_candidates
from chat.runs import model_router
from tests.support.provider import MockReply

VALID_CALL = {"status": "ok", "calls": 1}
INVALID_CALL = VALID_CALL | {"bad_calls": 1}
FAILED_CALL = {"status": "failed", "fault": "overloaded"}


@pytest.fixture
def chat(create_chat):
    """Its assistant lists the models `first`, `second` and `third`."""
    chat = create_chat(*[MockReply("Hi.")] * 3, model="first", route_by_reliability=True)
    version = chat.assistant.published
    version.fallbacks = [{"provider": chat.provider.pk, "model": name} for name in ("second", "third")]
    version.save()
    model_router.get_sample_cache.cache_clear()
    return chat


def create_model_calls(chat, model, *batches):
    common_fields = {"conversation": chat.conversation, "user": chat.user}
    run = Run.objects.create(**common_fields, status="completed", finished_at=timezone.now())
    common_fields |= {
        "run": run,
        "provider": chat.provider,
        "assistant_version": chat.assistant.published,
        "recipe": {},
    }
    ModelCall.objects.bulk_create(
        ModelCall(model=model, **common_fields, **fields) for count, fields in batches for _ in range(count)
    )
    model_router.get_sample_cache.cache_clear()


def get_model_order(chat):
    version = chat.assistant.published
    return [
        candidate.model.name
        for candidate in model_router.order_candidates(version, load_candidates(version.model_keys), "")
    ]


def advance_time(**duration):
    ModelCall.objects.update(started_at=F("started_at") - timedelta(**duration))
    model_router.get_sample_cache.cache_clear()


def test_rate_lower_bound_is_wilson_score():
    assert model_router.Sample(10, 100).rate_lower_bound == pytest.approx(0.0552, abs=1e-4)


@pytest.mark.parametrize(
    "batches",
    [
        [(19, INVALID_CALL)],
        [(2, INVALID_CALL), (18, VALID_CALL)],
        [(20, INVALID_CALL), (380, VALID_CALL)],
        [(50, {"status": "failed", "fault": "too_long"}), (50, {"status": "interrupted"})],
    ],
    ids=["tiny sample", "could be chance", "small difference", "not the model's fault"],
)
def test_insignificant_failure_rate_does_not_change_order(chat, batches):
    create_model_calls(chat, "first", *batches)
    create_model_calls(chat, "second", (200, VALID_CALL))
    assert get_model_order(chat) == ["first", "second", "third"]


def test_unreliable_models_are_demoted_until_their_samples_expire(chat):
    create_model_calls(chat, "first", (30, FAILED_CALL), (30, VALID_CALL))
    create_model_calls(chat, "second", (15, INVALID_CALL), (45, VALID_CALL))
    assert get_model_order(chat) == ["third", "second", "first"]
    advance_time(minutes=31)
    assert get_model_order(chat) == ["first", "third", "second"]
    advance_time(hours=24)
    assert get_model_order(chat) == ["first", "second", "third"]


@pytest.mark.parametrize("change", [{"route_by_reliability": False}, {"tools": []}])
def test_bad_calls_matter_only_with_routing_and_tools(chat, change):
    create_model_calls(chat, "first", (50, INVALID_CALL))
    vars(chat.assistant.published).update(change)
    assert get_model_order(chat) == ["first", "second", "third"]


def test_an_open_conversation_keeps_its_model_and_a_new_one_follows_the_order(chat):
    chat.send_and_wait()
    create_model_calls(chat, "first", (50, INVALID_CALL))
    chat.send_and_wait()
    replace(chat, conversation=Conversation.objects.create(user=chat.user, assistant=chat.assistant)).send_and_wait()
    assert [request.body["model"] for request in chat.script.requests] == ["first", "first", "second"]


def test_latest_calls_of_all_models_are_loaded_in_one_query(chat, django_assert_num_queries, monkeypatch):
    monkeypatch.setattr(model_router, "MAX_SAMPLE_SIZE", 30)
    create_model_calls(chat, "first", (50, INVALID_CALL))
    advance_time(minutes=1)
    create_model_calls(chat, "first", (25, VALID_CALL))
    create_model_calls(chat, "third", (40, INVALID_CALL))
    candidates = load_candidates(chat.assistant.published.model_keys)
    with django_assert_num_queries(1):
        mistakes = [mistakes for _failures, mistakes in model_router.get_recent_samples(candidates)]
        model_router.get_recent_samples(candidates)
    assert [(sample.bad, sample.total) for sample in mistakes] == [(5, 30), (0, 0), (30, 30)]


def test_the_page_and_the_api_explain_the_order(chat, client, reviewer):
    create_model_calls(chat, "first", (25, INVALID_CALL), (25, VALID_CALL))
    client.force_login(reviewer)

    text = client.get("/dashboard/reliability/routing/").text
    assert text.index("1. second") < text.index("3. first") < text.index("Demoted") < text.index("25 of 50")
    last_score = client.get("/api/stats/routing/").json()["results"][0]["order"][-1]
    assert (last_score["model"], last_score["demoted"], last_score["mistakes"]) == (
        "first",
        True,
        {"bad": 25, "total": 50},
    )
