"""Requests adapt to a provider's rejections, the user gets a notice, and the learned settings are stored."""

import hashlib
import json

import httpx
import pytest

from chat.llm import ollama
from chat.llm.client import ModelClient
from chat.llm.errors import ProviderError, ProviderErrorKind
from chat.llm.parts import UserTurn
from chat.llm.request import Request
from chat.models import Provider
from chat.runs.request_replay import replay_request
from tests.llm.helpers import build_model
from tests.support.chat_fixtures import build_weather_reply, create_provider, wait_for_run
from tests.support.provider import MockError, MockReply, ToolResponse, encode_sse


def test_rejected_effort_is_replaced_reported_and_stored(create_chat):
    rejection = MockError(400, "reasoning_effort 'low' is not supported. Must be one of (none, high)")
    chat = create_chat(rejection, build_weather_reply("Omsk"), MockReply("Snow."), MockReply("Again."), effort="low")
    chat.send_and_wait()
    assert [message.notices for message in chat.messages[1:]] == [["effort_adjusted"], []]
    chat.send_and_wait()
    assert [request.body["reasoning_effort"] for request in chat.script.requests] == ["low", "high", "high", "high"]
    assert Provider.objects.get().learned_settings == {"scripted": {"efforts": ["none", "high"]}}
    assert all(replay_request(call).exact for call in chat.conversation.model_calls.select_related("assistant_version"))


def test_learned_setting_is_not_stored_when_the_retry_fails(create_chat):
    chat = create_chat(MockError(400, "Unsupported parameter: 'reasoning_effort'"), MockError(400, "No"), effort="low")
    assert wait_for_run(chat.send()).failure == "refused"
    assert Provider.objects.get().learned_settings == {}


def test_rejected_search_and_effort_are_dropped_and_reported(create_chat):
    rejections = [MockError(400, f"Unknown parameter: '{name}'") for name in ("web_search_options", "reasoning_effort")]
    chat = create_chat(*rejections, MockReply("Hi."), effort="high", web_search=True)
    chat.send_and_wait()
    assert not {"web_search_options", "reasoning_effort"} & chat.script.last.body.keys()
    assert chat.messages[-1].notices == ["effort_ignored", "search_unavailable"]


def test_summary_is_dropped_for_unverified_organization(create_chat):
    rejection = MockError(400, "Your organization must be verified to generate reasoning summaries.")
    chat = create_chat(rejection, MockReply("Hi."), protocol="responses", effort="high")
    chat.send_and_wait()
    sent_options = [request.body["reasoning"] for request in chat.script.requests]
    assert sent_options == [{"effort": "high", "summary": "auto"}, {"effort": "high"}]


def test_unversioned_recipe_is_replayed_without_default_summary(create_chat):
    chat = create_chat(MockReply("Hi."), protocol="responses")
    call = chat.send_and_wait().model_calls.get()
    released_body = {name: value for name, value in chat.script.last.body.items() if name != "reasoning"}
    del call.recipe["version"]
    call.request_digest = hashlib.sha256(json.dumps(released_body, separators=(",", ":")).encode()).hexdigest()
    assert replay_request(call).exact


@pytest.mark.parametrize(
    "rejection",
    [
        MockError(403, "Key limit exceeded"),
        MockError(400, "User location is not supported for the API use."),
        MockError(400, "The model `old` has been decommissioned and is no longer supported."),
    ],
)
def test_unavailable_model_triggers_fallback(create_chat, model_server, rejection):
    fallback_provider = create_provider(model_server.create_script(MockReply("Hi.")))
    chat = create_chat(rejection, fallbacks=[{"provider": fallback_provider.pk, "model": "fallback"}])
    chat.send_and_wait()
    assert (chat.messages[-1].model, len(chat.script.requests)) == ("fallback", 1)


@pytest.mark.parametrize(
    ("generation", "is_streamed", "expected_status"),
    [
        ('{"name": "weather", "arguments": {"city": 7}}', True, "schema_mismatch"),
        ('{"name": "forecast", "arguments": {}}', False, "unknown_tool"),
        ('<function=weather>{"city": "Omsk"}', True, "invalid_json"),
        ("", False, "unknown_tool"),
    ],
)
def test_call_rejected_by_provider_is_a_model_mistake(create_chat, generation, is_streamed, expected_status):
    body = {"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}}
    body["error"]["failed_generation"] = generation
    chat = create_chat(
        encode_sse(body) if is_streamed else MockError(400, body), build_weather_reply("Omsk"), MockReply("Snow.")
    )
    run = chat.send_and_wait()
    assert chat.statuses == [expected_status, "ok"] and len(chat.script.tool_requests) == 1
    assert run.model_calls.earliest("pk").bad_calls == 1


@pytest.fixture
async def ollama_http():
    """A client of a mock Ollama, which lists a model only once it is loaded."""
    loaded_models = []

    def handle_request(request):
        if request.url.path == "/api/generate":
            loaded_models.append({"name": json.loads(request.content)["model"] + ":latest", "context_length": 4096})
        return httpx.Response(200 if request.url.path.startswith("/api/") else 404, json={"models": loaded_models})

    ollama._context_sizes.clear()
    async with httpx.AsyncClient(transport=httpx.MockTransport(handle_request), trust_env=False) as http:
        yield http


def test_history_is_truncated_to_ollama_context(create_chat):
    chat = create_chat(MockReply("word " * 3000, chunk_size=5000), MockReply("Yes."))
    chat.script.tool_responses["/ps"] = ToolResponse({"models": [{"name": "scripted:latest", "context_length": 4096}]})
    Provider.objects.update(preset="ollama")
    chat.send_and_wait("First")
    chat.send_and_wait("Second")
    assert chat.script.last.get_texts("user") == ["Second"] and chat.messages[-1].notices == ["shortened"]
    assert len(chat.script.tool_requests) == 1  # the size is cached


async def test_context_size_is_read_from_ollama(ollama_http):
    assert (await ollama.load_context_size(ollama_http, build_model(context_source="ollama"))).context_tokens == 4096


async def test_prompt_that_ollama_would_truncate_is_not_sent(ollama_http):
    with pytest.raises(ProviderError, match="the context size is 4096") as exc_info:
        await ModelClient(ollama_http, None).request_reply(
            build_model(context_source="ollama"), Request([UserTurn("a " * 9000)])
        )
    assert exc_info.value.kind is ProviderErrorKind.TOO_LONG


@pytest.mark.parametrize(
    ("preset", "model_name", "expected"),
    [
        ("openai", "gpt-4.1", ""),
        ("mistral", "mistral-small-latest", "none high"),
        ("anthropic", "claude-opus-5-5", "low medium high xhigh max"),
        ("", "learned", "low high"),
    ],
)
def test_effort_menu_offers_only_supported_levels(create_chat, client, preset, model_name, expected):
    chat = create_chat(model=model_name)
    Provider.objects.update(preset=preset, learned_settings={"learned": {"efforts": ["low", "high"]}})
    client.force_login(chat.user)
    assert list(client.get("/").context["efforts"]) == ["", *expected.split()]


def test_learned_settings_are_shown_and_cleared_by_saving(db, model_server, admin, create_api_client, client):
    provider = create_provider(model_server.create_script(), learned_settings={"m": {"stream_usage": False}})
    client.force_login(admin)
    assert "Ask for usage in the stream:</span> No" in client.get(f"/dashboard/providers/{provider.pk}/").text
    response = create_api_client(admin).patch(f"/api/providers/{provider.pk}/", {"name": "Renamed"}, format="json")
    assert response.json()["learned_settings"] == {}


def test_azure_resource_url_gets_the_api_path(admin, create_api_client):
    fields = {"name": "Azure", "preset": "azure", "protocol": "responses", "base_url": "http://127.0.0.1:9/"}
    assert (
        create_api_client(admin).post("/api/providers/", fields, format="json").json()["base_url"]
        == "http://127.0.0.1:9/openai/v1"
    )
