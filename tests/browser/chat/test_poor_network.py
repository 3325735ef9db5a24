"""The page behind a proxy that drops packets. Tests advance the page's clock instead of waiting for its timeouts."""

import re

import pytest
from playwright.sync_api import expect

from chat.core.limits import limits
from chat.models import Conversation, Run
from tests.browser.chat.support import assert_same_as_reload, get_button, send_message, wait_for_answers
from tests.support.chat_fixtures import wait_for_run
from tests.support.lossy_proxy import LossyProxy
from tests.support.provider import BlockedReply, MockReply

TEXT_FILE = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Invoice 7"}
NETWORK_ERROR = re.compile(r"net::ERR|WebSocket connection|dynamically imported")


@pytest.fixture
def proxy(server):
    with LossyProxy(server.url) as proxy:
        yield proxy


@pytest.fixture
def open_proxied_page(open_page, proxy):
    pages = []

    def open_through_proxy(chat, is_new=False, **options):
        pages.append(page := open_page(chat.user, "about:blank", **options))
        page.clock.install()
        page.goto(proxy.url + ("/" if is_new else f"/c/{chat.conversation.pk}/"))
        with page.expect_response("**/forms.js"):
            page.keyboard.press("Shift")
        page.wait_for_timeout(100)
        return page

    yield open_through_proxy
    for page in pages:
        page.close()  # before the proxy closes, or the page logs its failed reconnection
        page.errors[:] = [error for error in page.errors if not NETWORK_ERROR.search(error)]


def advance_until(page, predicate):
    for _ in range(200):
        if predicate():
            return
        page.wait_for_timeout(100)
        page.clock.run_for(2000)
    raise AssertionError("predicate stayed false")


def wait_for_runs(page, run_count):
    while Run.objects.count() < run_count:
        page.wait_for_timeout(20)
    wait_for_run(Run.objects.latest("pk"))


def test_unsent_message_is_flagged_and_survives_more_typing_and_a_reload(create_chat, open_proxied_page, proxy):
    chat = create_chat(MockReply("Paid."))
    page = open_proxied_page(chat)
    proxy.drop_all()
    send_message(page, "Pay the invoice")
    expect(page.locator(".delivery-status")).to_have_text("Sending…")
    page.clock.run_for(9000)
    expect(page.locator(".delivery-status")).to_contain_text("Retrying", timeout=500)
    send_message(page, "And then")
    expect(page.locator("#send-error")).to_contain_text("not confirmed")
    page.goto("about:blank")
    page.clock.fast_forward("10:00")
    proxy.restore()
    page.goto(f"{proxy.url}/c/{chat.conversation.pk}/")
    expect(page.locator(".delivery-status")).to_contain_text("may not have been sent")
    assert not Run.objects.exists()
    get_button(page, "Retry").click()
    wait_for_answers(page)
    expect(page.locator("#message")).to_have_value("And then")
    assert chat.texts == ["Pay the invoice", "Paid."]
    assert_same_as_reload(page)


@pytest.mark.parametrize("lost_response", ["/messages/", "POST /api/conversations/ "])
def test_first_message_runs_once_when_a_response_is_lost(create_chat, open_proxied_page, proxy, lost_response):
    chat = create_chat(MockReply("Paid."))
    page = open_proxied_page(chat, is_new=True)
    proxy.drop_responses(lost_response)
    send_message(page, "Pay the invoice")
    advance_until(page, page.get_by_text("Retrying").is_visible)
    proxy.restore()
    advance_until(page, page.get_by_text("Paid.").is_visible)
    expect(page.locator(".bubble")).to_have_text(["Pay the invoice"])
    assert (Run.objects.count(), Conversation.objects.exclude(pk=chat.conversation.pk).count()) == (1, 1)


def test_socket_confirms_a_message_whose_response_is_lost(create_chat, open_proxied_page, proxy):
    page = open_proxied_page(create_chat(MockReply("Paid."), MockReply("Paid again.")))
    proxy.drop_responses("/messages/")
    for count in 1, 2:
        send_message(page, "Pay the invoice")
        wait_for_answers(page, count)
    assert_same_as_reload(page)


def test_changed_text_is_not_sent_on_top_of_a_delivered_message(create_chat, open_proxied_page, proxy):
    page = open_proxied_page(create_chat(MockReply("Paid.")), is_new=True)
    proxy.drop_responses("/messages/")
    send_message(page, "Pay 10")
    wait_for_runs(page, 1)
    advance_until(page, page.get_by_text("Retrying").is_visible)
    get_button(page, "Edit").click()
    proxy.restore()
    send_message(page, "Pay 100")
    expect(page.locator("#send-error")).to_contain_text("delivered after all")
    expect(page.locator(".bubble")).to_have_text(["Pay 10"])
    expect(page.locator("#message")).to_have_value("Pay 100")


def test_rejected_message_stays_apart_from_newer_typing(create_chat, open_proxied_page, proxy, monkeypatch):
    page = open_proxied_page(create_chat())
    monkeypatch.setattr(limits, "message_characters", 5)
    proxy.drop_all()
    send_message(page, "Too long")
    page.fill("#message", "Newer")
    proxy.restore()
    advance_until(page, page.get_by_text("This is too long").is_visible)
    expect(page.locator(".bubble")).to_have_text(["Too long"])
    expect(page.locator("#message")).to_have_value("Newer")


@pytest.mark.parametrize("label", ["Regenerate", "Continue"])
def test_repeated_click_after_a_lost_response_starts_no_second_run(create_chat, open_proxied_page, proxy, label):
    chat = create_chat(MockReply("One", stop="length"), MockReply("Two", stop="length"))
    chat.send_and_wait()
    page = open_proxied_page(chat)
    proxy.drop_responses("POST", "/ws/")
    get_button(page, label).click()
    wait_for_runs(page, 2)
    advance_until(page, page.locator(".toast").is_visible)
    proxy.drop_responses("/ws/")
    with page.expect_response(lambda response: response.status == 202):
        get_button(page, label).click()
    expect(page.locator(".toast")).to_have_count(0)
    assert Run.objects.count() == 2


def test_slow_model_is_distinguished_from_a_dead_connection(create_chat, open_proxied_page, proxy):
    reply = BlockedReply(MockReply("ALPHA and OMEGA", chunk_size=6), after="ALPHA")
    page = open_proxied_page(create_chat(reply))
    send_message(page, "Go")
    expect(page.locator(".draft")).to_contain_text("ALPHA")
    advance_until(page, page.get_by_text("Waiting for the model").is_visible)
    expect(page.locator("#offline")).to_be_hidden()
    proxy.drop_all()
    page.wait_for_timeout(100)
    page.clock.run_for(9000)
    assert page.locator("#offline").is_visible() and page.locator("#waiting").is_hidden()
    reply.release()
    proxy.restore()
    advance_until(page, page.locator("#offline").is_hidden)
    wait_for_answers(page)
    assert_same_as_reload(page)


def test_file_attached_offline_can_be_retried_and_removed_by_an_edit(create_chat, open_proxied_page, proxy):
    chat = create_chat(MockReply("Read."), MockReply("No file."))
    page = open_proxied_page(chat, is_new=True)
    proxy.drop_all()
    page.set_input_files("#file-input", TEXT_FILE)
    advance_until(page, get_button(page, "Retry").is_visible)
    proxy.restore()
    get_button(page, "Retry").click()
    send_message(page, "Read it")
    wait_for_answers(page)
    assert b"Invoice 7" in chat.script.last.raw
    get_button(page, "Edit").click()
    get_button(page, "Remove the file").click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("No file.")).to_be_visible()
    assert b"Invoice 7" not in chat.script.last.raw


def test_edit_and_rename_survive_a_failure_and_a_reload(create_chat, open_proxied_page):
    chat = create_chat(MockReply("One."), MockReply("Two."))
    chat.send_and_wait()
    page = open_proxied_page(chat)
    page.context.set_offline(True)
    get_button(page, "Edit").click()
    page.get_by_label("Edit your message").fill("Edited")
    page.keyboard.press("Enter")
    expect(page.locator(".editor .errorlist")).to_contain_text("cannot be reached")
    page.click("#header-menu")
    get_button(page, "Rename").click()
    page.fill("#new-title", "Forecast")
    page.keyboard.press("Enter")
    expect(page.locator("#rename .errorlist")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    page.reload()
    get_button(page.locator("#rename"), "Save").click()
    expect(page.locator("h1")).to_have_text("Forecast")
    get_button(page.locator(".editor"), "Send").click()
    expect(page.get_by_text("Two.")).to_be_visible()
    get_button(page, "Previous version").click()
    expect(page.get_by_text("One.")).to_be_visible()
    assert chat.script.last.get_texts("user") == ["Edited"] and page.locator(".editor").count() == 0


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("reloads", [False, True])
def test_tool_switched_off_offline_is_not_offered(create_chat, open_proxied_page, is_new, reloads):
    chat = create_chat(MockReply("No tools."))
    page = open_proxied_page(chat, is_new)
    page.context.set_offline(True)
    get_button(page, "Options").click()
    page.get_by_role("checkbox", name="weather").uncheck()
    page.keyboard.press("Escape")
    expect(page.locator("#options-summary")).to_have_text("Tools off: 1" if is_new else "Not saved yet · Tools off: 1")
    page.context.set_offline(False)
    if reloads:
        page.reload()
    send_message(page, "Go")
    wait_for_answers(page)
    expect(page.locator("#options-summary")).to_have_text("Tools off: 1")
    assert not chat.script.last.tools
