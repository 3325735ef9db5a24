from playwright.sync_api import expect

from chat.conversations import services
from chat.models import Conversation
from tests.browser.chat.support import assert_same_as_reload, get_button, open_chat, send_message, wait_for_answers
from tests.support.chat_fixtures import create_provider, wait_for_run
from tests.support.provider import BlockedReply, MockCall, MockError, MockReply, TruncatedReply

LISBON_CALL = MockCall("weather", {"city": "Lisbon"})


def test_a_new_chat_streams_a_call_and_an_answer_without_a_page_load(create_chat, open_page, protocol):
    blocked_reply = BlockedReply(MockReply("It is **sunny** in Lisbon today."), after="sunny")
    chat = create_chat(MockReply(calls=[LISBON_CALL], reasoning="The tool knows."), blocked_reply, protocol=protocol)
    page = open_page(chat.user)
    page.evaluate("window.untouched = true")
    send_message(page, "Weather in Lisbon?")
    expect(page.locator(".draft:last-child > .prose")).to_contain_text("sunny")
    expect(page.locator(".call summary")).to_contain_text("weatherLisbon")
    expect(page.locator(".call .badge")).to_have_text("Done")
    blocked_reply.release()
    wait_for_answers(page)
    expect(page.locator(".reply > .prose")).to_have_text("It is sunny in Lisbon today.")
    expect(page.locator("#chats [aria-current]")).to_have_text("Weather in Lisbon?")
    expect(page).to_have_title("Weather in Lisbon? · Toolchat")
    assert page.url.endswith(f"/c/{Conversation.objects.latest('pk').pk}/") and page.evaluate("window.untouched")
    assert_same_as_reload(page)


def test_the_stored_reply_is_the_element_that_streamed(create_chat, open_page):
    blocked_reply = BlockedReply(MockReply("ALPHA and OMEGA", reasoning="Let me see.", chunk_size=6), after="ALPHA")
    page = open_chat(open_page, create_chat(blocked_reply))
    send_message(page, "Go")
    expect(page.locator(".draft > .prose")).to_have_text("ALPHA")
    page.click(".reasoning summary")
    paragraph = page.query_selector(".draft > .prose p")
    blocked_reply.release()
    wait_for_answers(page)
    assert paragraph.evaluate("node => node.isConnected && node.textContent") == "ALPHA and OMEGA"
    expect(page.get_by_text("Let me see.")).to_be_visible()
    expect(page.locator("#announcer")).to_have_text("The answer is ready.")


def test_reload_and_second_tab_resume_a_streaming_reply(create_chat, open_page):
    blocked_reply = BlockedReply(MockReply("ALPHA\n\n- one\n- OMEGA", chunk_size=3), after="one")
    chat = create_chat(blocked_reply)
    first_page = open_chat(open_page, chat)
    send_message(first_page, "Go")
    expect(first_page.locator(".draft li").first).to_have_text("one")
    first_page.reload()
    second_page = open_chat(open_page, chat)
    for page in first_page, second_page:
        expect(page.locator(".draft > .prose")).to_contain_text("ALPHA")
    blocked_reply.release()
    for page in first_page, second_page:
        wait_for_answers(page)
        expect(page.locator(".reply li")).to_have_text(["one", "OMEGA"])
        assert_same_as_reload(page)


def test_lost_connection_is_reported_and_resynchronised(create_chat, open_page):
    blocked_reply = BlockedReply(MockReply("ALPHA and OMEGA", chunk_size=6), after="ALPHA")
    chat = create_chat(blocked_reply, MockReply("Second."))
    page = open_chat(open_page, chat)
    connections, is_down = [], []
    page.route_web_socket(
        "**/ws/**", lambda ws: ws.close() if is_down else connections.append((ws, ws.connect_to_server()))
    )
    page.reload()
    send_message(page, "Go")
    expect(page.locator(".draft")).to_contain_text("ALPHA")
    is_down.append(True)
    connections[0][0].close()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    blocked_reply.release()
    wait_for_run(chat.conversation.runs.get())
    chat.send_and_wait("Asked elsewhere")
    is_down.clear()
    expect(page.get_by_text("Reconnecting")).to_be_hidden(timeout=15_000)
    expect(page.locator(".reply > .prose")).to_have_text(["ALPHA and OMEGA", "Second."])
    assert_same_as_reload(page)


def test_failed_attempt_is_removed_during_the_retry(create_chat, open_page):
    retried_reply = BlockedReply(MockReply("A whole answer."))
    page = open_chat(
        open_page, create_chat(TruncatedReply(MockReply("BROKEN half of an answer"), after="BROKEN"), retried_reply)
    )
    send_message(page, "Go")
    expect(page.get_by_text("Retrying…")).to_be_visible()
    expect(page.locator(".reply")).to_have_count(0)
    retried_reply.release()
    wait_for_answers(page)
    expect(page.locator(".reply > .prose")).to_have_text(["A whole answer."])


def test_a_failure_keeps_the_question_and_offers_retry(create_chat, open_page):
    page = open_chat(open_page, create_chat(MockError(401, "Bad key"), MockReply("Here now.")))
    send_message(page, "Go")
    expect(page.locator("#progress")).to_contain_text("refused the API key")
    assert_same_as_reload(page)
    get_button(page, "Retry").click()
    wait_for_answers(page)
    expect(page.locator(".bubble")).to_have_text(["Go"])
    expect(page.locator(".reply")).to_contain_text("Here now.")


def test_stop_preserves_the_text_and_continue_extends_it(create_chat, open_page):
    blocked_reply = BlockedReply(MockReply("ALPHA and OMEGA", chunk_size=6), after="ALPHA")
    page = open_chat(open_page, create_chat(blocked_reply, MockReply("More", stop="length"), MockReply("The end.")))
    send_message(page, "Go")
    expect(page.locator(".draft")).to_contain_text("ALPHA")
    send_message(page, "Too soon")
    expect(page.locator("#send-error")).to_contain_text("still in progress")
    get_button(page, "Stop").click()
    expect(page.locator(".ending")).to_have_text("Stopped.")
    expect(page.locator("#send-error")).to_be_hidden()
    expect(page.locator("#message")).to_have_value("Too soon")
    get_button(page, "Continue").click()
    expect(page.get_by_text("reached the model's length limit")).to_be_visible()
    get_button(page, "Continue").click()
    expect(page.locator(".reply > .prose")).to_have_text(["ALPHA MoreThe end."])
    wait_for_answers(page)
    assert_same_as_reload(page)


def test_fallback_model_is_displayed(create_chat, open_page, model_server):
    fallback_provider = create_provider(model_server.create_script(MockReply("From the spare.")))
    page = open_chat(
        open_page, create_chat(MockError(401), fallbacks=[{"provider": fallback_provider.pk, "model": "spare-model"}])
    )
    send_message(page, "Go")
    expect(page.locator(".model")).to_have_text("spare-model")
    expect(page.locator(".reply")).to_contain_text("another one answered")


def test_scroll_position_and_selection_survive_streaming(create_chat, open_page):
    lines = [f"Line {number} has **a word** in it." for number in range(300)]
    blocked_reply = BlockedReply(MockReply("\n\n".join(lines), chunk_size=12), after="Line 100")
    page = open_chat(open_page, create_chat(blocked_reply))
    send_message(page, "Go")
    expect(page.get_by_text("Line 99 has")).to_be_in_viewport()
    page.get_by_text("Line 20 has").locator("strong").dblclick(position={"x": 30, "y": 8})
    scroll_top = page.evaluate("scroller.scrollTop")
    blocked_reply.release()
    wait_for_answers(page)
    assert (page.evaluate("scroller.scrollTop"), page.evaluate("getSelection().toString()")) == (scroll_top, "word")
    get_button(page, "Jump to latest").click()
    expect(page.get_by_text("Line 299 has")).to_be_in_viewport()
    expect(get_button(page, "Jump to latest")).to_be_hidden()


def test_page_reports_that_its_chat_was_deleted(create_chat, open_page):
    chat = create_chat(MockReply("Hello."))
    page = open_chat(open_page, chat)
    send_message(page, "Go")
    wait_for_answers(page)
    services.delete_conversation(chat.conversation)
    expect(page.locator("#send-error")).to_contain_text("This chat was deleted")
