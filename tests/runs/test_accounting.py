"""Every model call counts in quotas and costs, and is marked if its usage is an estimate."""

from decimal import Decimal

import pytest

from chat.conversations import services
from chat.core.errors import LimitExceeded
from chat.llm.reply import Usage
from chat.models import ModelCall, ModelProfile, Provider, Quota, SiteSettings
from chat.runs import actions
from tests.support.chat_fixtures import create_provider, wait_for_run
from tests.support.process import WEATHER_SCHEMA
from tests.support.provider import BlockedReply, MockError, MockReply, TruncatedReply
from tests.support.subprocesses import wait_until
from tooladmin.stats import rollups

LONG_TEXT = "word " * 700  # 1,000 tokens by the estimate
MAX_TOKENS_REJECTION = MockError(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
STREAM_OPTIONS_REJECTION = MockError(400, "Unrecognized request argument supplied: stream_options")


def set_prices(provider):
    """One unit of cost per token."""
    ModelProfile.objects.create(provider=provider, name="scripted", input_price=10**6, output_price=10**6)


def get_site_usage(client):
    """Return the totals, which must be equal before and after they are aggregated."""
    usage = client.get("/api/stats/usage/").json()
    rollups.aggregate_finished_runs()
    assert client.get("/api/stats/usage/").json() == usage and not ModelCall.objects.filter(awaits_tally=True)
    return usage


def test_unreported_usage_is_estimated_and_triggers_quota(create_chat, protocol, create_api_client):
    Quota.objects.create(tokens_per_day=1000)
    chat = create_chat(MockReply(LONG_TEXT, input_tokens=0, output_tokens=0, chunk_size=500), protocol=protocol)
    usage = create_api_client(chat.user).get(f"/api/runs/{chat.send_and_wait().pk}/").json()["usage"]
    assert (usage["output_tokens"], usage["is_estimate"]) == (1000, True) and usage["input_tokens"] > 0
    with pytest.raises(LimitExceeded):
        chat.send()


def test_broken_stream_is_counted_and_rejection_is_not(create_chat):
    chat = create_chat(STREAM_OPTIONS_REJECTION, TruncatedReply(MockReply(LONG_TEXT, chunk_size=500)), MockReply("Hi."))
    rejected, broken, completed = chat.send_and_wait().model_calls.order_by("pk")
    assert (rejected.input_tokens, rejected.is_estimate) == (0, False)
    assert broken.output_tokens > 100 and broken.is_estimate
    assert (completed.input_tokens, completed.output_tokens, completed.is_estimate) == (100, 20, False)


@pytest.mark.parametrize("action", ["stop", "delete"])
def test_interrupted_reply_is_in_the_costs(create_chat, admin, create_api_client, action):
    chat = create_chat(blocked_reply := BlockedReply(MockReply("Never finished.")))
    set_prices(chat.provider)
    run = chat.send(LONG_TEXT)
    assert blocked_reply.reached.wait(10)
    actions.stop_run(run) if action == "stop" else services.delete_conversation(chat.conversation)
    wait_for_run(run)
    usage = get_site_usage(create_api_client(admin))
    assert usage["estimated_requests"] == 1
    assert usage["costs"][0]["amount"] == usage["input_tokens"] > 1000


@pytest.mark.parametrize(("write_price", "expected"), [(None, "0.003"), (Decimal(4), "0.00375")])
def test_cache_writes_are_priced(write_price, expected):
    prices = {"input_price": Decimal(2), "cached_input_price": Decimal("0.5"), "output_price": Decimal(10)}
    usage = Usage(input_tokens=1500, output_tokens=50, cached_tokens=500, cache_write_tokens=500)
    assert ModelProfile(cache_write_price=write_price, **prices).calculate_cost(usage) == Decimal(expected)


def test_title_call_adapts_and_counts_for_the_user(create_chat, model_server, admin, create_api_client):
    title_provider = create_provider(
        model_server.create_script(STREAM_OPTIONS_REJECTION, MockReply("Greeting")), currency="USD"
    )
    set_prices(title_provider)
    SiteSettings.objects.create(pk=1, title_provider=title_provider, title_model="scripted")
    chat = create_chat(MockReply("Hi."))
    chat.send_and_wait()
    call = wait_until(ModelCall.objects.filter(purpose="title", status="ok").first)
    assert (call.user_id, call.cost) == (chat.user.pk, 120)
    assert get_site_usage(create_api_client(admin))["costs"] == [{"currency": "USD", "provider": None, "amount": 120}]


def test_connection_test_of_unsaved_provider_adapts_and_counts(db, model_server, admin, create_api_client, client):
    script = model_server.create_script(MAX_TOKENS_REJECTION, MockReply("OK"))
    settings = {"protocol": "chat_completions", "base_url": script.base_url, "model": "scripted"}
    assert create_api_client(admin).post("/api/providers/test/", settings, format="json").json()["ok"]
    usage = get_site_usage(create_api_client(admin))
    assert (usage["requests"], usage["input_tokens"]) == (2, 100)
    client.force_login(admin)
    assert "Connection test" in client.get("/dashboard/calls/?kind=requests").text


def test_tool_trial_adapts_counts_and_sends_no_provider_tools(db, model_server, admin, create_api_client):
    script = model_server.create_script(STREAM_OPTIONS_REJECTION, MockReply("Hi."))
    provider = create_provider(script, extra_body={"tools": [{"type": "code_interpreter"}], "plugins": [{"id": "web"}]})
    config = {"method": "GET", "url": f"{script.api_url}/weather"}
    definition = {
        "name": "weather",
        "description": "Weather.",
        "parameters": WEATHER_SCHEMA,
        "kind": "http",
        "config": config,
    }
    body = {"definition": definition, "prompt": "Hello", "provider": provider.pk, "model": "scripted"}
    assert create_api_client(admin).post("/api/tools/try/", body, format="json").json()["text"] == "Hi."
    assert len(script.last.body["tools"]) == 1 and "plugins" not in script.last.body
    assert ModelCall.objects.filter(purpose="tool_trial", user=admin).count() == 2
    assert Provider.objects.get().learned_settings == {"scripted": {"stream_usage": False}}


@pytest.mark.parametrize(
    ("rejection", "models", "expected"),
    [
        (MockError(404, "model 'scriptd' not found"), MockError(404), "no model named “scriptd”"),
        (MockError(404, "Not Found"), [{"id": "scripted"}], "no model named “scriptd”"),
        (MockError(404, "Not Found"), MockError(404), "Check the address"),
    ],
)
def test_connection_test_distinguishes_unknown_model_from_wrong_url(
    db, model_server, admin, create_api_client, rejection, models, expected
):
    script = model_server.create_script(rejection, models=models)
    settings = {"protocol": "chat_completions", "base_url": script.base_url, "model": "scriptd"}
    assert expected in create_api_client(admin).post("/api/providers/test/", settings, format="json").json()["message"]


def test_cost_quota_warns_of_models_that_it_cannot_count(create_chat, admin, create_api_client, client):
    unpriced, priced, reporting, other_currency = (create_chat(MockReply("Hi.", cost=1)) for _ in range(4))
    reporting.send_and_wait()
    for chat in (priced, other_currency):
        set_prices(chat.provider)
    Provider.objects.exclude(pk=other_currency.provider.pk).update(currency="USD")
    quota = create_api_client(admin).post("/api/quotas/", {"cost_per_day": 5, "currency": "USD"}, format="json").json()
    no_prices_warning, currency_warning = quota["warnings"]
    assert f"({unpriced.provider.name}): it has no prices" in no_prices_warning
    assert f"({other_currency.provider.name}): it is billed in another currency" in currency_warning
    client.force_login(admin)
    assert no_prices_warning in client.get("/dashboard/quotas/").text


@pytest.mark.parametrize(("entered_currency", "expected"), [("usd", "USD"), ("Credits", "credits")])
def test_currency_does_not_depend_on_case(admin, create_api_client, entered_currency, expected):
    fields = {
        "name": "Local",
        "protocol": "responses",
        "base_url": "http://127.0.0.1:9/v1",
        "currency": entered_currency,
    }
    provider = create_api_client(admin).post("/api/providers/", fields, format="json").json()
    quota = (
        create_api_client(admin)
        .post("/api/quotas/", {"cost_per_day": 5, "currency": entered_currency.title()}, format="json")
        .json()
    )
    assert provider["currency"] == quota["currency"] == expected
