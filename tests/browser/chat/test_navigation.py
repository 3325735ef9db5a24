from playwright.sync_api import expect

from chat.models import Conversation, Run
from tests.browser.chat.support import get_button, open_chat, send_message, wait_for_answers
from tests.support.chat_fixtures import build_weather_reply, wait_for_run
from tests.support.provider import BlockedReply, MockReply
from tests.web.pages.support import write_turns


def test_back_and_forward_show_the_chat_that_the_url_names(create_chat, open_page):
    page = open_page(create_chat(MockReply("Hello.")).user)
    send_message(page, "Go")
    wait_for_answers(page)
    for _ in range(2):
        page.evaluate("history.back()")
        expect(page.locator("#welcome")).to_be_visible()
        page.wait_for_load_state()
        page.evaluate("history.forward()")
        expect(page.locator(".bubble")).to_have_text(["Go"])
        page.wait_for_load_state()


def test_search_loads_every_hit_and_keeps_them_when_one_is_opened(create_chat, open_page):
    chat = create_chat()
    for number in range(45):
        conversation = Conversation.objects.create(user=chat.user, assistant=chat.assistant, title=f"Chat {number}")
        write_turns(conversation, ["Snow & ice"])
    page = open_page(chat.user)
    page.fill("#search", "snow & ice")
    expect(page.locator(".hit")).to_have_count(40)
    page.evaluate("chats.scrollTop = chats.scrollHeight")
    page.locator(".hit", has_text="Chat 0").click()
    expect(page.locator("h1")).to_have_text("Chat 0")
    expect(page.locator(".hit")).to_have_count(45)
    expect(page.locator(".hit[aria-current]")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#search")).to_have_value("snow & ice")
    page.fill("#search", "")
    expect(page.locator(".chat-row").first).to_be_visible()
    assert "?" not in page.url


def test_two_tabs_keep_their_own_drafts(create_chat, open_page):
    first_page = open_page(create_chat().user)
    second_page = first_page.context.new_page()
    second_page.goto("/")
    first_page.fill("#message", "First")
    second_page.fill("#message", "Second")
    first_page.reload()
    expect(first_page.locator("#message")).to_have_value("First")


def click_twice(page, locator, changed_locator):
    """Click `locator`, then `changed_locator` as soon as it exists, with the page's timers paused."""
    locator.hover()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 2"))
    locator.click()
    changed_locator.click(force=True)
    page.wait_for_timeout(300)
    page.clock.resume()


def test_double_click_approves_one_call(create_chat, open_page):
    chat = create_chat(build_weather_reply("Omsk", "Tomsk"), MockReply("Done."), tool={"method": "POST"})
    wait_for_run(chat.send())
    page = open_chat(open_page, chat)
    page.clock.install()
    page.reload()
    second_approve = get_button(page.locator(".call:not(:has(.approval)) + .call"), "Approve")
    click_twice(page, get_button(page, "Approve").first, second_approve)
    assert chat.statuses[1] == "awaiting_approval"
    second_approve.click()
    wait_for_answers(page)


def test_double_click_on_send_does_not_stop_the_run(create_chat, open_page):
    reply = BlockedReply(MockReply("Hello."))
    page = open_chat(open_page, create_chat(reply))
    page.clock.install()
    page.reload()
    page.fill("#message", "Go")
    click_twice(page, get_button(page, "Send"), get_button(page, "Stop"))
    reply.release()
    assert wait_for_run(Run.objects.get()).status == "completed"
