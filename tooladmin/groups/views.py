from django.contrib import messages
from django.contrib.auth.models import Group
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest, admin_required
from chat.core.errors import ServiceError
from chat.web.query_parameters import get_post_data
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import get_edited_instance
from tooladmin.groups import services
from tooladmin.groups.forms import GroupForm


@admin_required
@accept_once
def edit_group(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    group = get_edited_instance(request, Group, pk)
    form = GroupForm(get_post_data(request), instance=group)
    if saved_group := form.save(request.user):
        messages.success(request, _("%(name)s is saved.") % {"name": saved_group})
        return redirect("dashboard:groups")
    context = {
        "form": form,
        "name": group and group.name,
        "pk": group and group.pk,
        "restricted_objects": group and services.get_restricted_objects(group),
    }
    return render(request, "dashboard/groups/group.html", context)


@admin_required
@require_POST
@accept_once
def delete_group(request: SignedInRequest, pk: int) -> HttpResponse:
    try:
        services.delete_group(request.user, get_object_or_404(Group, pk=pk))
    except ServiceError as error:
        messages.error(request, str(error))
        return redirect("dashboard:group", pk)
    messages.success(request, _("The group is deleted."))
    return redirect("dashboard:groups")
