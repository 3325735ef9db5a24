from playwright.sync_api import expect

from chat.models import Conversation, Feedback
from tests.browser.chat.support import assert_same_as_reload, get_button, open_chat, send_message, wait_for_answers
from tests.support.provider import MockCall, MockError, MockReply
from tests.support.subprocesses import wait_until
from tests.web.pages.support import write_turns

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
REPLY_SELECTOR = ".reply > .prose"


def click_menu_item(page, item):
    page.click("#header-menu")
    page.locator("#chat-menu").get_by_text(item, exact=True).click()


def test_editing_and_regenerating_make_branches_that_another_tab_follows(create_chat, open_page):
    chat = create_chat(MockReply("One."), MockReply("Two."), MockReply("Two again."), MockReply("Edited one."))
    chat.send_and_wait("First")
    chat.send_and_wait("Second")
    page, other_page = open_chat(open_page, chat), open_chat(open_page, chat)
    get_button(page, "Regenerate").last.click()
    expect(page.locator(".answer-actions .switch")).to_have_text("2 / 2")
    get_button(page, "Edit").first.click()
    page.get_by_label("Edit your message").fill("First, edited")
    page.keyboard.press("Enter")
    expect(other_page.locator(REPLY_SELECTOR)).to_have_text(["Edited one."])
    wait_for_answers(page)
    get_button(page, "Previous version").press("Enter")
    expect(page.locator(REPLY_SELECTOR)).to_have_text(["One.", "Two again."])
    expect(get_button(page, "Previous version").first).to_be_focused()
    get_button(page, "Previous version").last.click()
    for tab in page, other_page:
        expect(tab.locator(REPLY_SELECTOR)).to_have_text(["One.", "Two."])
        expect(tab.locator(".switch")).to_have_text(["1 / 2", "1 / 2"])
        assert_same_as_reload(tab)


def test_earlier_reply_is_reachable_after_a_failed_regeneration(create_chat, open_page):
    chat = create_chat(MockReply("The good one."), MockError(400))
    chat.send_and_wait()
    page = open_chat(open_page, chat)
    get_button(page, "Regenerate").click()
    expect(get_button(page, "Retry")).to_be_visible()
    expect(page.locator(".switch")).to_have_text("2 / 2")
    get_button(page, "Previous version").click()
    expect(page.locator(REPLY_SELECTOR)).to_have_text(["The good one."])
    expect(get_button(page, "Retry")).to_be_hidden()


def test_regenerating_after_a_write_needs_confirmation(create_chat, open_page):
    write_call = MockReply(calls=[MockCall("weather", {"city": "Omsk"})])
    chat = create_chat(
        write_call, MockReply("Booked."), MockReply("Afresh."), tool={"method": "POST", "needs_approval": False}
    )
    chat.send_and_wait()
    page = open_chat(open_page, chat)
    get_button(page, "Edit").click()
    page.get_by_label("Edit your message").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("already ran weather")
    get_button(page.get_by_role("dialog"), "Cancel").click()
    get_button(page, "Regenerate").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    assert len(chat.script.requests) == 2
    get_button(page, "Answer again").click()
    expect(page.locator(REPLY_SELECTOR)).to_have_text(["Afresh."])


def test_feedback_accepts_a_comment_and_can_be_cleared(create_chat, open_page):
    chat = create_chat(MockReply("Wrong."))
    chat.send_and_wait()
    page = open_chat(open_page, chat)
    get_button(page, "Bad answer").click()
    page.fill("#comment", "It was raining")
    get_button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert list(Feedback.objects.values_list("helpful", "comment")) == [(False, "It was raining")]
    assert_same_as_reload(page)
    get_button(page, "Bad answer").click()
    wait_until(lambda: page.evaluate("1") and not Feedback.objects.exists())


def test_rename_pin_archive_and_delete(create_chat, open_page):
    chat = create_chat(MockReply("One."))
    chat.send_and_wait()
    page = open_chat(open_page, chat)
    click_menu_item(page, "Rename")
    page.get_by_role("textbox", name="Name of the chat").fill("Forecast")
    page.keyboard.press("Enter")
    expect(page.locator("#chats a")).to_have_text(["Forecast"])
    click_menu_item(page, "Pin")
    expect(page.locator("#chats h2")).to_have_text(["Pinned"])
    click_menu_item(page, "Archive")
    expect(page.locator("#chats a")).to_have_count(0)
    get_button(page, "More").click()
    get_button(page, "Archived chats").click()
    expect(page.locator("#chats a")).to_have_text(["Forecast"])
    click_menu_item(page, "Delete")
    get_button(page.get_by_role("dialog"), "Delete").click()
    page.wait_for_url("/")
    assert Conversation.objects.get().erased


def test_export_can_be_imported(create_chat, open_page):
    chat = create_chat(MockReply(calls=[MockCall("weather", {"city": "Omsk"})], reasoning="Ask."), MockReply("Snow."))
    chat.send_and_wait()
    page = open_chat(open_page, chat)
    with page.expect_download() as download:
        click_menu_item(page, "Export a full copy")
    get_button(page, "More").click()
    with page.expect_file_chooser() as chooser:
        get_button(page, "Import a chat").click()
    chooser.value.set_files(download.value.path())
    expect(page.locator("#chats a")).to_have_count(2)
    assert not page.url.endswith(f"/{chat.conversation.pk}/")
    expect(page.locator(".call-preview")).to_have_text("Omsk")
    expect(page.locator(REPLY_SELECTOR)).to_have_text(["Snow."])


def test_search_opens_an_old_message_on_another_branch(create_chat, open_page):
    chat = create_chat()
    write_turns(chat.conversation, [f"Old {number}" if number != 30 else "Погода в Омске" for number in range(90)])
    write_turns(chat.conversation, ["Another branch"])
    page = open_page(chat.user)
    page.fill("#search", "ПОГОДА")
    expect(page.locator(".hit mark")).to_have_text("Погода")
    page.click(".hit")
    expect(page.locator(".search-target")).to_contain_text("Погода в Омске")
    expect(page.locator(".search-target")).to_be_in_viewport()
    for count in 60, 62:
        get_button(page, "Show the messages in between").click()
        page.wait_for_function(f"() => document.querySelectorAll('.question').length >= {count}")
    texts = page.locator(".bubble").all_inner_texts()
    assert texts[-59:] == [f"Old {number}" for number in range(31, 90)]


def test_long_chats_and_long_lists_load_in_pages(create_chat, open_page):
    chat = create_chat(MockReply("Fresh."))
    for number in range(45):
        conversation = Conversation.objects.create(user=chat.user, assistant=chat.assistant, title=f"Chat {number}")
        write_turns(conversation, ["Hello"])
    write_turns(chat.conversation, [f"Question {number}" for number in range(50)])
    page = open_chat(open_page, chat)
    expect(page.locator(".question")).to_have_count(20)
    expect(page.locator(".reply").last).to_be_in_viewport()
    page.evaluate("scroller.scrollTop = 0")
    expect(page.locator(".question")).to_have_count(40)
    expect(page.get_by_text("Question 30", exact=True)).to_be_in_viewport()
    send_message(page, "One more")
    wait_for_answers(page, 41)
    expect(page.locator("#chats a")).to_have_count(40)
    page.evaluate("chats.scrollTop = chats.scrollHeight")
    expect(page.locator("#chats a")).to_have_count(46)
    expect(page.locator("#chats h2")).to_have_count(1)


def test_phone_layout_has_no_overflow_and_opens_the_sidebar(create_chat, open_page):
    wide_markdown = "| " + " | ".join(["column"] * 12) + " |\n" + "|---" * 12 + "|\n\n```\n" + "code " * 40 + "\n```"
    chat = create_chat(
        MockReply(wide_markdown, calls=[MockCall("weather", {"city": "x" * 300})]), tool={"method": "POST"}
    )
    page = open_chat(open_page, chat, **PHONE)
    page.fill("#message", "y" * 200)
    get_button(page, "Send").tap()
    expect(get_button(page, "Approve")).to_be_in_viewport()
    assert page.evaluate("[document.documentElement.scrollWidth, scroller.scrollWidth]") == [360, 360]
    get_button(page, "Show the sidebar").tap()
    get_button(page.locator("#chats"), "Chat options").tap()
    get_button(page, "Pin").tap()
    expect(page.locator("#chats h2")).to_have_text("Pinned")


def test_first_page_load_is_within_size_limits(create_chat, open_page):
    chat = create_chat(MockReply("Hello."))
    chat.send_and_wait()
    for path in "/", f"/c/{chat.conversation.pk}/":
        page = open_page(chat.user, path)
        page.wait_for_load_state("networkidle")
        sizes = page.evaluate("performance.getEntries().filter(e => 'transferSize' in e).map(e => e.transferSize)")
        assert len(sizes) <= 20 and all(sizes) and sum(sizes) <= 60_000
