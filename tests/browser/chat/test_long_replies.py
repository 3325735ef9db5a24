from playwright.sync_api import expect

from tests.browser.chat.support import assert_same_as_reload, get_button, open_chat, send_message, wait_for_answers
from tests.support.provider import BlockedReply, MockReply
from tests.web.pages.support import write_turns


def test_continuation_extends_the_code_block_while_it_streams(create_chat, open_page):
    continuation = BlockedReply(MockReply("erra\n# Sydney\n```\n\nDone.", chunk_size=4), after="erra")
    page = open_chat(open_page, create_chat(MockReply("Cities:\n\n```sh\n# Canb", stop="length"), continuation))
    send_message(page, "Go")
    get_button(page, "Continue").click()
    expect(page.locator("#thread pre:visible")).to_have_text(["# Canberra"])
    continuation.release()
    wait_for_answers(page)
    expect(page.locator("#thread pre")).to_have_text(["# Canberra\n# Sydney"])
    assert_same_as_reload(page)


def test_long_content_loads_on_demand(create_chat, open_page):
    chat = create_chat()
    write_turns(chat.conversation, ["First", "Second"], reply_text=("word " * 200 + "\n\n") * 250 + "OMEGA")
    page = open_chat(open_page, chat)
    page.wait_for_timeout(800)
    get_button(page, "Show more").click()
    expect(page.get_by_text("OMEGA")).to_have_count(1)
    page.locator(".deferred-message").last.evaluate("element => element.scrollIntoView()")
    expect(get_button(page, "Show more")).to_have_count(1)
