from django.http import HttpResponse

from chat.accounts.access import SignedInRequest, admin_required
from chat.models import Assistant
from chat.web.query_parameters import get_post_data
from tooladmin.assistants.forms import AssistantForm
from tooladmin.common.submissions import accept_once
from tooladmin.common.version_views import redirect_after_version_save
from tooladmin.common.views import get_edited_instance, render_page


@admin_required
@accept_once
def edit_assistant(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    """A new assistant starts with the tools whose ids are in `?tool=`."""
    assistant = get_edited_instance(request, Assistant, pk)
    initial = {} if assistant else {"tools": request.GET.getlist("tool")}
    form = AssistantForm(get_post_data(request), instance=assistant, initial=initial)
    if saved_assistant := form.save(request.user):
        return redirect_after_version_save(request, saved_assistant)
    return render_page(request, "assistants/assistant", form=form, versioned_object=assistant)
