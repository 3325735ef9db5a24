"""Actions and assertions for the chat page."""

from playwright.sync_api import expect

# Ignores whitespace between messages and the `open` attribute of details elements.
SERIALIZE_THREAD = """() => [...document.querySelectorAll("#thread > *, #progress > *")].map((element) => {
    const copy = element.cloneNode(true);
    const nodes = [copy, ...copy.querySelectorAll("*")];
    nodes.forEach((node) => node.removeAttribute("open"));
    const attributes = (node) => [...node.attributes].map(({name, value}) => `${name}=${value}`);
    return [copy.textContent, ...nodes.map((node) => `${node.nodeName} ${attributes(node).sort()}`)];
})"""


def open_chat(open_page, chat, query="", **options):
    return open_page(chat.user, f"/c/{chat.conversation.pk}/{query}", **options)


def send_message(page, text):
    page.fill("#message", text)
    page.press("#message", "Enter")


def wait_for_answers(page, reply_count=1):
    """Wait until `reply_count` questions have a finished reply."""
    expect(page.locator(".answer-actions")).to_have_count(reply_count)
    wait_until_idle(page)
    expect(page.locator("#send")).to_be_visible()


def wait_until_idle(page):
    """Wait until no draft or run is shown. Deltas arrive shortly before the state frames that start and end a run."""
    expect(page.locator("#thread > .draft, #main[data-run]")).to_have_count(0)


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def assert_same_as_reload(page):
    wait_until_idle(page)
    reloaded_page = page.context.new_page()
    reloaded_page.goto(page.url)
    assert page.evaluate(SERIALIZE_THREAD) == reloaded_page.evaluate(SERIALIZE_THREAD)
    reloaded_page.close()
