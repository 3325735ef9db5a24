"""The chat page, for a new or an existing conversation."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from chat.accounts import access
from chat.accounts.access import SignedInRequest
from chat.conversations import services, transcript
from chat.core import database
from chat.core.errors import Conflict
from chat.core.limits import limits
from chat.models import Conversation, SiteSettings
from chat.web.pages import controls, sidebar
from chat.web.pages.branch_index import format_cursor
from chat.web.pages.message_list import MessageList
from chat.web.query_parameters import get_int_parameter


@require_safe
@never_cache
@login_required
def show_new_chat(request: SignedInRequest) -> HttpResponse:
    return _render_page(request, None, {})


@require_safe
@never_cache
@login_required
def show_conversation(request: SignedInRequest, pk: int) -> HttpResponse:
    if message_id := get_int_parameter(request, "message"):
        _switch_to_message_branch(request, pk, message_id)
    return _render_conversation(request, pk, message_id)


def _switch_to_message_branch(request: SignedInRequest, pk: int, message_id: int) -> None:
    leaf_id, tree = access.get_own_conversation(request.user, pk).leaf_id, transcript.MessageTree(pk)
    if message_id in tree.parents and message_id not in tree.get_path(leaf_id):
        try:
            services.switch_branch(access.get_own_message(request.user, message_id))
        except Conflict:
            messages.info(request, _("That message is on another branch. Open it when this answer has finished."))


@database.read_snapshot()
def _render_conversation(request: SignedInRequest, pk: int, message_id: int) -> HttpResponse:
    message_list = MessageList.from_conversation(access.get_own_conversation(request.user, pk))
    path = message_list.branch_index.path
    target_turn_index = message_list.branch_index.get_turn_index(path.index(message_id)) if message_id in path else None
    context = {
        "items": message_list.render_items(message_list.list_newest_items(target_turn_index)),
        "progress": message_list.build_progress_context(transcript.get_last_ended_attempt(message_list.conversation)),
        "run": message_list.run if message_list.is_active else None,
        "cursor": format_cursor(message_list.branch_index),
    }
    return _render_page(request, message_list.conversation, context)


def _render_page(
    request: SignedInRequest, conversation: Conversation | None, messages_context: dict[str, Any]
) -> HttpResponse:
    context = {
        **messages_context,
        **controls.build_context(request.user, conversation, get_int_parameter(request, "assistant")),
        **sidebar.build_context(
            request, conversation.pk if conversation else 0, archived=bool(conversation and conversation.archived)
        ),
        "site": SiteSettings.load(),
        "limits": limits,
    }
    return render(request, "chat/page.html", context)
