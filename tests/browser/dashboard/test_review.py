"""Reviewing a failed run, turning it into a check, and publishing a fix."""

from playwright.sync_api import expect

from chat.models import Tool
from tests.browser.chat.support import get_button, open_chat, send_message, wait_for_answers
from tests.support.provider import BlockedReply, MockCall, MockReply, ToolResponse
from tests.support.subprocesses import wait_until
from tooladmin.checks import services
from tooladmin.models.review import Annotation

IMPROVED_DESCRIPTION = "Give the city's English name."


def build_reply(request):
    """Translates the city only if the tool's description says so."""
    if request.kinds[-1] != "result":
        return MockReply(
            calls=[MockCall("weather", {"city": "Omsk" if IMPROVED_DESCRIPTION.encode() in request.raw else "Омск"})],
            cost=0.002,
        )
    return MockReply(
        "It is snowing." if "snow" in request.get_texts("result")[-1] else "I could not find that city.", cost=0.001
    )


def get_link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def test_failed_run_becomes_a_check_that_verifies_the_fix(create_chat, open_page, admin):
    chat = create_chat()
    chat.script.default = build_reply
    chat.script.tool_responses["/weather"] = lambda request: (
        ToolResponse("snow") if request.arguments["city"] == "Omsk" else ToolResponse("Unknown city", 404)
    )
    user_page = open_chat(open_page, chat)
    send_message(user_page, "Weather in Омск?")
    wait_for_answers(user_page)
    expect(user_page.get_by_text("I could not find that city.")).to_be_visible()

    page = open_page(admin, "/dashboard/log/", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("searchbox").fill("could not find")
    page.get_by_text("Filters").click()
    page.get_by_label("Call status").select_option("failure")
    get_button(page, "Find").click()
    expect(page).to_have_url("/dashboard/log/?q=could+not+find&status=failure")
    get_link(page, "Weather in Омск?").click()

    attempt, call = page.locator(".log-step").first, page.locator(".log-step[id^=call]")
    attempt.locator("summary").click()
    get_button(attempt, "Copy as curl").click()
    assert '"$API_KEY"' in page.evaluate("navigator.clipboard.readText()")
    assert attempt.locator(".exact-body pre").text_content().encode() == chat.script.requests[0].raw
    attempt.locator("summary").first.click()
    call.scroll_into_view_if_needed()  # the filter's link has opened the failed call
    expect(call).to_contain_text("Unknown city")
    tool_url = get_link(call, "Edit the tool").get_attribute("href")

    get_button(page, "Make a check").click()
    page.get_by_label("Arguments").fill('{"city": "Omsk"}')
    get_button(page, "Save").click()
    expect(page.get_by_text("Not run yet")).to_be_visible()

    page.goto(tool_url)
    page.locator("[name=description]").fill(IMPROVED_DESCRIPTION)
    get_button(page, "Save as draft").click()
    get_button(page, "Run 1 check").click()
    expect(page.locator(".comparison")).to_have_attribute("data-outcome", "fixed")
    expect(page.locator(".sides > div")).to_contain_text(["These arguments differ: city", "Passed"])
    expect(page.locator("#progress")).to_contain_text("0.004")
    assert len(chat.script.tool_requests) == 1 and Tool.objects.get().published.number == 1

    get_button(page, "Publish this version").click()
    wait_until(lambda: Tool.objects.get().published.number == 2)
    send_message(user_page, "Try Омск again.")
    expect(user_page.get_by_text("It is snowing.")).to_be_visible()


def test_a_reviewer_follows_a_link_to_a_call_flags_it_and_adds_a_note(create_chat, open_page, reviewer):
    chat = create_chat(MockReply(calls=[MockCall("weather", {"town": "Omsk"})]), MockReply("Sorry."))
    chat.send_and_wait()
    call = chat.calls[0]
    page = open_page(reviewer, f"/dashboard/log/{chat.conversation.pk}/?call={call.pk}#call-{call.pk}")
    expect(page.locator(f"#call-{call.pk}").get_by_text("Arguments at fault")).to_be_visible()
    expect(get_link(page, "Edit the tool")).to_have_count(0)

    get_button(page, "Flag").click()
    expect(get_button(page, "Flagged")).to_have_attribute("aria-pressed", "true")
    get_button(page, "Add a note on this message").last.click()
    page.keyboard.type("It gave up <b>early</b>.")
    get_button(page, "Add note").click()
    expect(page.locator("#notes")).to_contain_text("It gave up <b>early</b>.")
    expect(page.get_by_label("New note")).to_be_empty()
    assert Annotation.objects.get().message == chat.messages[-1]
    get_button(page, "Delete the note").click()
    get_button(page, "Delete").click()
    expect(page.locator("#notes li")).to_have_count(0)


def test_an_evaluation_can_be_stopped_and_resumed(create_chat, open_page, admin):
    chat = create_chat(MockReply("Hi."), blocked_reply := BlockedReply(MockReply("Hi.")), MockReply("Hi."))
    services.create_check(admin, chat.send_and_wait())
    page = open_page(admin, "/dashboard/checks/")
    get_link(page, "Run checks").click()
    get_button(page, "Run").click()
    wait_until(blocked_reply.reached.is_set)
    get_button(page, "Stop").click()
    get_button(page, "Run those without a verdict").click()
    expect(page.locator(".comparison")).to_have_attribute("data-outcome", "passed")
    expect(page.locator("#progress")).to_contain_text("Finished")
    wait_until(blocked_reply.disconnected.is_set)
