import pytest
from playwright.sync_api import expect

from tests.support.history_generator import generate_history


@pytest.fixture
def history(server):
    generate_history(conversations=150, days=20)


def test_chart_and_count_link_to_filtered_calls(history, open_page, reviewer):
    page = open_page(reviewer, "/dashboard/")
    page.get_by_role("link", name="90 days").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#users tbody tr")).to_have_count(2)
    expect(page.locator("#users")).to_be_in_viewport()
    page.get_by_role("group", name="Failed runs").locator("a").last.click()
    expect(page.locator("tbody .badge").first).to_have_text("Failed")
    assert page.get_by_label("First day").input_value() == page.get_by_label("Last day").input_value()

    page.get_by_role("link", name="Reliability").click()
    argument = page.locator(".arguments a").first
    name, count = argument.inner_text().split()
    argument.click()
    expect(page.locator("tbody tr")).to_have_count(int(count))
    page.get_by_role("link", name=f"Argument: {name}").click()
    page.get_by_label("Status").select_option("ok")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody .badge").first).to_have_text("Done")


def test_pages_fit_a_phone(history, open_page, reviewer):
    page = open_page(reviewer, "/dashboard/", viewport={"width": 360, "height": 740})
    for path in ("", "?view=table", "reliability/", "reliability/routing/", "calls/"):
        page.goto(f"/dashboard/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
