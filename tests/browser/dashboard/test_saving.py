import re

import pytest
from playwright.sync_api import expect

from chat.models import Quota, SiteSettings
from tests.tooladmin.conftest import ConfigurationClient


@pytest.fixture
def admin_api(server, create_api_client, admin):
    return ConfigurationClient(create_api_client(admin))


def test_a_conflict_is_resolved_field_by_field(open_page, admin, admin_api):
    path = f"assistants/{admin_api.add('assistants', system_prompt='Be brief.')['id']}"
    page = open_page(admin, f"/dashboard/{path}/")
    admin_api.patch(path, system_prompt="Be brief and polite.", model="their-model", max_steps=3)
    page.get_by_label("System prompt").fill("Be brief and precise.")
    page.get_by_label("Model", exact=True).fill("my-model")
    page.get_by_role("button", name="Publish").dblclick(delay=100)
    page.get_by_role("group", name="System prompt").get_by_label("Use my value").check()
    page.get_by_role("group", name="Model", exact=True).get_by_label("Keep the saved value").check()
    page.get_by_role("button", name="Publish").click()
    expect(page.locator("#toasts")).to_contain_text("Published version 3")
    expected = {"system_prompt": "Be brief and precise.", "model": "their-model", "max_steps": 3}
    assert admin_api.get(path).items() >= expected.items()


def test_a_double_click_and_concurrent_requests_save_once(open_page, admin):
    page = open_page(admin, "/dashboard/quotas/new/")
    page.get_by_label("Tokens per day").fill("5")
    statuses = page.evaluate("""() => {
        const body = new URLSearchParams(new FormData(document.querySelector("main form")));
        return Promise.all([1, 2, 3].map(async () => (await fetch("", { method: "POST", body })).status));
    }""")
    page.get_by_role("button", name="Save").dblclick()
    expect(page).to_have_url(re.compile("/quotas/$"))
    assert (statuses, Quota.objects.count()) == ([200] * 3, 1)


def test_retention_is_saved_after_confirmation(open_page, admin):
    page = open_page(admin, "/dashboard/settings/")
    page.get_by_label("Erase conversations after").fill("30")
    page.get_by_role("button", name="Save").dblclick(delay=100)
    page.get_by_label("I understand").check()
    assert SiteSettings.load().retention_days is None
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#toasts")).to_contain_text("Saved the settings")
    assert SiteSettings.load().retention_days == 30
