"""Measures the chat page on the server and in the browser: `pytest -s tests/benchmarks/chat_page.py`."""

import time
from statistics import median

from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from chat.core.strict_json import to_json
from chat.llm.reply import Delta
from chat.web.socket.page_frames import HtmlPresenter
from tests.browser.chat.support import open_chat, send_message
from tests.browser.conftest import browser, open_page
from tests.support.provider import MockReply, ThrottledReply
from tests.web.pages.support import insert_conversation, write_turns

__all__ = ["browser", "open_page"]

REPLY_TEXT = "A paragraph with **bold** words and a [link](https://example.test).\n\n- one\n- two\n\n" * 8
OBSERVE_LONG_TASKS = """() => {
    window.longTasks = [];
    new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration)))
        .observe({ type: "longtask" });
}"""


def measure_cpu_ms(function):
    started_at = time.thread_time()
    function()
    return (time.thread_time() - started_at) * 1000


def test_long_chat_page_cpu_time(owner, client):
    client.force_login(owner)
    for turn_count in 1000, 10_000:
        conversation = insert_conversation(owner)
        with transaction.atomic():
            write_turns(conversation, [f"Question {index}" for index in range(turn_count)], reply_text=REPLY_TEXT)
        path = f"/c/{conversation.pk}/"
        durations_ms = [measure_cpu_ms(lambda path=path: client.get(path)) for _ in range(9)]
        with CaptureQueriesContext(connection) as queries:
            client.get(path)
        print(f"\n{2 * turn_count} messages: {median(durations_ms):.0f} ms, {len(queries)} queries")


def test_plain_delta_cpu_time():
    presenter, deltas = HtmlPresenter(1), [Delta(0, "text", " word")]
    presenter.build_delta_frame(deltas)
    cpu_ms = measure_cpu_ms(lambda: [to_json(presenter.build_delta_frame(deltas)) for _ in range(1000)])
    print(f"\nA plain delta: {cpu_ms:.1f} µs")


def test_first_visit_transfer_size(create_chat, open_page):
    page = open_page(create_chat().user)
    page.wait_for_load_state("networkidle")
    sizes = page.evaluate(
        "performance.getEntries().filter(entry => 'transferSize' in entry).map(entry => entry.transferSize)"
    )
    print(f"\nFirst visit: {sum(sizes)} bytes in {len(sizes)} requests")


def test_streaming_traffic_and_long_tasks(create_chat, open_page, monkeypatch):
    build_state_frame, durations_ms = HtmlPresenter.build_state_frame, []

    def measure_state_frame(*arguments):
        frames = []
        durations_ms.append(measure_cpu_ms(lambda: frames.append(build_state_frame(*arguments))))
        return frames[0]

    monkeypatch.setattr(HtmlPresenter, "build_state_frame", measure_state_frame)
    lines = "\n".join(f"- Line {index} has **a word** and `code` in it." for index in range(300))
    for name, reply in (
        ("300 lines", MockReply(lines, chunk_size=12)),
        ("500 deltas", MockReply("word " * 500, chunk_size=5)),
    ):
        page, frames = open_chat(open_page, create_chat(ThrottledReply(reply, 0.02))), []
        page.on("websocket", lambda socket, frames=frames: socket.on("framereceived", lambda text: frames.append(text)))
        page.reload()
        page.evaluate(OBSERVE_LONG_TASKS)
        send_message(page, "Go")
        page.wait_for_selector(".answer-actions", timeout=120_000)
        traffic_summary = f"{sum(map(len, frames))} bytes in {len(frames)} frames"
        print(f"\n{name}: {traffic_summary}; tasks over 50 ms: {page.evaluate('longTasks')}")
    print("State frames, ms:", *(f"{duration_ms:.1f}" for duration_ms in durations_ms))
