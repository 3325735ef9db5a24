from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts import identity, sso
from chat.accounts.access import SignedInRequest, admin_required
from chat.core.errors import ServiceError
from chat.web.query_parameters import get_post_data
from tooladmin.common import persistence
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import get_edited_instance
from tooladmin.users import services
from tooladmin.users.forms import UserForm


@admin_required
@accept_once
def edit_user(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    user = get_edited_instance(request, User, pk)
    form = UserForm(get_post_data(request), instance=user)
    if saved_user := form.save(request.user):
        messages.success(request, _("%(name)s is saved.") % {"name": saved_user})
        has_lost_access = saved_user == request.user and not (saved_user.is_active and saved_user.is_superuser)
        return redirect("chat:home") if has_lost_access else redirect("dashboard:user", saved_user.pk)
    context = {"form": form, "account": user, "has_sso": user and sso.is_connected(user)}
    return render(request, "dashboard/users/user.html", context)


@admin_required
@require_POST
def issue_password_link(request: SignedInRequest, pk: int) -> HttpResponse:
    context = {
        "label": _("Password link"),
        "value": services.issue_password_link(request, get_object_or_404(User, pk=pk)),
        "advice": _("Pass it on privately. It works once, for 24 hours."),
    }
    return render(request, "partials/shown_once.html", context)


@admin_required
@require_POST
def verify_user(request: SignedInRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(User, pk=pk)
    if (field := request.POST.get("field", "")) not in identity.VERIFIABLE_FIELDS:
        raise BadRequest(f"field must be one of {identity.VERIFIABLE_FIELDS}.")
    persistence.save_instance(services.UserSerializer, request.user, {f"{field}_verified": True}, user)
    messages.success(request, _("%(value)s is verified.") % {"value": getattr(user, field)})
    referrer = request.headers.get("Referer", "")
    is_local = url_has_allowed_host_and_scheme(referrer, request.get_host())
    return HttpResponseRedirect(referrer) if is_local else redirect("dashboard:user", pk)


@admin_required
@require_POST
@accept_once
def delete_user(request: SignedInRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(User, pk=pk)
    try:
        services.delete_user(request.user, user)
    except ServiceError as error:
        messages.error(request, str(error))
        return redirect("dashboard:user", pk)
    messages.success(request, _("%(name)s is deleted, with all their data.") % {"name": user})
    return redirect("dashboard:users")
