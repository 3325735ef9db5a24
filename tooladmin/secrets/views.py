from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest, admin_required
from chat.core.errors import Conflict
from chat.models import Secret
from chat.web.query_parameters import get_post_data
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import get_edited_instance, redirect_after_save, render_page
from tooladmin.secrets import services
from tooladmin.secrets.forms import SecretForm


@admin_required
@accept_once
def edit_secret(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    secret = get_edited_instance(request, Secret, pk)
    form = SecretForm(get_post_data(request), instance=secret)
    if saved_secret := form.save(request.user):
        if mismatched_versions := services.find_origin_mismatches(saved_secret):
            warning = _("These tools go to another address, and fail until you change them: %s.")
            messages.warning(request, warning % services.format_tool_names(mismatched_versions))
        return redirect_after_save(request, saved_secret, "dashboard:secrets")
    return render_page(
        request,
        "secrets/secret",
        form=form,
        secret=secret,
        tool_names=secret and services.format_tool_names(services.get_versions_by_secret()[secret.name]),
    )


@admin_required
@require_POST
@accept_once
def delete_secret(request: SignedInRequest, pk: int) -> HttpResponse:
    secret = get_object_or_404(Secret, pk=pk)
    try:
        services.delete_secret(secret, request.user)
        messages.success(request, _("Deleted “%s”.") % secret)
    except Conflict as conflict:
        messages.error(request, str(conflict))
    return redirect("dashboard:secrets")
