"""Fragments that the chat page loads on demand."""

from django.contrib.auth.decorators import login_required
from django.db.models import Q
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe

from chat.accounts import access
from chat.accounts.access import SignedInRequest
from chat.conversations import continuations
from chat.conversations.transcript import MessageTree
from chat.core import database
from chat.models import Message, ToolCall
from chat.tools.definition import TOOL_FAILURE_STATUSES, Status
from chat.web.pages import calls, controls, sidebar
from chat.web.pages.message_list import MessageList
from chat.web.query_parameters import get_int_parameter
from chat.web.rendering.preprocessor import sanitize_text
from chat.web.responses import build_text_response


@require_safe
@login_required
@database.read_snapshot()
def list_turns(request: SignedInRequest, pk: int) -> HttpResponse:
    message_list = MessageList.from_conversation(access.get_own_conversation(request.user, pk))
    return HttpResponse(
        "".join(
            message_list.render_items(
                message_list.list_gap_items(get_int_parameter(request, "start"), get_int_parameter(request, "stop"))
            )
        )
    )


@require_safe
@login_required
def show_controls(request: SignedInRequest, pk: int) -> HttpResponse:
    context = controls.build_context(request.user, access.get_own_conversation(request.user, pk))
    return render(request, "chat/_controls.html", context)


@require_safe
@login_required
def list_conversations(request: SignedInRequest) -> HttpResponse:
    context = sidebar.build_context(
        request, get_int_parameter(request, "current"), archived=bool(get_int_parameter(request, "archived"))
    )
    return render(request, "chat/_hits.html" if "query" in context else "chat/_list.html", context)


@require_safe
@login_required
def show_call_details(request: SignedInRequest, pk: int) -> HttpResponse:
    return HttpResponse(calls.render_details(access.get_own_tool_call(request.user, pk)))


@require_safe
@login_required
def show_answer_text(request: SignedInRequest, pk: int) -> HttpResponse:
    """Return the Markdown of the current branch's replies to the question `pk`."""
    branch_index = MessageList.from_conversation(access.get_own_message(request.user, pk).conversation).branch_index
    if pk not in branch_index.path:
        raise Http404
    turn_index = branch_index.get_turn_index(branch_index.path.index(pk))
    replies = Message.objects.filter(pk__in=branch_index.get_turns(range(turn_index, turn_index + 1))[0][1:]).order_by(
        "pk"
    )
    return build_text_response(
        sanitize_text(continuations.join_text(replies.only("role", "ending", "parts").iterator(1))), 200
    )


@require_safe
@login_required
def show_writes_warning(request: SignedInRequest, pk: int) -> HttpResponse:
    """Return the warning to confirm before regenerating. It is empty unless a write call follows the question `pk`."""
    question = access.get_own_message(request.user, pk)
    descendant_ids = MessageTree(question.conversation_id).get_subtree_ids(pk)
    sent_calls = ToolCall.objects.filter(
        conversation=question.conversation_id, status__in=(Status.OK, *TOOL_FAILURE_STATUSES)
    )
    # An imported call has no version, so it counts as a write unless a read-only tool has its name.
    read_only_names = (
        access.get_available_tools(request.user).filter(published__read_only=True).values("published__name")
    )
    is_imported_write = Q(version=None) & ~Q(name__in=read_only_names)
    writes = sent_calls.filter(Q(version__read_only=False) | is_imported_write).values_list("message_id", "name")
    names = ", ".join(dict.fromkeys(name for message_id, name in writes if message_id in descendant_ids))
    warning = _("An earlier answer already ran %(tools)s. That is not undone, and a new answer may do it again.")
    return build_text_response(warning % {"tools": names} if names else "", 200)
