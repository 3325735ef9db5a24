import pytest
from django.urls import reverse

from tests.support.provider import MockReply
from tests.tooladmin.support import LoadedForm


def test_a_fallback_without_a_model_or_with_a_retired_provider_is_an_error(admin_api, admin_client):
    assistant, provider_id = admin_api.add("assistants"), admin_api.add("providers", name="Spare")["id"]
    form = LoadedForm(admin_client, f"assistants/{assistant['id']}")
    assert "1, Model: Name a model" in form.submit(fallback_provider=provider_id, fallback_model="").text
    admin_api.delete(f"providers/{provider_id}")
    assert "1, Provider: There is no such provider" in form.submit(fallback_model="m").text


def test_a_forced_choice_follows_a_renamed_tool(admin_api, create_chat):
    chat = create_chat(MockReply("Done."), tool_choice={"type": "function", "name": "weather"})
    admin_api.patch(f"tools/{chat.tool.pk}", name="forecast")
    chat.send_and_wait()
    assert chat.script.requests[0].body["tool_choice"]["function"] == {"name": "forecast"}
    assert admin_api.patch(f"assistants/{chat.assistant.pk}", description="Edited")["tool_choice"]["name"] == "forecast"


@pytest.fixture
def assistant(admin_api):
    return admin_api.add("assistants", system_prompt="Be <b>brief</b>.\nAlways.")


def build_form_data(assistant, **changes):
    fields = {name: assistant[name] for name in ("name", "provider", "model", "max_steps", "tool_choice")}
    return fields | {"parallel_tool_calls": "on", "publish": "true"} | changes


def test_an_unchanged_form_adds_no_version(admin_api, admin_client):
    tools = [admin_api.add("tools", name=name)["id"] for name in ("b", "a")]
    created = admin_api.add("assistants", tools=tools, system_prompt="One\nTwo")
    form = build_form_data(created, tools=tools[::-1], system_prompt="One\r\nTwo")
    assert admin_client.post(reverse("dashboard:assistant", args=[created["id"]]), form).status_code == 302
    assert admin_api.get(f"assistants/{created['id']}") == created


def test_a_form_keeps_its_input_if_the_assistant_was_retired(admin_api, admin_client, assistant):
    admin_api.delete(f"assistants/{assistant['id']}")
    response = admin_client.post(
        reverse("dashboard:assistant", args=[assistant["id"]]), build_form_data(assistant, model="typed")
    )
    assert "retired" in response.text and "typed" in response.text
    history = admin_client.get(reverse("dashboard:assistant-versions", args=[assistant["id"]])).text
    assert "Be &lt;b&gt;brief" in history and "Roll back" not in history


@pytest.mark.parametrize(
    ("field", "form", "expected_message"),
    [
        ("extra_body", {"extra_body": '{\n"a": }'}, "Line 2, column 6"),
        ("max_steps", {"max_steps": "9" * 40}, "less than or equal"),
        ("tools", {"tools": ["x"]}, "valid choice"),
        ("fallbacks", {"fallback_provider": "", "fallback_model": "m"}, "1, Provider: Choose a provider"),
        ("tool_choice", {"tool_choice": "tool:absent"}, "Name one of"),
    ],
)
def test_errors_are_attached_to_their_field(admin_client, assistant, field, form, expected_message):
    response = admin_client.post(
        reverse("dashboard:assistant", args=[assistant["id"]]), build_form_data(assistant, **form)
    )
    assert list(response.context["form"].errors) == [field] and expected_message in response.text
