"""Authorization rules. An object that belongs to another user raises Http404."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import AbstractBaseUser, AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404

from chat.models import Assistant, AssistantVersion, Conversation, Message, Run, Tool, ToolCall
from chat.models.compiled_queries import compile_query

type RequestUser = AbstractBaseUser | AnonymousUser
type View = Callable[..., HttpResponseBase]

REVIEW_PERMISSION = "chat.review_conversation"


class SignedInRequest(HttpRequest):
    user: User


def is_admin(user: RequestUser) -> bool:
    return isinstance(user, User) and user.is_active and user.is_superuser


def is_reviewer(user: RequestUser) -> bool:
    """Also true for admins, who have every permission."""
    return isinstance(user, User) and user.has_perm(REVIEW_PERMISSION)


def _build_role_decorator(has_role: Callable[[RequestUser], bool]) -> Callable[[View], View]:
    def decorate_view(view: View) -> View:
        @wraps(view)
        def check_role(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not has_role(request.user):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        return login_required(check_role)

    return decorate_view


admin_required = _build_role_decorator(is_admin)
reviewer_required = _build_role_decorator(is_reviewer)


def find_active_user(pk: int) -> User | None:
    return next(iter(_select_active_user(pk)), None)


@compile_query
def _select_active_user(pk: int) -> QuerySet[User]:
    return User.objects.filter(pk=pk, is_active=True).select_related("state")


def get_available_assistants(user: User) -> QuerySet[Assistant]:
    return _filter_available(Assistant, user.pk, is_admin(user))


def get_available_tools(user: User) -> QuerySet[Tool]:
    return _filter_available(Tool, user.pk, is_admin(user))


def get_published_version(user: User, assistant_id: int) -> AssistantVersion | None:
    """Return the published version of the assistant, or None if it is not available to `user`."""
    return next((assistant.published for assistant in _select_assistant(user.pk, is_admin(user), assistant_id)), None)


def filter_available_tools(user: User, tool_ids: list[int]) -> list[Tool]:
    """Return the tools in `tool_ids` that are available to `user`, ordered by primary key."""
    return _select_tools(user.pk, is_admin(user), tool_ids) if tool_ids else []


def can_call_tool(user: User, version_id: int | None) -> bool:
    """Return whether the tool is available to `user`. `version_id` need not be its published version."""
    return bool(version_id and _select_tool_id_by_version(user.pk, is_admin(user), version_id))


@compile_query
def _select_assistant(user_id: int, is_superuser: bool, pk: int) -> QuerySet[Assistant]:
    return _filter_available(Assistant, user_id, is_superuser).filter(pk=pk)


@compile_query
def _select_tools(user_id: int, is_superuser: bool, tool_ids: list[int]) -> QuerySet[Tool]:
    return _filter_available(Tool, user_id, is_superuser).filter(pk__in=tool_ids).order_by("pk")


@compile_query
def _select_tool_id_by_version(user_id: int, is_superuser: bool, version_id: int) -> QuerySet[Tool, int]:
    return _filter_available(Tool, user_id, is_superuser).filter(versions=version_id).values_list("pk", flat=True)


def _filter_available[T: (Assistant, Tool)](model: type[T], user_id: int, is_superuser: bool) -> QuerySet[T]:
    """Return the published objects that have no groups or share a group with the user."""
    published = model.objects.filter(retired_at=None, published__isnull=False).select_related("published")
    permitted = model.objects.filter(Q(groups=None) | Q(groups__user=user_id))
    return published if is_superuser else published.filter(pk__in=permitted.values("pk"))


def get_user_conversations(user: User | int) -> QuerySet[Conversation]:
    return Conversation.objects.filter(user=user, deleted_at=None)


def find_conversation(user_id: int, pk: int) -> Conversation | None:
    return next(iter(_select_conversation(user_id, pk)), None)


@compile_query
def _select_conversation(user_id: int, pk: int) -> QuerySet[Conversation]:
    return get_user_conversations(user_id).filter(pk=pk)


def get_own_conversation(user: User, pk: int) -> Conversation:
    if conversation := find_conversation(user.pk, pk):
        return conversation
    raise Http404


def get_own_message(user: User, pk: int) -> Message:
    return get_object_or_404(Message.objects.select_related("conversation"), _build_owner_filter(user), pk=pk)


def get_own_run(user: User, pk: int) -> Run:
    return get_object_or_404(Run, _build_owner_filter(user), pk=pk)


def get_own_tool_call(user: User, pk: int) -> ToolCall:
    return get_object_or_404(ToolCall, _build_owner_filter(user), pk=pk)


def _build_owner_filter(user: User) -> Q:
    return Q(conversation__user=user, conversation__deleted_at=None)
