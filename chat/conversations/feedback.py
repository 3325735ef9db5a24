"""A user's rating of a reply."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from chat.core.unicode import to_storable
from chat.models import Feedback, Message

MAX_COMMENT_CHARACTERS = 5000


def set_feedback(message: Message, helpful: bool, comment: str = "") -> Feedback:
    """Create or replace the feedback on `message`."""
    if message.role != Message.Role.ASSISTANT:
        raise ValidationError({"message": _("Only an answer can be rated.")})
    if len(comment) > MAX_COMMENT_CHARACTERS:
        error_message = _("The comment is too long: the limit is %(limit)s characters.")
        raise ValidationError({"comment": error_message % {"limit": MAX_COMMENT_CHARACTERS}})
    fields = {"helpful": helpful, "comment": to_storable(comment).strip(), "created_at": timezone.now()}
    return Feedback.objects.update_or_create(fields, message=message, conversation_id=message.conversation_id)[0]


@transaction.atomic
def delete_feedback(message: Message) -> None:
    Feedback.objects.filter(message=message).delete()
