from django.http import HttpResponse
from django.views.decorators.cache import never_cache

from chat.accounts.access import SignedInRequest, admin_required
from chat.web.query_parameters import get_post_data
from tooladmin.common.submissions import accept_once
from tooladmin.invitations import services
from tooladmin.invitations.forms import InvitationForm
from tooladmin.invitations.list_page import InvitationList


@admin_required
@never_cache
@accept_once
def list_invitations(request: SignedInRequest) -> HttpResponse:
    form = InvitationForm(get_post_data(request))
    issued = form.call_service(lambda data: services.issue_invitation(request, data))
    return InvitationList(request).render_list(
        201 if issued else 200, form=InvitationForm() if issued else form, issued=issued
    )
