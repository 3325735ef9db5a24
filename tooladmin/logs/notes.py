"""Flags and annotations."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from chat.accounts import access
from chat.core.errors import Conflict, ServiceError
from chat.models import Conversation
from tooladmin.models.audit import AuditEntry
from tooladmin.models.review import Annotation, Flag


def lock_content(conversation_id: int) -> None:
    """Block the conversation's erasure until the transaction ends, so erasure also deletes the rows it adds."""
    if not Conversation.objects.select_for_update(no_key=True).filter(pk=conversation_id, erased=False).exists():
        raise Conflict(_("The content of this conversation has been deleted."))


@transaction.atomic
def set_flag(author: User, conversation: Conversation, flagged: bool) -> None:
    if flagged:
        lock_content(conversation.pk)
        _flag, is_changed = Flag.objects.get_or_create(conversation=conversation, defaults={"author": author})
    else:
        is_changed = Flag.objects.filter(conversation=conversation).delete()[0] > 0
    if is_changed:
        AuditEntry.record(
            author, "conversation.flagged" if flagged else "conversation.unflagged", f"#{conversation.pk}"
        )


@transaction.atomic
def add_note(author: User, conversation: Conversation, text: str, message_id: int | None = None) -> Annotation:
    lock_content(conversation.pk)
    if message_id and not conversation.messages.filter(pk=message_id).exists():
        raise ValidationError({"message": _("This conversation has no such message.")})
    return Annotation.objects.create(conversation=conversation, message_id=message_id, author=author, text=text)


def delete_note(user: User, annotation: Annotation) -> None:
    if annotation.author_id != user.pk and not access.is_admin(user):
        raise ServiceError(_("Only its author or an admin can delete a note."))
    annotation.delete()
