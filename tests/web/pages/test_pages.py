import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat.llm.parts import Call, Text
from chat.models import Run, ToolCall
from chat.runs import lifecycle
from tests.web.pages.support import insert_conversation, write_turns


@pytest.fixture
def conversation(owner, client):
    client.force_login(owner)
    return insert_conversation(owner, title="Private plans")


def add_call(conversation):
    question = lifecycle.append_message(conversation.pk, conversation.leaf_id, "user", (Text("Go"),))
    reply = lifecycle.append_message(conversation.pk, question.pk, "assistant", (Call("1", "weather", "{}"),))
    conversation.refresh_from_db()
    return ToolCall.objects.create(conversation=conversation, message=reply, name="weather", status="ok", result="1")


def test_only_the_owner_reads_any_part_of_a_chat(conversation, client, outsider, admin):
    call = add_call(conversation)
    chat_path, question_path = f"/c/{conversation.pk}/", f"/c/questions/{call.message.parent_id}/"
    paths = [
        chat_path,
        f"{chat_path}turns/",
        f"{chat_path}controls/",
        f"/c/calls/{call.pk}/",
        f"{question_path}answer/",
    ]
    paths.append(f"{question_path}writes/")
    assert {client.get(path).status_code for path in paths} == {200}
    for other_user in outsider, admin:
        client.force_login(other_user)
        assert {client.get(path).status_code for path in paths} == {404}
        assert not any("Private" in client.get(path).text for path in ("/", "/c/list/", "/c/list/?q=plans"))
    client.logout()
    assert {client.get(path).status_code for path in [*paths, "/", "/c/list/"]} == {302}


def test_query_count_is_independent_of_chat_length(conversation, client):
    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            assert client.get(f"/c/{conversation.pk}/").status_code == 200
        return len(captured)

    add_call(conversation)
    add_call(conversation)
    baseline_count = count_queries()
    for _ in range(60):
        add_call(conversation)
    assert count_queries() == baseline_count


@pytest.mark.parametrize("value", ["", "-1", "x", "²", "9" * 17, "9" * 5000])
def test_invalid_integer_parameters_are_ignored(conversation, client, value):
    write_turns(conversation, ["Hello"])
    query = dict.fromkeys(["message", "assistant", "start", "stop", "count", "current", "archived"], value)
    for path in "/", "/c/list/", f"/c/{conversation.pk}/", f"/c/{conversation.pk}/turns/":
        assert client.get(path, query).status_code == 200


def test_link_does_not_switch_branch_during_a_run(conversation, client):
    write_turns(conversation, ["Earlier"])
    earlier_leaf_id = conversation.leaf_id
    write_turns(conversation, ["Later"])
    Run.objects.create(conversation=conversation, after=conversation.leaf)
    page = client.get(f"/c/{conversation.pk}/", {"message": earlier_leaf_id}).text
    assert "on another branch" in page and "Later" in page and "Earlier" not in page


def test_nul_and_lone_surrogates_are_replaced(conversation, client):
    write_turns(conversation, ["half \ud83d and \0"], reply_text="half \ud83d")
    assert "half \ufffd and \ufffd" in client.get(f"/c/{conversation.pk}/").text
