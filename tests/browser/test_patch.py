"""patch.js, fed by the real renderer."""

import pytest
from django.contrib.staticfiles.finders import find

from chat.web.rendering.incremental import IncrementalRenderer
from chat.web.rendering.markdown import render_markdown
from tests.web.rendering.support import SAMPLE_MARKDOWN, split_chunks

STATIC_FILES = {"js": "js/patch.js", "css": "css/prose.css", "svg": "icons.svg"}
SET_UP_PAGE = """async () => {
  Object.assign(window, await import("/static/js/patch.js"));
  const sheet = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "/static/css/prose.css" });
  await new Promise((loaded) => (document.head.appendChild(sheet).onload = loaded));
  window.container = Object.assign(document.createElement("div"), { className: "prose" });
  document.body.replaceChildren(container);
}"""
FIND_FIRST_MISMATCH = """(steps) => steps.findIndex(([patches, html]) => {
  applyPatches(container, patches);
  return !container.isEqualNode(Object.assign(container.cloneNode(), { innerHTML: html }));
})"""
SELECT_WORD = """([selector, word]) => {
  const text = container.querySelector(selector).firstChild, start = text.data.indexOf(word);
  getSelection().setBaseAndExtent(text, start, text, start + word.length);
}"""


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.route("**/", lambda route: route.fulfill(body="<!doctype html>", content_type="text/html"))
        page.route("**/*.*", lambda route: route.fulfill(path=find(STATIC_FILES[route.request.url.rpartition(".")[2]])))
        page.goto("http://page.test/")
        page.evaluate(SET_UP_PAGE)
        yield page


@pytest.fixture
def feed_text(page):
    renderer = IncrementalRenderer()
    return lambda text: page.evaluate("(patches) => applyPatches(container, patches)", renderer.feed(text))


def morph_content(page, html):
    page.evaluate("(html) => morphContent(container, html)", html)


def get_selection(page):
    return page.evaluate("getSelection().toString()")


@pytest.mark.parametrize("chunk_size", [1, 8])
def test_patches_match_the_full_render(page, chunk_size):
    renderer = IncrementalRenderer()
    steps = [
        [renderer.feed(chunk), render_markdown(SAMPLE_MARKDOWN[: chunk_size * chunk_count])]
        for chunk_count, chunk in enumerate(split_chunks(SAMPLE_MARKDOWN, chunk_size), 1)
    ]
    assert page.evaluate(FIND_FIRST_MISMATCH, steps) == -1


def test_selection_survives_patches_and_morphing(page, feed_text):
    feed_text("One chosen word and **bo")
    page.evaluate(SELECT_WORD, ["p", "chosen"])
    feed_text("ld** more")
    assert get_selection(page) == "chosen"
    morph_content(page, render_markdown("One chosen word and **bold** more.\n\nThe end."))
    assert get_selection(page) == "chosen"
    assert page.locator(".prose p").all_inner_texts() == ["One chosen word and bold more.", "The end."]


def test_selection_and_scroll_survive_highlighting(page, feed_text):
    feed_text("```python\nif a: pass\nchosen = " + "1 + " * 200 + "1\n")
    page.evaluate(SELECT_WORD, ["code", "chosen"])
    page.evaluate("container.querySelector('pre').scrollLeft = 40")
    feed_text("```")
    assert page.locator(".coloured .keyword").first.inner_text() == "if"
    assert (get_selection(page), page.evaluate("container.querySelector('pre').scrollLeft")) == ("chosen", 40)


def test_morph_keeps_an_opened_card_and_its_focus(page):
    morph_content(
        page, '<p>a</p><details id="call" data-status="running"><summary>Call</summary></details><p id="old"></p>'
    )
    page.click("summary")
    changed_html = '<h2>New</h2><hr><details id="call" data-status="ok"><summary>Call</summary>Done</details>'
    morph_content(page, changed_html)
    assert page.evaluate("container.innerHTML") == changed_html.replace('"ok"', '"ok" open=""')
    assert page.evaluate("document.activeElement.localName") == "summary"
