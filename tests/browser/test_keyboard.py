"""The main workflows, using only the keyboard."""

from playwright.sync_api import expect

from chat.models import Tool
from tests.browser.chat.support import get_button, wait_for_answers
from tests.conftest import PASSWORD
from tests.support.chat_fixtures import build_weather_reply
from tests.support.provider import MockReply, ToolResponse
from tests.support.subprocesses import wait_until

IS_FOCUS_VISIBLE = """(element) => {
    const box = element.getBoundingClientRect();
    const onTop = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    return element.contains(onTop) && element.checkVisibility({opacityProperty: true});
}"""


def focus_by_tab(target):
    expect(target).to_be_attached()
    for _ in range(120):
        if target.evaluate("element => element === document.activeElement"):
            assert target.evaluate(IS_FOCUS_VISIBLE)
            return
        target.page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


def activate_by_keyboard(target, text=""):
    focus_by_tab(target)
    target.page.keyboard.type(text)
    target.page.keyboard.press("Enter")


def test_a_user_signs_in_approves_a_call_and_renames_the_chat(create_chat, open_page):
    chat = create_chat(build_weather_reply("Omsk"), MockReply("Booked."), tool={"method": "POST"})
    page = open_page(None, "/")
    focus_by_tab(page.get_by_label("Username or email"))
    page.keyboard.type("owner")
    activate_by_keyboard(page.get_by_label("Password"), PASSWORD)

    expect(page.locator("#message")).to_be_focused()
    activate_by_keyboard(page.locator("#message"), "Book it")
    activate_by_keyboard(get_button(page, "Approve"))
    wait_for_answers(page)
    assert len(chat.script.tool_requests) == 1
    activate_by_keyboard(get_button(page, "Good answer"))
    expect(get_button(page, "Good answer")).to_have_attribute("aria-pressed", "true")

    activate_by_keyboard(page.locator("#header-menu"))
    page.keyboard.press("Tab")
    expect(get_button(page, "Rename")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#new-title")).to_be_focused()
    activate_by_keyboard(page.locator("#new-title"), "Omsk trip")
    expect(page.get_by_role("link", name="Omsk trip")).to_be_visible()
    expect(page.locator("#header-menu")).to_be_focused()


def test_admin_creates_tests_and_publishes_a_tool(open_page, admin, model_server):
    script = model_server.create_script(tool_responses={"/rooms": ToolResponse("Attic")})
    page = open_page(admin, "/dashboard/tools/new/")
    activate_by_keyboard(page.get_by_role("link", name="Skip to content"))
    for field, text in {"#id_name": "list_rooms", "#id_http-url": f"{script.api_url}/rooms"}.items():
        focus_by_tab(page.locator(field))
        page.keyboard.type(text)
    activate_by_keyboard(get_button(page, "Run test"))
    expect(page.locator("#outcome")).to_contain_text("Attic")
    activate_by_keyboard(get_button(page, "Publish"))
    wait_until(Tool.objects.filter(published__name="list_rooms").exists)


def test_phone_sidebar_opens_and_restores_focus(open_page, admin):
    page = open_page(admin, "/dashboard/", viewport={"width": 360, "height": 740})
    activate_by_keyboard(get_button(page, "Open the menu"))
    focus_by_tab(page.get_by_role("link", name="Secrets"))
    page.keyboard.press("Escape")
    expect(get_button(page, "Open the menu")).to_be_focused()
