from playwright.sync_api import expect

from chat.models import Tool
from tests.support.list_fixtures import create_tools


def test_search_select_and_retire_all_matches(open_page, admin):
    create_tools(["kept", *(f"old_{index:02}" for index in range(60))])
    page = open_page(admin, "/dashboard/tools/")
    page.keyboard.press("/")
    page.keyboard.type("OLD_")
    expect(page.get_by_text("1–50 of 60")).to_be_visible()

    page.get_by_label("Select old_00").click()
    page.get_by_label("Select old_02").click(modifiers=["Shift"])
    expect(page.locator("#selected-count")).to_have_text("3")
    page.get_by_label("All that match").check()
    expect(page.locator("#selected-count")).to_have_text("60")

    page.get_by_role("button", name="Retire").click()
    page.get_by_role("dialog").get_by_role("button", name="Retire").click()
    expect(page.get_by_text("Retire: done for 60 rows.")).to_be_visible()
    assert [tool.name for tool in Tool.objects.filter(retired_at=None)] == ["kept"]


def test_closing_the_report_of_rejections_shows_the_changed_rows(open_page, admin, reviewer):
    page = open_page(admin, "/dashboard/users/")
    page.get_by_label("Select this page").check()
    page.get_by_role("button", name="Deactivate").click()
    page.get_by_role("dialog").get_by_role("button", name="Deactivate").click()
    expect(page.get_by_role("dialog")).to_contain_text("This is your own account")
    page.keyboard.press("Escape")
    expect(page.get_by_role("row").filter(has_text=reviewer.username)).to_contain_text("Deactivated")
