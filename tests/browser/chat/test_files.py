from playwright.sync_api import expect

from tests.browser.chat.support import get_button, open_chat, send_message, wait_for_answers
from tests.browser.chat.test_history import click_menu_item
from tests.support.images import create_image
from tests.support.provider import MockError, MockReply


def test_chat_with_rejected_image_continues_and_round_trips_as_zip(create_chat, open_page):
    chat = create_chat(MockError(400, "Could not process image"), MockReply("I cannot see it."))
    page = open_chat(open_page, chat)
    image = {"name": "wide.png", "mimeType": "image/png", "buffer": create_image(size=(9000, 900))}
    page.set_input_files("#file-input", image)
    send_message(page, "What is this?")
    wait_for_answers(page)
    expect(page.get_by_text("An attached file was refused")).to_be_visible()
    with page.expect_download() as download:
        click_menu_item(page, "Export a full copy")
    assert download.value.suggested_filename.endswith(".zip")
    get_button(page, "More").click()
    with page.expect_file_chooser() as chooser:
        get_button(page, "Import a chat").click()
    chooser.value.set_files(download.value.path())
    expect(page.locator("#chats a")).to_have_count(2)
    expect(page.locator(".question img")).to_have_js_property("naturalWidth", 2000)
