import base64

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from chat.core.limits import limits
from chat.models import Assistant, Conversation, Provider, SiteSettings
from tests.browser.chat.support import get_button, open_chat, send_message, wait_for_answers
from tests.support.chat_fixtures import create_assistant
from tests.support.provider import MockReply

PNG_BYTES = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
IMAGE_FILE = {"name": "dot.png", "mimeType": "image/png", "buffer": PNG_BYTES}
DISPATCH_FILE_EVENT = """([kind, name]) => {
    const data = new DataTransfer();
    data.items.add(new File([`inside ${name}`], name));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    message.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, options) : new DragEvent(kind, options));
}"""


def choose_assistant(page, name):
    page.click("#assistant-picker")
    page.locator("#assistants").get_by_text(name).click()
    expect(page.locator("#assistant-picker")).to_contain_text(name)


def test_enter_sends_but_not_with_shift_or_while_composing(create_chat, open_page):
    chat = create_chat(MockReply("Hello."))
    page = open_chat(open_page, chat)
    height = page.locator("#message").bounding_box()["height"]
    page.keyboard.type("  one")
    page.keyboard.press("Shift+Enter")
    cdp_session = page.context.new_cdp_session(page)
    cdp_session.send("Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3})
    cdp_session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    cdp_session.send("Input.insertText", {"text": "日本"})
    expect(page.locator("#message")).to_have_value("  one\n日本")
    assert page.locator("#message").bounding_box()["height"] > height
    assert page.locator(".question").count() == 0
    page.keyboard.press("Enter")
    wait_for_answers(page)
    assert chat.script.last.get_texts("user") == ["  one\n日本"]


def test_draft_survives_a_rejected_send_and_a_reload(create_chat, open_page, monkeypatch):
    chat = create_chat(MockReply("Hello."))
    page = open_page(chat.user)
    page.set_input_files("#file-input", IMAGE_FILE)
    expect(page.locator("#files img")).to_be_visible()
    with monkeypatch.context() as patch:
        patch.setattr(limits, "message_characters", 5)
        send_message(page, "A long thought")
        expect(page.locator("#send-error")).to_contain_text("too long")
    expect(page.locator(".question")).to_have_count(0)
    page.reload()
    expect(page.locator("#message")).to_have_value("A long thought")
    expect(page.locator("#files img")).to_be_visible()
    get_button(page, "Send").click()
    wait_for_answers(page)
    expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
    for path in page.url, "/":
        page.goto(path)
        expect(page.locator("#message")).to_have_value("")
        expect(page.locator("#files li")).to_have_count(0)


def test_an_empty_chat_shows_its_tools_and_starters(create_chat, open_page):
    chat = create_chat(MockReply("Sunny."), name="Forecaster", description="Knows the sky.", starters=["Will it rain?"])
    create_assistant(chat.provider, name="Poet")
    page = open_page(chat.user)
    choose_assistant(page, "Poet")
    expect(page.locator(".tool-badges")).to_have_count(0)
    choose_assistant(page, "Forecaster")
    expect(page.locator("#welcome")).to_contain_text("Knows the sky.")
    expect(page.locator(".tool-badges")).to_have_text("weather")
    get_button(page, "Will it rain?").click()
    wait_for_answers(page)
    expect(page.locator("#welcome")).to_be_hidden()
    assert chat.script.last.get_texts("user") == ["Will it rain?"]


def test_options_reach_the_model(create_chat, open_page):
    chat = create_chat(MockReply("One."), MockReply("Two."), MockReply("Three."), MockReply("Four."))
    create_assistant(chat.provider, name="Poet", model="poet-model")
    page = open_page(chat.user)
    get_button(page, "Options").click()
    page.get_by_label("Reasoning effort").select_option("high")
    page.get_by_role("checkbox", name="weather").uncheck()
    page.keyboard.press("Escape")
    send_message(page, "First")
    wait_for_answers(page)
    assert (chat.script.last.body["reasoning_effort"], list(chat.script.last.tools)) == ("high", [])
    get_button(page, "Options").click()
    page.get_by_role("checkbox", name="weather").check()
    page.get_by_label("Require a tool").select_option("weather")
    page.keyboard.press("Escape")
    expect(page.locator("#options-summary")).to_have_text("Must use weather · High")
    send_message(page, "Second")
    wait_for_answers(page, 2)
    assert chat.script.last.body["tool_choice"]["function"] == {"name": "weather"}
    send_message(page, "Third")
    wait_for_answers(page, 3)
    assert chat.script.last.body.get("tool_choice", "auto") == "auto" and chat.script.last.tools
    choose_assistant(page, "Poet")
    send_message(page, "Fourth")
    expect(page.locator(".model").last).to_have_text("poet-model")


def test_files_are_attached_by_paste_and_drop(create_chat, open_page):
    chat = create_chat(MockReply("Read."))
    page = open_chat(open_page, chat)
    for event_type in "paste", "drop":
        page.evaluate(DISPATCH_FILE_EVENT, [event_type, f"{event_type}.txt"])
    expect(page.locator("#files .name")).to_have_text(["paste.txt", "drop.txt"])
    get_button(page, "Send").click()
    wait_for_answers(page)
    assert b"inside paste.txt" in chat.script.last.raw and b"inside drop.txt" in chat.script.last.raw


def test_image_for_a_text_only_model_is_rejected_before_sending(create_chat, open_page, model_server):
    chat = create_chat()
    Provider.objects.update(dialect={"images": False})
    vision_chat = create_chat(MockReply("A dot."), name="Seer")
    page = open_chat(open_page, chat)
    page.set_input_files("#file-input", IMAGE_FILE)
    expect(page.locator("#files .file-error")).to_contain_text("cannot read images")
    send_message(page, "What is this?")
    expect(page.locator("#send-error")).to_contain_text("Remove the files")
    choose_assistant(page, "Seer")
    expect(page.locator("#files .file-error")).to_be_empty()
    get_button(page, "Send").click()
    wait_for_answers(page)
    assert not chat.script.requests and b"image/png" in vision_chat.script.last.raw


@pytest.mark.parametrize(("user_fixture", "expected_text"), [("owner", "Ask an admin"), ("admin", "Choose a model")])
def test_page_without_an_assistant_shows_the_next_step(open_page, request, user_fixture, expected_text):
    page = open_page(request.getfixturevalue(user_fixture))
    expect(page.locator("#welcome")).to_contain_text(expected_text)
    expect(page.locator("#message")).to_be_hidden()


def test_chat_with_a_retired_assistant_continues_with_another(create_chat, open_page):
    chat = create_chat(MockReply("One."), MockReply("Two."))
    chat.send_and_wait()
    Assistant.objects.update(retired_at=timezone.now())
    poet = create_assistant(chat.provider, name="Poet")
    SiteSettings.objects.create(pk=1, keep_deleted_conversations=True)
    page = open_chat(open_page, chat)
    expect(page.locator(".privacy")).to_have_text(
        "Admins of this server can read conversations. Deleted chats are kept."
    )
    expect(page.locator("#unavailable")).to_contain_text("no longer available")
    choose_assistant(page, "Poet")
    send_message(page, "Again")
    wait_for_answers(page, 2)
    assert Conversation.objects.get().assistant == poet


def test_keyboard_shortcuts_trigger_their_actions(create_chat, open_page):
    chat = create_chat(MockReply("One."))
    chat.send_and_wait("Typo")
    page = open_chat(open_page, chat)
    page.keyboard.press("ArrowUp")
    expect(page.get_by_label("Edit your message")).to_have_value("Typo")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+Shift+S")
    expect(page.locator("#sidebar")).to_be_hidden()
    page.keyboard.press("Control+K")
    expect(page.locator("#search")).to_be_focused()
    page.keyboard.press("Shift+Escape")
    expect(page.locator("#message")).to_be_focused()
    page.keyboard.press("Control+/")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    page.keyboard.press("Control+Shift+O")
    expect(page.locator("#welcome")).to_be_visible()
