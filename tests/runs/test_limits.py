from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from chat.core.errors import LimitExceeded
from chat.core.limits import Limits, limits
from chat.models import ModelCall, ModelProfile, Provider, Quota
from chat.runs import actions
from chat.runs.error_messages import format_failure_message
from tests.support.chat_fixtures import build_weather_reply, wait_for_run
from tests.support.provider import BlockedReply, MockReply


def test_limits_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("TOOLCHAT_MAX_RUNNING_ANSWERS", "7")
    assert Limits.from_environment().running_answers == 7
    monkeypatch.setenv("TOOLCHAT_MAX_RUNNING_ANSWERS", "many")
    with pytest.raises(SystemExit, match="TOOLCHAT_MAX_RUNNING_ANSWERS"):
        Limits.from_environment()


@pytest.mark.parametrize("text", ["", " \n", "x" * 200_001], ids=["empty", "blank", "long"])
def test_invalid_message_text_returns_field_error(create_chat, create_api_client, text):
    chat = create_chat()
    response = create_api_client(chat.user).post(f"/api/conversations/{chat.conversation.pk}/messages/", {"text": text})
    assert response.status_code == 400 and "text" in response.json() and chat.messages == []


def test_running_answers_are_limited_except_for_superusers(create_chat, admin, monkeypatch):
    monkeypatch.setattr(limits, "running_answers", 1)
    create_chat(BlockedReply(MockReply("…"))).send()
    with pytest.raises(LimitExceeded):
        create_chat().send()
    for _ in range(2):
        create_chat(BlockedReply(MockReply("…")), user=admin).send()


def test_run_fails_after_provider_idle_timeout(create_chat, monkeypatch):
    monkeypatch.setattr(limits, "provider_silence_seconds", 0.3)
    chat = create_chat(BlockedReply(MockReply("Once upon a time", chunk_size=3), after="Once upon"))
    assert wait_for_run(chat.send()).failure == "silent" and chat.texts[-1] == "Once upon"


def test_message_rate_quota_applies_except_to_superusers(create_chat, create_api_client, admin):
    Quota.objects.create(messages_per_minute=1)
    chat, admin_chat = create_chat(MockReply("One.")), create_chat(MockReply("One."), MockReply("Two."), user=admin)
    chat.send_and_wait()
    response = create_api_client(chat.user).post(
        f"/api/conversations/{chat.conversation.pk}/messages/", {"text": "More"}
    )
    assert response.status_code == 429 and "resets on" in response.json()["detail"]
    admin_chat.send_and_wait()
    admin_chat.send_and_wait()


def test_tokens_are_checked_before_each_model_call_and_reset_next_day(create_chat, owner):
    Quota.objects.create(user=owner, tokens_per_day=1)
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Snow."))
    run = wait_for_run(chat.send())
    tomorrow = timezone.now() + timedelta(days=1)
    assert run.status == "failed" and f" {tomorrow.day}, {tomorrow.year}, 00:00" in format_failure_message(run)
    assert chat.statuses == ["ok"] and len(chat.script.requests) == 1
    ModelCall.objects.update(started_at=timezone.now() - timedelta(days=1))
    chat.send_and_wait()


def send_and_stop_long_question(chat):
    chat.script.add(blocked_reply := BlockedReply(MockReply("Once upon a time", chunk_size=3), after="Once"))
    run = chat.send("word " * 1000)
    assert blocked_reply.reached.wait(10)
    wait_for_run(actions.stop_run(run))


def test_stopped_reply_counts_towards_token_quota(create_chat):
    Quota.objects.create(tokens_per_day=1000)
    send_and_stop_long_question(chat := create_chat())
    with pytest.raises(LimitExceeded):
        chat.send()


@pytest.mark.parametrize("price_source", ["listed", "reported"])
def test_stopped_reply_counts_towards_cost_quota(create_chat, price_source):
    Quota.objects.create(cost_per_day=1, currency="$")
    chat = create_chat(MockReply("Hello."))
    Provider.objects.update(currency="$")
    chat.send_and_wait()
    if price_source == "listed":
        ModelProfile.objects.create(provider=chat.provider, name="scripted", input_price=1000, output_price=1000)
    else:
        ModelCall.objects.update(input_tokens=90, output_tokens=10, cost="0.1")
    send_and_stop_long_question(chat)
    stopped_call = ModelCall.objects.latest("pk")
    assert (
        stopped_call.is_estimate and stopped_call.cost * 1000 == stopped_call.input_tokens + stopped_call.output_tokens
    )
    with pytest.raises(LimitExceeded):
        chat.send()


@pytest.mark.parametrize(
    ("pooled", "currency", "is_blocked"), [(True, "$", True), (False, "$", False), (True, "₽", False)]
)
def test_a_groups_cost_is_shared_only_if_pooled_and_counts_one_currency(
    create_chat, owner, outsider, pooled, currency, is_blocked
):
    group = Group.objects.create(name="Team")
    group.user_set.add(owner, outsider)
    Quota.objects.create(group=group, pooled=pooled, cost_per_month=1, currency=currency)
    owner_chat, outsider_chat = create_chat(MockReply("Dear.")), create_chat(MockReply("Hello."), user=outsider)
    Provider.objects.update(currency="$")
    ModelProfile.objects.create(provider=owner_chat.provider, name="scripted", input_price=10**6, output_price=10**6)
    owner_chat.send_and_wait()
    if is_blocked:
        with pytest.raises(LimitExceeded):
            outsider_chat.send()
    else:
        outsider_chat.send_and_wait()
