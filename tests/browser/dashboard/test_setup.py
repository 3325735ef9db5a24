from playwright.sync_api import expect

from tests.browser.chat.support import get_button, wait_for_answers
from tests.support.provider import MockCall, MockError, MockReply
from tooladmin.setup import first_admin


def test_setup_link_leads_to_a_chat_with_a_tool_call(open_page, model_server):
    script = model_server.create_script(
        MockError(401, "Bad key"),
        MockReply("OK"),
        MockReply("OK"),
        MockReply(calls=[MockCall("calculate", {"expression": "1234 * 5678"})]),
        MockReply("It is 7006652."),
        models=[{"id": "large"}, {"id": "<b>other</b>"}],
    )
    page = open_page(None, f"/dashboard/setup/admin/{first_admin.issue_token()}/")
    page.get_by_label("Username").fill("first")
    for field in page.get_by_label("Password").all():
        field.fill("correct horse 9")
    get_button(page, "Create account").click()

    page.get_by_text("Use a provider's key").click()
    form = page.locator("details[open]")
    form.get_by_label("Preset").select_option("anthropic")
    expect(form.get_by_label("Address")).to_have_value("https://api.anthropic.com/v1")
    form.get_by_label("Address").fill(script.base_url)
    form.get_by_label("API key").fill("sk-typed")
    get_button(form, "Browse").click()
    expect(form.locator(".option")).to_have_text(["<b>other</b>", "large"])
    form.get_by_label("Model").fill("lar")
    form.locator(".option:visible").click()

    get_button(form, "Connect and chat").click()
    expect(form.get_by_role("alert")).to_contain_text("refused the key")
    get_button(form, "Test connection").click()
    expect(form).to_contain_text("Connected: large answered.")
    get_button(form, "Connect and chat").click()

    get_button(page, "What is 1234 * 5678?").click()
    wait_for_answers(page)
    assert "7006652" in script.last.get_texts("result")[0]
    expect(page.locator(".reply").last).to_contain_text("It is 7006652.")
