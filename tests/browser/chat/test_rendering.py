import threading

from playwright.sync_api import expect

from tests.browser.chat.support import assert_same_as_reload, get_button, open_chat, send_message, wait_for_answers
from tests.support.provider import BlockedReply, MockCall, MockReply, ThrottledReply, ToolResponse
from tests.support.streams import build_chunk, encode_sse

LISBON_CALL = MockCall("weather", {"city": "Lisbon"})
INJECTION_PAYLOAD = (
    '<script>window.ran=1</script> <img src="/bait" onerror="window.ran=1"> <b hx-get="/bait" hx-trigger="load">x</b> '
    "[link](javascript:window.ran=1) ![picture](BAIT)"
)
RICH_MARKDOWN = r"""**$3** rose to $7bn, and $x^2$

| Type | Code | Lines |
|---|---|---|
| List<int> | SKU:AB | one<br>two |

- [x] done

$$a+b$$

\(c\) and \[d^2\]

```python
print("hi")
```
"""


def test_prices_formulas_tables_and_code_render_and_copy(create_chat, open_page):
    page = open_chat(
        open_page,
        create_chat(ThrottledReply(MockReply(RICH_MARKDOWN, chunk_size=9), 0.01)),
        permissions=["clipboard-read", "clipboard-write"],
    )
    send_message(page, "Go")
    wait_for_answers(page)
    first_paragraph = page.locator(".prose > p").first
    expect(first_paragraph).to_contain_text("$3 rose to $7bn, and")
    expect(first_paragraph.locator("math")).to_have_count(1)
    expect(page.locator(".prose math")).to_have_count(4)
    assert page.locator(".prose td").all_inner_texts() == ["List<int>", "SKU:AB", "one\ntwo"]
    expect(page.locator(".prose input")).to_be_checked()
    expect(page.locator(".coloured .string")).to_have_text('"hi"')
    assert_same_as_reload(page)
    for selector, expected_text in (".code-block", 'print("hi")'), (".answer-actions", RICH_MARKDOWN.strip()):
        get_button(page.locator(selector), "Copy").click()
        expect(page.locator(f"{selector} [data-copied]")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == expected_text


def test_injection_payload_is_escaped_everywhere(create_chat, open_page):
    chat = create_chat()
    payload = INJECTION_PAYLOAD.replace("BAIT", f"{chat.script.api_url}/bait")
    chat.script.add(
        MockReply(payload, reasoning=payload, calls=[MockCall("weather", {"city": payload})]), MockReply(payload)
    )
    chat.script.tool_responses["/weather"] = ToolResponse([{payload: payload}, {payload: 2}])
    page = open_chat(open_page, chat)
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    name = "<img src=bait hx-get=bait>.txt"
    page.set_input_files("#file-input", {"name": name, "mimeType": "text/plain", "buffer": b"x"})
    expect(page.locator("#files")).to_contain_text(name)
    send_message(page, payload)
    wait_for_answers(page)
    for _ in range(2):
        page.click(".call summary")
        for selector in ".bubble", ".reply > .prose", ".call-preview", ".call th", "h1", "#chats a":
            expect(page.locator(selector).last).to_contain_text("<script>window.ran=1</script>")
        expect(page.locator(".question .file")).to_contain_text(name)
        expect(page.locator("#thread :is(img, script, [href^=javascript]), [hx-get*=bait]")).to_have_count(0)
        assert page.evaluate("window.ran") is None
        page.reload()
    assert [url for url in requested_urls if "bait" in url] == []


def test_call_card_updates_while_arguments_stream(create_chat, open_page):
    def build_call_chunk(**function):
        return build_chunk(tool_calls=[{"index": 0, "id": "call_1", "function": function}])

    first_events = encode_sse(build_call_chunk(name="weather", arguments='{"city": "Lis'))
    blocked_reply = BlockedReply(
        first_events, tail=encode_sse(build_call_chunk(arguments='bon"}'), build_chunk("tool_calls"))
    )
    chat = create_chat(blocked_reply, MockReply("Sunny."))
    chat.script.tool_responses["/weather"] = ToolResponse({"sky": "clear"}, until=(release_event := threading.Event()))
    page = open_chat(open_page, chat)
    send_message(page, "Go")
    expect(page.locator(".draft .call-preview")).to_have_text("Lis")
    blocked_reply.release()
    expect(page.locator(".call .badge")).to_have_text("Running")
    page.click(".call summary")
    release_event.set()
    expect(page.locator(".call pre").last).to_have_text('{\n  "sky": "clear"\n}')
    expect(page.locator(".call pre").last).to_be_visible()
    expect(page.locator(".duration")).not_to_be_empty()


def test_a_large_result_loads_as_a_table_when_its_card_opens(create_chat, open_page):
    chat = create_chat(MockReply(calls=[LISBON_CALL]), MockReply("Done."))
    chat.script.tool_responses["/weather"] = ToolResponse(
        [{"day": number, "sky": f"sky-{number}"} for number in range(200)]
    )
    chat.send_and_wait()
    page = open_chat(open_page, chat)
    page.wait_for_load_state("networkidle")
    assert "sky-199" not in page.content()
    page.click(".call summary")
    expect(page.locator(".call tbody tr")).to_have_count(200)


def test_calls_wait_for_approval_and_the_model_reads_why_one_was_denied(create_chat, open_page):
    chat = create_chat(
        MockReply(calls=[LISBON_CALL, MockCall("weather", {"city": "Omsk"})]),
        MockReply("Done."),
        tool={"method": "POST"},
    )
    page = open_chat(open_page, chat)
    send_message(page, "Go")
    lisbon_card, omsk_card = page.locator(".call").first, page.locator(".call").last
    expect(lisbon_card.locator(".approval pre")).to_contain_text('"city": "Lisbon"')
    expect(lisbon_card.locator(".destination")).to_contain_text(f"POST {chat.script.api_url}/weather")
    omsk_card.get_by_label("Reason").fill("Too cold")
    get_button(lisbon_card, "Approve").click()
    expect(lisbon_card.locator(".badge")).to_have_text("Done")
    get_button(omsk_card, "Deny").click()
    wait_for_answers(page)
    expect(omsk_card.locator(".badge")).to_have_text("Denied")
    assert [hit.arguments for hit in chat.script.tool_requests] == [{"city": "Lisbon"}]
    assert "Too cold" in chat.script.last.get_texts("result")[1]
    assert_same_as_reload(page)


def test_interrupted_write_shows_an_unknown_outcome_notice(create_chat, open_page):
    chat = create_chat(MockReply(calls=[LISBON_CALL]), tool={"method": "POST", "needs_approval": False})
    chat.script.tool_responses["/weather"] = ToolResponse(until=(release_event := threading.Event()))
    page = open_chat(open_page, chat)
    send_message(page, "Go")
    expect(page.locator(".call .badge")).to_have_text("Running")
    page.press("#message", "Escape")
    expect(page.locator(".call .notice")).to_contain_text("may or may not have taken effect")
    release_event.set()


def test_a_providers_search_shows_with_its_sources(create_chat, open_page):
    def build_block_events(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    def build_text_events(index, text, *urls):
        citation_deltas = ({"type": "citations_delta", "citation": {"url": url, "title": "News"}} for url in urls)
        return build_block_events(
            index, {"type": "text", "text": ""}, *citation_deltas, {"type": "text_delta", "text": text}
        )

    search = {"type": "server_tool_use", "id": "search_1", "name": "web_search", "input": {}}
    stream = encode_sse(
        {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": {}}},
        *build_block_events(0, search, {"type": "input_json_delta", "partial_json": '{"query": "rain"}'}),
        *build_text_events(1, "It "),
        *build_text_events(2, "rains.", "https://news.example.test/a", "javascript:alert(1)"),
    )
    last_events = encode_sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"})
    page = open_chat(
        open_page, create_chat(blocked_reply := BlockedReply(stream, tail=last_events), protocol="messages")
    )
    send_message(page, "Rain?")
    expect(page.locator(".draft .call-preview")).to_have_text("rain")
    expect(page.locator(".prose p")).to_have_text(["It rains."])
    blocked_reply.release()
    expect(page.locator(".sources a")).to_have_attribute("href", "https://news.example.test/a")
    assert_same_as_reload(page)
