from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest
from chat.llm.parts import join_reasoning_parts, join_text_parts
from chat.models import Conversation, Message, ModelCall, ToolCall
from chat.runs.error_messages import FAILURE_MESSAGES
from chat.web.api.base import validate_data
from chat.web.pages import calls
from chat.web.pages.message_content import render_content
from tooladmin.logs import conversation_list, export, notes, sent_requests, transcript
from tooladmin.logs.filters import LogFilter
from tooladmin.logs.pages import review_page
from tooladmin.logs.serializers import MAX_NOTE_CHARACTERS, NoteSerializer
from tooladmin.models.review import Annotation


@review_page
def download_export(request: SignedInRequest, export_format: str) -> HttpResponseBase:
    return export.stream_export(request.user, validate_data(LogFilter, request.GET), export_format)


@review_page
def show_conversation(request: SignedInRequest, pk: int) -> HttpResponse:
    focus = validate_data(transcript.FocusSerializer, request.GET)
    with transcript.open_snapshot(request.user, pk) as conversation:
        context = {
            "conversation": conversation,
            "transcript_page": transcript.load_page(conversation, focus),
            "focus": focus,
            "assistants": conversation_list.get_assistants([conversation])[conversation.pk],
            "checks": conversation.checks.select_related("tool").order_by("pk"),
        }
        return render(request, "dashboard/logs/conversation.html", context | _build_notes_context(conversation))


@review_page
def show_attempt(request: SignedInRequest, pk: int) -> HttpResponse:
    attempt = transcript.open_step(request.user, ModelCall, pk)
    parts = sent_requests.load_output_parts(attempt)
    context = {
        "attempt": attempt,
        "sent_request": sent_requests.rebuild_request(attempt),
        "fault": FAILURE_MESSAGES.get(attempt.fault),
    }
    output = {"text": join_text_parts(parts), "reasoning": join_reasoning_parts(parts)}
    return render(request, "dashboard/logs/_attempt.html", context | output)


@review_page
def download_request_body(request: SignedInRequest, pk: int) -> HttpResponseBase:
    return sent_requests.download_body(transcript.open_step(request.user, ModelCall, pk))


@review_page
def show_call(request: SignedInRequest, pk: int) -> HttpResponse:
    return render(request, "dashboard/logs/_call.html", {"call": transcript.open_step(request.user, ToolCall, pk)})


@review_page
def show_message_content(request: SignedInRequest, pk: int) -> HttpResponse:
    return render_content(request, transcript.open_step(request.user, Message, pk), transcript.LOG_ROUTES)


@review_page
def show_call_card(request: SignedInRequest, pk: int) -> HttpResponse:
    """Render the body of a large call's card, as on the chat page."""
    return HttpResponse(calls.render_details(transcript.open_step(request.user, ToolCall, pk)))


@review_page
@require_POST
def set_flag(request: SignedInRequest, pk: int) -> HttpResponse:
    flagged = request.POST.get("flagged") == "yes"
    notes.set_flag(request.user, get_object_or_404(Conversation, pk=pk), flagged)
    return render(request, "dashboard/logs/conversation.html#flag", {"conversation": {"pk": pk, "flagged": flagged}})


@review_page
@require_POST
def add_note(request: SignedInRequest, pk: int) -> HttpResponse:
    conversation = transcript.open_conversation(request.user, pk)
    notes.add_note(request.user, conversation, **validate_data(NoteSerializer, request.POST))
    return render(request, "dashboard/logs/_sidebar.html#notes", _build_notes_context(conversation))


@review_page
@require_POST
def delete_note(request: SignedInRequest, pk: int) -> HttpResponse:
    note = get_object_or_404(Annotation, pk=pk)
    notes.delete_note(request.user, note)
    return render(request, "dashboard/logs/_sidebar.html#notes", _build_notes_context(note.conversation))


def _build_notes_context(conversation: Conversation) -> dict[str, Any]:
    return {"notes": conversation.annotations.select_related("author"), "max_note_length": MAX_NOTE_CHARACTERS}
