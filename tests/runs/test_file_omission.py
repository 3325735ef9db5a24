import base64

import pytest
from django.core.files.base import ContentFile

from chat.conversations import uploads
from chat.core.limits import limits
from chat.runs.request_replay import replay_request
from chat.storage.file_types import FileType
from tests.support.chat_fixtures import wait_for_run
from tests.support.provider import MockError, MockReply
from tooladmin.logs import sent_requests


def create_files(chat, *names, media_type="image/png"):
    """Each file's content is its name, padded to 100 bytes."""
    contents = {name: ContentFile(name.ljust(100).encode()) for name in names}
    return [uploads.store_attachment(chat.user, name, FileType(media_type), data) for name, data in contents.items()]


def get_sent_names(request):
    """Return the names of the images whose content a Chat Completions request has."""
    parts = [part for message in request.body["messages"] for part in message["content"] if isinstance(part, dict)]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [base64.b64decode(url.partition(",")[2]).decode().strip() for url in urls]


def create_rejecting_chat(create_chat, is_rejected, rejection):
    return create_chat(*[lambda request: rejection if is_rejected(request) else MockReply("Seen.")] * 30)


def assert_replays_are_exact(chat):
    calls = chat.conversation.model_calls.select_related("assistant_version").order_by("pk")
    replays = [replay_request(call) for call in calls]
    assert [bytes(replayed.body) for replayed in replays] == [request.raw for request in chat.script.requests]
    assert all(replayed.exact for replayed in replays)


@pytest.mark.parametrize(
    ("rejection", "expected_names"),
    [
        (MockError(400, "Could not process image"), ["old", "good"]),
        (MockError(500, "Failed to load image or audio file", {"x-should-retry": "false"}), ["old", "good"]),
        (MockError(400, "Request contains an invalid argument."), ["old"]),
    ],
)
def test_rejected_file_becomes_note_for_later_turns(create_chat, rejection, expected_names):
    chat = create_rejecting_chat(create_chat, lambda request: "bad" in get_sent_names(request), rejection)
    chat.send_and_wait(attachments=create_files(chat, "old"))
    chat.send_and_wait(attachments=create_files(chat, "good", "bad"))
    assert chat.messages[-1].notices == ["file_rejected"]
    request_count = len(chat.script.requests)
    chat.send_and_wait()
    assert (len(chat.script.requests), chat.messages[-1].notices) == (request_count + 1, [])
    assert get_sent_names(chat.script.last) == expected_names
    assert any('"bad" (image/png), which you cannot read' in text for text in chat.script.last.get_texts("user"))
    assert_replays_are_exact(chat)


def test_provider_limit_on_image_count_omits_older_images(create_chat):
    chat = create_rejecting_chat(
        create_chat, lambda request: len(get_sent_names(request)) > 2, MockError(400, "Too many images")
    )
    chat.send_and_wait(attachments=create_files(chat, "first", "second"))
    chat.send_and_wait(attachments=create_files(chat, "third"))
    assert get_sent_names(chat.script.last) == ["third"]


def test_unrelated_rejection_fails_run_and_omits_no_files_later(create_chat):
    chat = create_chat(*[MockError(400, "Bad temperature")] * 2, MockReply("Seen."))
    assert wait_for_run(chat.send(attachments=create_files(chat, "photo"))).failure_detail == "Bad temperature"
    chat.send_and_wait()
    assert get_sent_names(chat.script.last) == ["photo"]


def test_file_over_context_size_is_omitted_and_history_is_retained(create_chat):
    chat = create_rejecting_chat(
        create_chat, lambda request: len(request.raw) > 50_000, MockError(400, "prompt is too long")
    )
    chat.send_and_wait("First question")
    large_file = uploads.store_attachment(chat.user, "large", FileType("text/plain"), ContentFile(b"x" * 60_000))
    chat.send_and_wait(attachments=[large_file, *create_files(chat, "small", media_type="text/plain")])
    assert b"First question" in chat.script.last.raw and b"small   " in chat.script.last.raw
    assert chat.messages[-1].notices == ["file_rejected"]


def test_old_files_are_evicted_in_batches(create_chat, monkeypatch):
    monkeypatch.setattr(limits, "history_attachment_bytes", 400)
    chat = create_chat(*[MockReply("Seen.")] * 8)
    for name in "12345678":
        chat.send_and_wait(attachments=create_files(chat, name))
    sent_names = ["".join(get_sent_names(request)) for request in chat.script.requests]
    assert sent_names == ["1", "12", "123", "1234", "45", "456", "4567", "78"]
    assert [message.notices for message in chat.messages if message.notices] == [["files_evicted"]] * 2
    assert_replays_are_exact(chat)


def test_latest_files_are_never_evicted(create_chat, monkeypatch):
    monkeypatch.setattr(limits, "history_attachment_bytes", 100)
    chat = create_chat(MockReply("Seen."), MockReply("Again."))
    chat.send_and_wait(attachments=create_files(chat, "first", "second"))
    chat.send_and_wait()
    assert get_sent_names(chat.script.last) == ["first", "second"]


def test_missing_file_fails_only_its_own_question(create_chat):
    chat = create_chat(MockReply("Seen."), MockReply("Again."))
    old_file, new_file = create_files(chat, "old", "new")
    chat.send_and_wait(attachments=[old_file])
    for attachment in (old_file, new_file):
        attachment.file.storage.delete(attachment.file.name)
    chat.send_and_wait()
    assert chat.messages[-1].notices == ["file_rejected"]
    assert wait_for_run(chat.send(attachments=[new_file])).failure == "lost_file"


def test_log_streams_body_that_is_too_large_to_inline(create_chat, create_api_client, admin, monkeypatch):
    monkeypatch.setattr(sent_requests, "MAX_LOADED_FILE_BYTES", 99)
    chat = create_chat(MockReply("Seen."))
    url = f"/api/logs/attempts/{chat.send_and_wait(attachments=create_files(chat, 'photo')).model_calls.get().pk}/"
    request = create_api_client(admin).get(url).json()["request"]
    assert request["body"] is None and request["exact"]
    assert create_api_client(admin).get(f"{url}request.json").getvalue() == chat.script.last.raw
