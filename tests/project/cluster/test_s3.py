import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from chat.conversations import uploads
from tests.support.chat_fixtures import wait_for_run
from tests.support.subprocesses import find_free_port


@pytest.fixture
def use_unreachable_bucket(settings, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    endpoint_options = {"endpoint_url": f"http://127.0.0.1:{find_free_port()}", "region_name": "test", "proxies": {}}
    options = {"bucket_name": "uploads", "access_key": "test", "secret_key": "test", **endpoint_options}
    storages = {"default": {"BACKEND": "chat.storage.s3.S3UploadStorage", "OPTIONS": options}}
    return lambda: setattr(settings, "STORAGES", settings.STORAGES | storages)


def test_unreachable_bucket_is_reported_to_the_user(create_chat, create_api_client, owner, use_unreachable_bucket):
    chat, client = create_chat(), create_api_client(owner)
    attachment = uploads.create_attachment(owner, SimpleUploadedFile("note.txt", b"Words"))
    use_unreachable_bucket()

    upload_response = client.post(
        "/api/attachments/", {"file": SimpleUploadedFile("more.txt", b"Words")}, format="multipart"
    )
    download_response = client.get(f"/api/attachments/{attachment.pk}/content/")
    send_response = client.post(
        f"/api/conversations/{chat.conversation.pk}/messages/", {"text": "Go", "attachments": [attachment.pk]}
    )

    for response in (upload_response, download_response):
        assert (response.status_code, "storage for attachments" in response.json()["detail"]) == (503, True)
    assert wait_for_run(chat.conversation.runs.get(pk=send_response.json()["run"])).failure == "uploads"
