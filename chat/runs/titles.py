"""A conversation is named after its first message, or by the model that an admin chose for that."""

import logging

from django.utils.text import Truncator

from chat.core import database, events
from chat.core.unicode import to_storable
from chat.llm.client import RetryPolicy
from chat.llm.errors import ProviderError
from chat.llm.parts import UserTurn, join_text_parts
from chat.llm.request import Request
from chat.models import Conversation, Message, ModelCall, Run, SiteSettings
from chat.models.candidates import load_candidates
from chat.runs.standalone_calls import CallRecorder

logger = logging.getLogger(__name__)

MAX_TITLE_CHARACTERS = 80
RETRY_POLICY = RetryPolicy(max_attempts=2, max_delay_seconds=5, max_idle_seconds=60)
PROMPT = "Write a title of at most six words for a chat that starts with this message, in its language. Title only."


def derive_title(text: str) -> str:
    return Truncator(" ".join(to_storable(text[: 20 * MAX_TITLE_CHARACTERS]).split())).chars(MAX_TITLE_CHARACTERS)


async def generate_title(run_id: int) -> None:
    if not (job := await database.run_read(_prepare_title_call, run_id)):
        return
    recorder, question = job
    try:
        reply = await recorder.complete(Request([UserTurn(question.text[:2000])], system=PROMPT), RETRY_POLICY)
    except ProviderError as error:
        logger.warning("The title model failed: %s", error.fault, extra={"run": run_id})
        return
    finally:
        await database.run_write(recorder.save)
    if title := derive_title(join_text_parts(reply.parts)).strip("\"'«»*#. "):
        await database.run_write(_save_title, question, title)


def _prepare_title_call(run_id: int) -> tuple[CallRecorder, Message] | None:
    site = SiteSettings.load()
    if not (site.title_provider_id and site.title_model):
        return None
    run = Run.objects.select_related("question", "conversation").get(pk=run_id)
    if (
        run.status != Run.Status.COMPLETED
        or not run.question
        or run.conversation.title != derive_title(run.question.text)
    ):
        return None
    candidates = load_candidates([(site.title_provider_id, site.title_model)])
    return (CallRecorder(candidates[0], ModelCall.Purpose.TITLE, run.user_id), run.question) if candidates else None


def _save_title(question: Message, title: str) -> None:
    """A name that the user gave meanwhile stays."""
    Conversation.objects.filter(pk=question.conversation_id, title=derive_title(question.text)).update(title=title)
    events.publish_change(question.conversation_id)
