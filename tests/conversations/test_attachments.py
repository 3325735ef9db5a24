import base64
import io
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from PIL import Image
from rest_framework.test import APIClient

from chat.conversations import services, uploads
from chat.core import signals
from chat.core.limits import limits
from chat.models import Attachment, Provider, Run
from tests.support.chat_fixtures import wait_for_run
from tests.support.images import create_image
from tests.support.provider import MockReply

PNG = create_image()
PDF = b"%PDF-1.7\n\xe2\xe3\xcf\xd3"


def upload_file(client, data, name="notes.txt", **fields):
    return client.post("/api/attachments/", {"file": SimpleUploadedFile(name, data), **fields}, format="multipart")


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (PNG, "image/png"),
        (create_image("JPEG"), "image/jpeg"),
        (create_image("GIF"), "image/gif"),
        (create_image("WEBP"), "image/webp"),
        (PDF, "application/pdf"),
        ("\ufeffЗаказ;Сумма\r\n".encode(), "text/plain"),
        (b"<svg onload='alert(1)'/>", "text/plain"),
    ],
)
def test_type_comes_from_content_and_only_images_show_inline(create_api_client, owner, data, media_type):
    body = upload_file(create_api_client(owner), data, "Отчёт <b>.html").json()
    assert (body["name"], body["media_type"], body["size"]) == ("Отчёт <b>.html", media_type, len(data))
    response = create_api_client(owner).get(body["url"], headers={"Accept": media_type})
    assert response.getvalue() == data
    assert response["Content-Type"].startswith(media_type)
    assert response["Content-Disposition"].startswith("inline" if "image" in media_type else "attachment")
    assert response["X-Content-Type-Options"] == "nosniff" and "sandbox" in response["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("data", "expected_error"),
    [
        (PNG[:45], "damaged"),
        (b"PK\3\4\x14\0", "kind of file"),
        (b"", "empty"),
        (b"x" * 101, "too large"),
    ],
)
def test_invalid_upload_is_rejected_with_its_cause(create_api_client, owner, monkeypatch, data, expected_error):
    monkeypatch.setattr(limits, "attachment_bytes", 100)
    response = upload_file(create_api_client(owner), data, "photo.png")
    assert response.status_code == 400 and expected_error in response.json()["file"][0]
    assert not Attachment.objects.exists()


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        ("город;остаток\r\nОмск;7\r\nНижний Новгород;3\r\n", "cp1251"),
        ("город;остаток\r\nОмск;7\r\n", "utf-16"),
        ("Société;Montant\r\nCafé crème à emporter;5 €\r\nHôtel Liège;12 €\r\n", "cp1252"),
    ],
)
def test_text_is_stored_unchanged_and_decoded_for_model(create_chat, create_api_client, text, charset):
    chat = create_chat(MockReply("Seen."))
    attachment = upload_file(create_api_client(chat.user), text.encode(charset), "stock.csv").json()
    response = create_api_client(chat.user).get(attachment["url"])
    assert response.getvalue() == text.encode(charset) and text.encode(charset).decode(response.charset) == text
    chat.send_and_wait("Read", attachments=[Attachment.objects.get()])
    assert f'<file name="stock.csv">\n{text}\n</file>' in chat.script.last.get_texts("user")[0]


def test_downscaled_image_is_stored_with_matching_extension(create_api_client, owner):
    attachment = upload_file(create_api_client(owner), create_image("GIF", (9000, 90)), "chart.gif").json()
    content = create_api_client(owner).get(attachment["url"]).getvalue()
    assert (attachment["name"], attachment["media_type"], attachment["size"]) == (
        "chart.png",
        "image/png",
        len(content),
    )
    assert Image.open(io.BytesIO(content)).size == (2000, 20)


def test_storage_quota_applies_to_members_only(create_api_client, owner, admin_user, monkeypatch):
    monkeypatch.setattr(limits, "user_storage_bytes", 10)
    attachment_id = upload_file(create_api_client(owner), b"0123456789").json()["id"]
    response = upload_file(create_api_client(owner), b"more")
    assert response.status_code == 400 and "storage is full" in response.json()["file"][0]
    create_api_client(owner).delete(f"/api/attachments/{attachment_id}/")
    assert (
        upload_file(create_api_client(owner), b"more").status_code
        == upload_file(create_api_client(admin_user), b"x" * 11).status_code
        == 201
    )


def test_a_session_uploads_only_with_its_csrf_token(owner):
    client = APIClient(enforce_csrf_checks=True)
    assert upload_file(client, PNG).status_code == 401
    client.force_login(owner)
    assert upload_file(client, PNG).status_code == 403
    client.cookies["csrftoken"] = token = "a" * 32
    assert upload_file(client, PNG, csrfmiddlewaretoken=token).status_code == 201


def test_read_and_delete_permissions(create_api_client, create_conversation, owner, outsider, reviewer):
    body = upload_file(create_api_client(owner), PNG).json()
    detail_url, content_url = f"/api/attachments/{body['id']}/", body["url"]
    assert create_api_client(reviewer).get(content_url).status_code == 404
    create_conversation("Look").leaf.attachments.add(body["id"])
    create_conversation("Look again").leaf.attachments.add(body["id"])
    assert [create_api_client(user).get(content_url).status_code for user in (owner, reviewer, outsider)] == [
        200,
        200,
        404,
    ]
    assert [create_api_client(user).get(detail_url).status_code for user in (owner, reviewer, outsider)] == [
        200,
        404,
        404,
    ]
    assert [create_api_client(user).delete(detail_url).status_code for user in (owner, reviewer, outsider)] == [
        409,
        404,
        404,
    ]


def test_deleted_expired_and_erased_files_are_removed_from_storage(
    create_api_client, create_conversation, owner, transactional_db
):
    removed, expired, sent, recent = (uploads.create_attachment(owner, SimpleUploadedFile("a", PNG)) for _ in range(4))
    conversation = create_conversation("Look")
    conversation.leaf.attachments.add(sent)
    Attachment.objects.exclude(pk=recent.pk).update(created_at=timezone.now() - timedelta(days=8))

    def list_stored_attachments():
        return [
            attachment
            for attachment in (removed, expired, sent, recent)
            if default_storage.exists(attachment.file.name)
        ]

    assert create_api_client(owner).delete(f"/api/attachments/{removed.pk}/").status_code == 204
    assert list_stored_attachments() == [expired, sent, recent]
    signals.maintenance_due.send(sender=None)
    assert list_stored_attachments() == [sent, recent]
    services.delete_conversation(conversation)
    assert list_stored_attachments() == list(Attachment.objects.all()) == [recent]


def test_file_missing_from_storage_returns_404(create_api_client, owner):
    body = upload_file(create_api_client(owner), PNG).json()
    default_storage.delete(Attachment.objects.get().file.name)
    response = create_api_client(owner).get(body["url"])
    assert response.status_code == 404 and "missing" in response.json()["detail"]


@pytest.mark.parametrize(("data", "capability", "type_label"), [(PNG, "images", "images"), (PDF, "pdfs", "PDFs")])
def test_unsupported_file_type_is_rejected_before_sending(
    create_api_client, create_conversation, owner, assistant, data, capability, type_label
):
    body = upload_file(create_api_client(owner), data, "scan", assistant=assistant.pk).json()
    assert body["refusal"] == ""
    Provider.objects.update(dialect={capability: False})
    error_message = (
        create_api_client(owner).get(f"/api/attachments/{body['id']}/?assistant={assistant.pk}").json()["refusal"]
    )
    assert f"cannot read {type_label}" in error_message and "scan" in error_message
    conversation = create_conversation()
    response = create_api_client(owner).post(
        f"/api/conversations/{conversation.pk}/messages/", {"text": "", "attachments": [body["id"]]}
    )
    assert (response.status_code, response.json()) == (400, {"attachments": [error_message]})
    assert not conversation.messages.exists()


def test_files_reach_the_model_but_not_from_another_user(create_chat, create_api_client, outsider, protocol):
    chat = create_chat(MockReply("Seen."), protocol=protocol)
    client, url = create_api_client(chat.user), f"/api/conversations/{chat.conversation.pk}/messages/"
    assert (
        client.post(
            url, {"text": "", "attachments": [upload_file(create_api_client(outsider), PNG).json()["id"]]}
        ).status_code
        == 400
    )
    ids = [upload_file(client, data).json()["id"] for data in (PNG, PDF, b"Plain words")]
    run = client.post(url, {"text": "Look", "attachments": ids}).json()["run"]
    assert wait_for_run(Run(pk=run)).status == "completed"
    assert all(
        content in chat.script.last.raw for content in (base64.b64encode(PNG), base64.b64encode(PDF), b"Plain words")
    )
    assert [attachment["id"] for attachment in client.get(url).json()["results"][0]["attachments"]] == ids
