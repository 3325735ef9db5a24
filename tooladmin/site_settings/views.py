from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from chat.accounts.access import SignedInRequest, admin_required
from chat.models import SiteSettings
from chat.web.query_parameters import get_post_data
from tooladmin.common.submissions import accept_once
from tooladmin.common.views import render_page
from tooladmin.site_settings.forms import SiteSettingsForm


@admin_required
@accept_once
def edit_settings(request: SignedInRequest) -> HttpResponse:
    form = SiteSettingsForm(get_post_data(request), instance=SiteSettings.load())
    if form.save(request.user):
        messages.success(request, _("Saved the settings."))
        return redirect("dashboard:settings")
    return render_page(request, "site_settings/settings", form=form)
