from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chat.accounts.access import SignedInRequest, admin_required
from chat.models import Quota
from chat.web.query_parameters import get_post_data
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import get_edited_instance
from tooladmin.quotas import services
from tooladmin.quotas.forms import QuotaForm


@admin_required
@accept_once
def edit_quota(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    quota = get_edited_instance(request, Quota, pk)
    form = QuotaForm(get_post_data(request), instance=quota)
    if form.save(request.user):
        messages.success(request, _("The quota is saved."))
        return redirect("dashboard:quotas")
    return render(request, "dashboard/quotas/quota.html", {"form": form, "pk": quota and quota.pk})


@admin_required
@require_POST
@accept_once
def delete_quota(request: SignedInRequest, pk: int) -> HttpResponse:
    services.delete_quota(request.user, get_object_or_404(Quota, pk=pk))
    messages.success(request, _("The quota is deleted."))
    return redirect("dashboard:quotas")
