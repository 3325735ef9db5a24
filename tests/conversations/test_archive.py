import copy
import io
import json
import re
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.agent.tool_calls import classify_calls
from chat.conversations import archive, services, uploads
from chat.conversations.archive import format, importer
from chat.core.limits import limits
from chat.llm import encoding
from chat.llm.parts import Call, Native
from chat.llm.reply import Reply, Stop
from chat.llm.request import PROTOCOLS, Model, Request
from chat.models import Attachment, Conversation, Message, Run, ToolCall
from chat.runs import actions, history
from chat.tools.definition import OPEN_STATUSES
from chat.web.rendering.markdown import render_markdown
from tests.support.chat_fixtures import create_http_tool, wait_for_run
from tests.support.provider import MockCall, MockReply
from tests.tools.support import build_object_schema, build_tool

CALL = {"kind": "call", "id": "c1", "name": "weather", "arguments": '{"city":"Omsk"}', "status": "ok", "result": "-20"}
CITED_TEXT = {
    "kind": "text",
    "text": "Cold.",
    "citations": [{"url": "https://example.test/a b)", "title": "[Forecast]"}],
}
SAMPLE = {
    "format": "toolchat-conversation",
    "version": 1,
    "title": "Погода <b>",
    "leaf": 2,
    "messages": [
        {"parent": None, "role": "user", "parts": [{"kind": "text", "text": "Omsk?"}], "attachments": [0]},
        {"parent": 0, "role": "assistant", "model": "m1", "parts": [{"kind": "reasoning", "text": "Ask.\nNow."}, CALL]},
        {"parent": 1, "role": "assistant", "model": "m1", "parts": [CITED_TEXT], "created_at": "2020-01-01T10:00:00Z"},
    ],
    "attachments": [{"name": "a_b.txt", "base64": "SGk="}],
}


@pytest.fixture
def unpack_in_process(monkeypatch):
    """Skip the start of a subprocess, for tests that import many documents."""

    def run_in_process(function, source, output, *arguments, **options):
        source.seek(0)
        result = function(source, output, *arguments)
        output.flush()
        return result

    monkeypatch.setattr(importer, "run_in_subprocess", run_in_process)


def export_json(conversation):
    conversation.refresh_from_db()
    return json.loads(archive.build_export_response(conversation, "json").getvalue())


def export_markdown(conversation):
    return archive.build_export_response(conversation, "markdown").getvalue().decode()


def import_document(user, document):
    data = document if isinstance(document, bytes) else json.dumps(document).encode()
    return archive.import_conversation(user, SimpleUploadedFile("chat.json", data))


def build_modified_sample(path, value):
    document = target = copy.deepcopy(SAMPLE)
    for key in path[:-1]:
        target = target[key]
    target[path[-1]] = value
    return document


def iterate_json_paths(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from iterate_json_paths(child, (*path, key))


def test_round_trip_preserves_the_export_and_the_model_request(create_chat, create_api_client, protocol):
    reasoning_reply = MockReply("Checking.", calls=[MockCall("weather", {"city": "Omsk"})], reasoning="Think.")
    chat = create_chat(
        reasoning_reply,
        MockReply("Snow."),
        MockReply("Other branch."),
        MockReply("A"),
        MockReply("B"),
        protocol=protocol,
    )
    files = [
        uploads.create_attachment(chat.user, SimpleUploadedFile(*file)) for file in [("b", b"%PDF-\0"), ("a", b"Hi")]
    ]
    chat.send_and_wait("Погода?\0\ud800", attachments=files)
    question, _, reply = chat.messages
    chat.send_and_wait("Edited", replacing=question, attachments=files[1:])
    services.switch_branch(reply)

    client = create_api_client(chat.user)
    response = client.get(f"/api/conversations/{chat.conversation.pk}/export/json/")
    assert response["Content-Disposition"].startswith("attachment")
    form = {"file": SimpleUploadedFile("chat.json", response.getvalue())}
    imported = Conversation.objects.get(
        pk=client.post("/api/conversations/import/", form, format="multipart").json()["id"]
    )
    assert export_json(imported) == export_json(chat.conversation)
    assert imported.messages.count() == 5 and imported.messages.exclude(native="").count() == 3

    chat.send_and_wait("More")
    wait_for_run(actions.send_message(chat.user, imported, "More"))
    assert chat.script.requests[-1].raw == chat.script.requests[-2].raw
    assert len(chat.script.tool_requests) == 1


@pytest.mark.parametrize("forged_field", ["output", "origin", "signature", "parts"])
def test_forged_native_output_is_never_replayed(create_chat, forged_field):
    chat = create_chat(MockReply("Snow.", reasoning="Genuine"), MockReply("Yes."), protocol="messages")
    chat.send_and_wait()
    document = export_json(chat.conversation)
    reply = document["messages"][1]
    if forged_field == "parts":
        reply["parts"][0]["text"] = "Forged"
    else:
        reply["native"][forged_field] += " "
    wait_for_run(actions.send_message(chat.user, import_document(chat.user, document), "Sure?"))
    assert chat.script.last.kinds == ["user", "assistant", "user"]
    assert chat.script.last.get_texts("assistant") == ["Snow."]


@pytest.mark.parametrize("status", OPEN_STATUSES)
def test_open_call_is_imported_as_closed_and_never_runs(create_chat, create_api_client, status):
    chat = create_chat(MockReply("Done."))
    imported = import_document(
        chat.user, build_modified_sample(("messages", 1, "parts", 1, "status"), status) | {"leaf": 1}
    )
    call = imported.tool_calls.get()
    assert call.status == ("outcome_unknown" if status == "running" else "cancelled") and not Run.objects.exists()
    assert create_api_client(chat.user).post(f"/api/tool-calls/{call.pk}/approve/").status_code in (403, 409)
    assert wait_for_run(actions.resume_conversation(chat.user, imported)).status == "completed"
    assert chat.script.last.kinds == ["user", "call", "result"] and chat.script.tool_requests == []


def test_url_in_an_imported_question_needs_approval(create_conversation, owner):
    original = create_conversation("Read https://tram.test/28")
    web_tool = build_tool("web", build_object_schema("url"), config={"trusted_hosts": []})
    reply = Reply((Call("c1", web_tool.name, '{"url": "https://tram.test/28"}'),), Native("", ""), Stop.END, "")

    def get_call_status(conversation):
        turns = history.load_turns(conversation.pk, conversation.leaf_id)
        return classify_calls(reply, {web_tool.name: web_tool}, turns, allow_calls=True)[0].status

    assert (get_call_status(original), get_call_status(import_document(owner, export_json(original)))) == (
        "ready",
        "awaiting_approval",
    )


@pytest.mark.parametrize(
    ("document", "expected_error"),
    [
        (b"# A Markdown export", "line 1, column 1"),
        ('{"title": "Погода"}'.encode("cp1251"), "UTF-8"),
        (b"[" * 100_000, "not a conversation"),
        (build_modified_sample(("version",), 2), "another version"),
        (build_modified_sample(("leaf",), 3), "leaf"),
        (build_modified_sample(("messages", 1, "parent"), 1), "messages[1].parent"),
        (build_modified_sample(("messages", 0, "role"), "assistant"), "messages[0].parent"),
        (build_modified_sample(("messages", 0, "role"), "system"), "messages[0].role"),
        (build_modified_sample(("messages", 0, "parts"), [CALL]), "messages[0].parts[0].kind"),
        (build_modified_sample(("messages", 1, "parts", 1), {"kind": "call"}), "messages[1].parts[1].id"),
        (build_modified_sample(("messages", 0, "parts", 0, "text"), "x" * 200_001), "200000"),
        (b"PK\3\4 truncated", "ZIP archive is damaged"),
        (build_modified_sample(("attachments", 0, "base64"), "AAAA"), "attachments[0].base64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("unpack_in_process")
def test_invalid_file_is_rejected_with_its_cause(owner, assistant, document, expected_error):
    with pytest.raises(ValidationError) as error:
        import_document(owner, document)
    assert expected_error in error.value.message_dict["file"][0]
    assert not Conversation.objects.exists() and not Attachment.objects.exists()


def build_zip(entries):
    output = io.BytesIO()
    with ZipFile(output, "w", ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return output.getvalue()


def build_zip_export(content, directory=""):
    document = json.dumps(SAMPLE | {"attachments": [{"name": "a.txt", "path": "files/a.txt"}]})
    return build_zip({f"{directory}conversation.json": document, f"{directory}files/a.txt": content})


@pytest.mark.parametrize("kind", ["json", "archive"])
def test_export_with_large_shared_file_is_imported(create_conversation, owner, kind):
    content = b"%PDF-" + bytes(range(256)) * 2**16
    conversation = create_conversation("One", "Reply", "Two", "Reply", "Three")
    attachment = uploads.create_attachment(owner, SimpleUploadedFile("отчёт 1.pdf", content))
    attachment.messages.set(conversation.messages.filter(role="user"))
    data = archive.build_export_response(conversation, kind).getvalue()
    assert data.startswith(b"PK" if kind == "archive" else b"{")
    restored = Attachment.objects.filter(messages__conversation=import_document(owner, data)).distinct().get()
    assert (restored.name, restored.messages.count()) == ("отчёт 1.pdf", 3)
    with restored.file.open() as file:
        assert file.read() == content


def test_recompressed_export_is_imported_with_its_charset(owner, assistant):
    import_document(owner, build_zip_export("Нижний Новгород".encode("utf-16"), directory="chat/"))
    assert Attachment.objects.get().charset.lower() == "utf-16"


def test_damaged_image_in_export_is_restored_unchanged(owner, assistant):
    import_document(owner, build_zip_export(b"GIF89a\0"))
    assert Attachment.objects.values_list("media_type", "size").get() == ("image/gif", 7)


@pytest.mark.parametrize(
    ("limit_name", "limit", "data", "expected_error"),
    [
        ("archive_bytes", 100, json.dumps(SAMPLE).encode(), "file is too large"),
        ("archive_bytes", 5000, build_zip_export("x" * 5000), "5000"),
        ("attachment_bytes", 100, build_zip_export("x" * 101), "attachments[0].path"),
        ("archive_messages", 2, SAMPLE, "messages is 2"),
        ("archive_text_bytes", 100, SAMPLE, "text is 100"),
        ("reply_characters", 4, SAMPLE, "messages[2].parts is 4"),
        ("user_storage_bytes", 1, SAMPLE, "storage is full"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("unpack_in_process")
def test_import_over_limit_is_rejected(owner, assistant, monkeypatch, limit_name, limit, data, expected_error):
    monkeypatch.setattr(limits, limit_name, limit)
    with pytest.raises(ValidationError, match=re.escape(expected_error)):
        import_document(owner, data)
    assert not Conversation.objects.exists() and not Attachment.objects.exists()


def test_parents_are_linked_across_batches(owner, assistant, monkeypatch):
    monkeypatch.setattr(importer, "BATCH_ROW_COUNT", 1)
    assert [message["parent"] for message in export_json(import_document(owner, SAMPLE))["messages"]] == [None, 0, 1]


@pytest.mark.parametrize("error_type", [OSError, SystemExit])
def test_interrupted_import_is_hidden_and_then_deleted(create_api_client, owner, assistant, monkeypatch, error_type):
    monkeypatch.setattr(importer.time, "sleep", Mock(side_effect=error_type))
    with pytest.raises(error_type):
        import_document(owner, SAMPLE)
    monkeypatch.undo()
    assert create_api_client(owner).get("/api/conversations/").json()["results"] == []
    assert Conversation.objects.update(created_at=F("created_at") - timedelta(hours=2)) == (error_type is SystemExit)
    importer.delete_incomplete_imports()
    assert not Conversation.objects.exists() and not Attachment.objects.exists()


@pytest.mark.parametrize(
    ("tool_name", "read_only", "expects_warning"),
    [("weather", False, True), ("other", True, True), ("weather", True, False)],
)
def test_regenerating_imported_write_warns(client, owner, assistant, tool_name, read_only, expects_warning):
    create_http_tool(SimpleNamespace(api_url="http://127.0.0.1:1"), tool_name, read_only=read_only)
    question = import_document(owner, SAMPLE).messages.get(role="user")
    client.force_login(owner)
    assert ("already ran weather" in client.get(f"/c/questions/{question.pk}/writes/").text) == expects_warning


def test_format_accepts_every_message_ending():
    assert Message.Ending.values == format.ENDINGS


@pytest.mark.usefixtures("unpack_in_process")
def test_mutated_export_is_rejected_or_yields_a_valid_history(owner, assistant, create_api_client):
    invalid_values = [
        None,
        True,
        -1,
        0,
        1,
        2.0,
        10**30,
        "",
        "\0\ud800",
        "user",
        "call",
        "running",
        "0001-01-01",
        [],
        [0],
        {},
        CALL,
    ]
    client = create_api_client(owner)

    @settings(max_examples=300)
    @given(st.sampled_from(list(iterate_json_paths(SAMPLE))), st.sampled_from(invalid_values))
    def assert_import_is_safe(path, value):
        try:
            imported = import_document(owner, build_modified_sample(path, value))
        except ValidationError:
            return
        assert not ToolCall.objects.filter(status__in=OPEN_STATUSES).exists()
        for protocol in PROTOCOLS:
            assert encoding.encode_request(
                Model(1, protocol, "", "m"), Request(history.load_turns(imported.pk, imported.leaf_id))
            )
        for view in ("messages", "export/markdown", "export/json"):
            assert client.get(f"/api/conversations/{imported.pk}/{view}/").status_code == 200

    assert_import_is_safe()


def test_markdown_export_renders_every_part(owner, assistant):
    document = build_modified_sample(("messages", 1, "parts", 1, "result"), "```\n<b>")
    assert export_markdown(import_document(owner, document)).split("\n\n") == [
        r"# Погода \<b\>",
        "## You",
        r"Attached: a\_b.txt",
        "Omsk?",
        "## m1",
        "> **Reasoning**\n> \n> Ask.\n> Now.",
        "**weather** (ok)",
        '```\n{"city":"Omsk"}\n```',
        "````\n```\n<b>\n````",
        "Cold.",
        "- [\\[Forecast\\]](https://example.test/a%20b%29)\n",
    ]


def test_markdown_export_closes_an_open_code_block(create_conversation):
    html = render_markdown(export_markdown(create_conversation("Code?", "~~~\n```\n~~~\n````py\nprint(", "Go on")))
    assert html.count("You</h") == 2


def test_empty_conversation_round_trips(create_conversation, owner):
    assert import_document(owner, export_json(create_conversation())).leaf is None


def test_export_requires_the_owner_and_import_requires_authentication(
    create_api_client, create_conversation, outsider, reviewer, client
):
    url = f"/api/conversations/{create_conversation('Hi').pk}/export"
    assert (
        create_api_client(outsider).get(f"{url}/json/").status_code
        == create_api_client(reviewer).get(f"{url}/markdown/").status_code
        == 404
    )
    assert client.post("/api/conversations/import/").status_code == 401


def test_word_split_by_continue_is_joined_in_markdown_and_search(create_api_client, owner, assistant):
    def build_reply(parent, text, ending):
        return {"parent": parent, "role": "assistant", "parts": [{"kind": "text", "text": text}], "ending": ending}

    messages = [SAMPLE["messages"][0], build_reply(0, "It is Canb", "length"), build_reply(1, "erra.", "complete")]
    assert export_markdown(import_document(owner, SAMPLE | {"messages": messages})).endswith("\nIt is Canberra.\n")
    assert "Canberra" in create_api_client(owner).get("/api/conversations/search/?q=canberra").text


def test_sent_arguments_survive_an_export(owner, assistant):
    sent_arguments = '{"city": "Omsk", "days": 1}'
    conversation = import_document(
        owner, build_modified_sample(("messages", 1, "parts", 1, "sent_arguments"), sent_arguments)
    )
    assert conversation.tool_calls.get().arguments == sent_arguments
    assert export_json(conversation)["messages"][1]["parts"][1] == CALL | {"sent_arguments": sent_arguments}
