import pytest
from django.urls import reverse

from chat.models import Assistant, Provider, Tool
from tests.support.provider import MockError, MockReply
from tooladmin.setup import default_assistant

SETUP_URL = "/dashboard/setup/"


@pytest.fixture
def script(model_server):
    return model_server.create_script(default=MockReply("OK"), models=[{"id": "large", "context_length": 200_000}])


@pytest.fixture
def form_data(script):
    fields = {"preset": "openrouter", "protocol": "chat_completions", "base_url": script.base_url}
    return {"setup_method": "service", "api_key": "sk-typed", "model": "large", **fields}


def get_tool_names(assistant):
    return {tool.name for tool in Tool.objects.filter(pk__in=assistant.published.tools)}


def test_api_key_creates_provider_and_default_assistant(admin_session, form_data, protocol):
    response = admin_session.post(SETUP_URL, form_data | {"protocol": protocol}, follow=True)
    assistant, provider = Assistant.objects.get(), Provider.objects.get()
    assert response.redirect_chain == [(f"/?assistant={assistant.pk}", 302)]
    assert default_assistant.CHAINED_PROMPT in response.text
    assert len(get_tool_names(assistant)) == 5
    assert (provider.name, provider.protocol, provider.load_model("").api_key) == ("OpenRouter", protocol, "sk-typed")
    assert provider.profiles.get().context_tokens == 200_000


def test_a_small_model_on_a_server_without_a_list_gets_fewer_tools(admin_session, form_data, script):
    script.models = MockError(404, "No such page")
    admin_session.post(
        SETUP_URL, form_data | {"setup_method": "server", "preset": "generic", "api_key": "", "model": "qwen3:1.7b"}
    )
    assistant = Assistant.objects.get()
    assert get_tool_names(assistant) == {"current_time", "calculate", "search_products"}
    assert default_assistant.CHAINED_PROMPT not in assistant.published.starters


@pytest.mark.parametrize(
    ("model", "context_tokens", "expected"),
    [
        ("SmolLM2-135M-Instruct", None, True),
        ("llama3.2:1b", 128_000, True),
        ("anything", 4096, True),
        ("Qwen3-4B-Q4_K_M", 8192, False),
        ("qwen3-30b-a3b", None, False),
        ("mixtral-8x7b", None, False),
        ("qwen2.5-turbo-1m", None, False),
        ("minimax-m2", None, False),
    ],
)
def test_small_model_detection(model, context_tokens, expected):
    assert default_assistant.is_small_model(model, context_tokens) is expected


def test_repeated_setup_reuses_existing_rows(admin_session, form_data):
    def submit_and_count_rows(**changes):
        assert admin_session.post(SETUP_URL, form_data | changes).status_code == 302
        return [model.objects.count() for model in (Provider, Assistant, Tool)]

    assert submit_and_count_rows() == submit_and_count_rows() == [1, 1, 5]
    assert submit_and_count_rows(model="another") == [1, 2, 5]
    assert submit_and_count_rows(api_key="sk-other") == [2, 3, 5]


def test_rejected_key_saves_nothing_and_preserves_input(admin_session, form_data, script):
    script.default = MockError(401, "Bad key")
    response = admin_session.post(SETUP_URL, form_data)
    assert "The provider refused the key." in response.text and "no-store" in response["Cache-Control"]
    assert all(f'value="{value}"' in response.text for value in form_data.values())
    assert not Provider.objects.exists() and not Tool.objects.exists()


def test_model_without_tool_support_is_rejected(admin_session, form_data, script):
    script.models = [{"id": "large", "supported_parameters": ["temperature"]}]
    assert "cannot call tools" in admin_session.post(SETUP_URL, form_data).text
    assert script.requests == []


@pytest.mark.parametrize("route_name", ["setup", "setup-test", "setup-models"])
def test_invalid_base_url_is_reported(admin_session, form_data, route_name):
    assert (
        "Enter an address such as"
        in admin_session.post(reverse(f"dashboard:{route_name}"), form_data | {"base_url": "ftp"}).text
    )


@pytest.mark.parametrize("route_name", ["setup", "setup-test", "setup-models", "setup-progress", "setup-cancel"])
def test_setup_requires_admin(client, reviewer, form_data, script, route_name):
    url = reverse(f"dashboard:{route_name}")
    assert client.post(url, form_data).url.startswith("/accounts/login/")
    client.force_login(reviewer)
    assert client.post(url, form_data).status_code == 403
    assert script.requests == []
