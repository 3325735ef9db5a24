from playwright.sync_api import expect


def test_reference_explains_an_operation_and_fits_a_phone(open_page):
    page = open_page(None, "/api/docs/", viewport={"width": 360, "height": 740})
    operation = page.locator("#conversations_messages_create")
    operation.get_by_text("Asks a question").click()
    expect(operation.get_by_text("The name of a tool to call first")).to_be_visible()
    operation.get_by_role("link", name="Queued").click()
    expect(page.locator("#object-Queued")).to_be_in_viewport()
    assert page.evaluate("[document.body, main].every(element => element.scrollWidth <= innerWidth)")
