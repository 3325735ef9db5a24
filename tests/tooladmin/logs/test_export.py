import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat.conversations import services
from chat.models import Conversation, Feedback, Message, ToolCall
from chat.runs import actions
from tests.support.chat_fixtures import WEATHER_SCHEMA, wait_for_run
from tests.support.history_generator import generate_history
from tests.support.provider import MockReply
from tooladmin.logs import export
from tooladmin.logs.export import spreadsheet


def download_export(client, kind, prefix="/dashboard/log", **filter_values):
    response = client.get(f"{prefix}/export.{kind}", filter_values)
    assert response.streaming
    text = response.getvalue().decode("utf-8-sig")
    if kind == "csv":
        return list(csv.DictReader(io.StringIO(text, newline="")))
    return [json.loads(line) for line in text.split("\n")[:-1]]


def test_jsonl_is_a_chat_completions_request_for_each_branch(chat, reviewer_client, admin, create_api_client):
    call = chat.calls[0]
    Feedback.objects.create(message=chat.messages[-1], conversation=chat.conversation, helpful=False, comment="No.")
    create_api_client(admin).patch(f"/api/tools/{chat.tool.pk}/", {"description": "Edited."})
    chat.script.add(MockReply("Second try."))
    wait_for_run(actions.regenerate_reply(chat.user, chat.messages[-1]))

    first, second = download_export(reviewer_client, "jsonl")
    function = {"name": "weather", "arguments": '{"city": "Omsk"}'}
    calls = [{"id": f"call_{call.pk}", "type": "function", "function": function}]
    assert first["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Weather in Omsk?"},
        {"role": "assistant", "content": None, "reasoning_content": "The tool knows.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": f"call_{call.pk}", "content": call.result},
        {"role": "assistant", "content": "Snow in Omsk."},
    ]
    declaration = {"name": "weather", "description": "Current weather in a city.", "parameters": WEATHER_SCHEMA}
    assert first["tools"] == [{"type": "function", "function": declaration}]
    assert second["tools"][0]["function"]["description"] == "Edited."
    assert [feedback["rating"] for feedback in first["metadata"]["feedback"]] == ["down"]
    assert [line["metadata"]["current_branch"] for line in (first, second)] == [False, True]


def test_csv_has_a_row_for_each_message_and_call_and_no_formula(chat, reviewer, create_api_client):
    chat.script.add(MockReply("-2+3"))
    chat.send_and_wait('=HYPERLINK("x")\n"quoted", too')
    rows = download_export(create_api_client(reviewer), "csv", "/api/logs")
    assert [(row["role"], row["text"] or row["tool"], row["cost"]) for row in rows] == [
        ("user", "Weather in Omsk?", ""),
        ("assistant", "", "0.25"),
        ("tool", "weather", ""),
        ("assistant", "Snow in Omsk.", "0.5"),
        ("user", '\'=HYPERLINK("x")\n"quoted", too', ""),
        ("assistant", "'-2+3", ""),
    ]


def test_csv_continues_a_long_value_in_further_rows(chat, reviewer_client):
    text = "a" + "🙂я" * 25_000
    chat.script.add(MockReply("Read."))
    chat.send_and_wait(text)
    *_, first, second, third, reply = download_export(reviewer_client, "csv")
    assert first["text"] + second["text"] + third["text"] == text
    assert [row["part"] for row in (first, second, third, reply)] == ["1", "2", "3", "1"]
    assert first["message"] == third["message"] and not third["time"]


def test_no_formula_appears_where_the_separator_is_a_semicolon():
    assert spreadsheet.split_into_cells("a;=1+1\n- item\n-SUM(A1); @x") == ["a;'=1+1\n- item\n'-SUM(A1);' @x"]


@given(st.text(st.sampled_from("=+-@ \t\r\n\0\"',;a＝\ud800🙂")), st.sampled_from([1, 20_000]))
def test_no_cell_can_be_a_formula_or_overflow(text, repeat):
    for cell in spreadsheet.split_into_cells(text * repeat):
        assert not cell.lstrip().startswith(tuple("=+-@＝")) and not cell.startswith(("\t", "\r"))
        assert len(cell.encode("utf-16-le")) // 2 <= 32_767


def test_an_export_contains_the_matching_conversations_except_erased_ones(db, reviewer_client, monkeypatch):
    monkeypatch.setattr(export, "IDS_PER_QUERY", 25)
    generate_history(70, days=5)
    services.erase_conversations([3])
    rows = download_export(reviewer_client, "csv", before=5)
    assert len(rows) == Message.objects.count() + ToolCall.objects.exclude(conversation=3).count()
    filter_values = {"q": "refund", "status": "ok", "model": "atlas-large"}
    listed_ids = {
        entry.conversation.pk for entry in reviewer_client.get("/dashboard/log/", filter_values).context["rows"]
    }
    assert 0 < len(listed_ids) < 50
    assert {
        line["metadata"]["conversation"] for line in download_export(reviewer_client, "jsonl", **filter_values)
    } == listed_ids


@pytest.mark.parametrize("kind", export.FORMATS)
def test_memory_does_not_grow_with_the_export(db, reviewer, kind):
    def measure_export():
        tracemalloc.start()
        size = sum(map(len, export.stream_export(reviewer, {}, kind)))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size, peak_bytes

    generate_history(400, days=5)
    full_size, full_peak = measure_export()
    Conversation.objects.filter(pk__gt=80).update(erased=True)
    part_size, part_peak = measure_export()
    assert full_size > 4 * part_size and full_peak < 2 * part_peak
