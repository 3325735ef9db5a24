import pytest
from playwright.sync_api import expect

from chat.models import Assistant, ModelProfile, Provider
from tests.support.provider import MockError
from tests.tooladmin.conftest import ConfigurationClient
from tests.tooladmin.providers.test_api import MODEL_LISTING


@pytest.fixture
def script(model_server):
    script = model_server.create_script()
    script.models = [MODEL_LISTING, {"id": "small", "supported_parameters": []}]
    return script


@pytest.fixture
def admin_api(server, create_api_client, admin):
    return ConfigurationClient(create_api_client(admin))


def test_provider_connection_is_tested_before_saving(open_page, admin, script):
    page = open_page(admin, "/dashboard/providers/new/")
    page.get_by_label("Preset", exact=True).select_option("aitunnel")
    expect(page.get_by_label("Currency")).to_have_value("RUB")
    page.get_by_label("Address").fill(script.base_url)
    page.get_by_label("Preset", exact=True).select_option("ollama")
    expect(page.get_by_label("Address")).to_have_value(script.base_url)
    page.get_by_role("button", name="Test connection").click()
    expect(page.locator("#verdict")).to_contain_text("2 models are listed")
    assert not Provider.objects.exists()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="Ollama")).to_be_visible()


def test_assistant_is_drafted_published_and_rolled_back(open_page, admin, admin_api, script):
    provider = admin_api.add("providers", base_url=script.base_url)["id"]
    tools = [admin_api.add("tools", name=f"tool_{number}")["id"] for number in range(12)]
    page = open_page(admin, "/dashboard/assistants/new/")
    page.get_by_label("Name", exact=True).fill("Clerk")
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_role("button", name="Browse", exact=True).click()
    expect(page.get_by_role("button", name="small")).to_contain_text("No tools")
    page.get_by_role("button", name="big").click()
    expect(page.get_by_text("is now in its profile")).to_be_visible()
    page.get_by_role("button", name="Add a fallback").click()
    page.get_by_label("Model of the fallback").fill("typed")
    page.get_by_label("Search the tools").fill("tool_1")
    page.get_by_label("Search the tools").press("Enter")
    page.get_by_role("button", name="Select shown").click()
    page.get_by_label("Tool choice").select_option(label="It must start with tool_10")
    page.get_by_role("button", name="Save as draft").click()
    page.get_by_role("button", name="Publish this version").click()

    page.get_by_label("System prompt").fill("Be thorough.")
    page.get_by_role("button", name="Publish", exact=True).click()
    expect(page.get_by_text("Published version 2")).to_be_visible()
    page.get_by_role("link", name="Versions").click()
    expect(page.locator(".change mark")).to_have_text(["brief", "thorough"])
    page.get_by_role("link", name="Version 1").click()
    page.get_by_role("button", name="Roll back to this version").click()
    page.get_by_role("button", name="Roll back", exact=True).click()
    expect(page.get_by_label("System prompt")).to_have_value("Be brief.")

    version = Assistant.objects.get().published
    assert (version.number, version.model_keys) == (3, [(provider, "big"), (provider, "typed")])
    assert (version.tools, version.tool_choice["name"]) == ([tools[1], *tools[10:]], "tool_10")
    assert ModelProfile.objects.get().context_tokens == 200_000


def test_model_picker_fills_the_profile(open_page, admin, admin_api, script):
    page = open_page(
        admin, f"/dashboard/providers/{admin_api.add('providers', base_url=script.base_url)['id']}/profiles/new/"
    )
    page.get_by_role("button", name="Browse").click()
    page.get_by_role("button", name="big").click()
    expect(page.get_by_label("Output", exact=True)).to_have_value("10")
    script.models = MockError(401, "No such key")
    page.get_by_role("button", name="Browse").click()
    expect(page.get_by_role("dialog")).to_contain_text("The provider refused the key.")


def test_an_exported_file_is_imported_again(open_page, admin, admin_api, tmp_path):
    pk = admin_api.add("assistants", tools=[admin_api.add("tools")["id"]])["id"]
    page = open_page(admin, f"/dashboard/assistants/{pk}/")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    download.value.save_as(tmp_path / "export.json")
    page.get_by_role("button", name="Retire").click()
    page.get_by_role("dialog").get_by_role("button", name="Retire").click()
    expect(page.get_by_text("No assistant yet")).to_be_visible()
    page.get_by_role("link", name="Import").click()
    page.get_by_label("Or choose a file").set_input_files(tmp_path / "export.json")
    page.locator("#preview").get_by_role("button").click()
    expect(page.locator("td .badge")).to_have_text(["Unchanged", "New"])
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("link", name="Helper")).to_be_visible()
    assert len(Assistant.objects.get(retired_at=None).published.tools) == 1
