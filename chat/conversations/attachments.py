"""Files that users attach to their questions."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from cryptography.fernet import InvalidToken
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.accounts import access
from chat.conversations.services import delete_attachments
from chat.core import signals
from chat.core.errors import Conflict
from chat.core.limits import limits
from chat.llm.history_converter import PDF_MEDIA_TYPE
from chat.models import Assistant, Attachment, Conversation
from chat.models.candidates import load_candidates
from chat.storage.file_types import TEXT

UNSENT_LIFETIME = timedelta(days=7)


def get_own_attachment(user: User, pk: int) -> Attachment:
    return get_object_or_404(Attachment.objects.filter(_build_owner_filter(user)).distinct(), pk=pk)


def get_readable_attachment(user: User, pk: int) -> Attachment:
    """Return an attachment that `user` owns or, for a reviewer, any that was sent. Otherwise raise Http404."""
    visibility_filter = _build_owner_filter(user) | (Q(messages__isnull=False) if access.is_reviewer(user) else Q())
    attachment = get_object_or_404(Attachment.objects.filter(visibility_filter).distinct(), pk=pk)
    if attachment.owner_id != user.pk:
        signals.attachment_reviewed.send(sender=Attachment, reader=user, attachment=attachment)
    return attachment


def _build_owner_filter(user: User) -> Q:
    return Q(owner=user, messages__conversation__deleted_at=None)  # also matches an unsent attachment


def build_download_response(attachment: Attachment) -> FileResponse:
    """Serve raster images inline and other types as downloads. The CSP blocks scripts in either case."""
    charset = attachment.charset or "utf-8"
    return FileResponse(
        attachment.file.open("rb"),
        as_attachment=not attachment.is_image,
        filename=attachment.name,
        content_type=f"{TEXT}; charset={charset}" if attachment.media_type == TEXT else attachment.media_type,
        headers={"Content-Security-Policy": "sandbox; default-src 'none'", "Cache-Control": "private, max-age=3600"},
    )


@transaction.atomic
def delete_unsent_attachment(attachment: Attachment) -> None:
    if attachment.messages.exists():
        raise Conflict(_("This file has been sent. It goes when its conversation is deleted."))
    delete_attachments([attachment])


@transaction.atomic
def delete_expired_attachments(**signal: Any) -> None:
    expired_attachments = Attachment.objects.filter(messages=None, created_at__lt=timezone.now() - UNSENT_LIFETIME)
    delete_attachments(expired_attachments[:200])


def get_attachment_error(assistant: Assistant, attachment: Attachment) -> str:
    """Return why the primary model of `assistant` rejects `attachment`, or an empty string."""
    if attachment.media_type == TEXT or not assistant.published:
        return ""
    with suppress(InvalidToken):  # the run reports an API key that cannot be decrypted
        for candidate in load_candidates(assistant.published.model_keys)[:1]:
            names = {"model": candidate.model.name, "file": attachment.name}
            if attachment.is_image and not candidate.model.dialect.images:
                return _("%(model)s cannot read images. Remove “%(file)s” or choose another assistant.") % names
            if attachment.media_type == PDF_MEDIA_TYPE and not candidate.model.dialect.pdfs:
                return _("%(model)s cannot read PDFs. Remove “%(file)s” or choose another assistant.") % names
    return ""


def validate_attachments(user: User, conversation: Conversation, attachment_ids: list[int]) -> list[Attachment]:
    attachment_ids = list(dict.fromkeys(attachment_ids))
    if len(attachment_ids) > limits.attachments_per_message:
        message = _("Too many files: the limit for one message is %(limit)s.")
        raise ValidationError({"attachments": message % {"limit": limits.attachments_per_message}})
    attachments_by_id = Attachment.objects.filter(_build_owner_filter(user)).in_bulk(attachment_ids)
    if len(attachments_by_id) < len(attachment_ids):
        raise ValidationError({"attachments": _("A file is no longer here. Attach it again.")})
    attachments = [attachments_by_id[pk] for pk in attachment_ids]
    if errors := [
        message for attachment in attachments if (message := get_attachment_error(conversation.assistant, attachment))
    ]:
        raise ValidationError({"attachments": errors})
    return attachments
