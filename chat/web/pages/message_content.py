"""The content of a long reply or conversation that a page left out, loaded when the reader reaches it."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from chat.accounts import access
from chat.accounts.access import SignedInRequest
from chat.conversations import continuations
from chat.core import database
from chat.models import Message
from chat.web.pages import messages
from chat.web.query_parameters import get_int_parameter


@require_safe
@login_required
@database.read_snapshot()
def show_own_content(request: SignedInRequest, pk: int) -> HttpResponse:
    return render_content(request, access.get_own_message(request.user, pk), messages.CHAT_ROUTES)


def render_content(request: HttpRequest, message: Message, routes: messages.Routes) -> HttpResponse:
    """Render the whole message, its blocks from `?block=` on, or one `&segment=` of that block.

    `?next=` is the id of the message that follows it on the reader's branch.
    """
    editable = routes is messages.CHAT_ROUTES
    if message.role == Message.Role.USER:
        attachments = message.attachments.all()
        return HttpResponse(messages.render_question(message, attachments, _find_switcher(message), editable=editable))
    children = message.children.filter(pk=get_int_parameter(request, "next")).defer("native", "text")
    next_message = children.first() if continuations.is_truncated(message) else None
    calls = message.tool_calls.defer("request", "response")
    renderer = messages.ReplyRenderer(message, calls, routes, follows_cut_reply=True, next_message=next_message)
    if "segment" in request.GET:
        return HttpResponse(
            renderer.render_segment(get_int_parameter(request, "block"), get_int_parameter(request, "segment"))
        )
    if "block" in request.GET:
        return HttpResponse(renderer.render_blocks(get_int_parameter(request, "block"), editable=editable))
    is_first_reply = Message.objects.filter(pk=message.parent_id or 0, role=Message.Role.USER).exists()
    return HttpResponse(renderer.render(None if is_first_reply else _find_switcher(message), editable=editable))


def _find_switcher(message: Message) -> messages.BranchSwitcher | None:
    siblings = Message.objects.filter(conversation=message.conversation_id, parent=message.parent_id)
    return messages.BranchSwitcher.from_siblings(list(siblings.order_by("pk").values_list("pk", flat=True)), message.pk)
