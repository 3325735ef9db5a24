from datetime import timedelta

from django.utils import timezone

from chat.models import Conversation, Run, SiteSettings
from tests.support.provider import MockReply
from tests.tooladmin.support import LoadedForm


def test_shortening_retention_requires_confirmation(admin_client, create_chat):
    create_chat(MockReply("Hello.")).send_and_wait()
    for _click in range(2):
        admin_client.post(f"/dashboard/checks/from-run/{Run.objects.get().pk}/", {"csrfmiddlewaretoken": "one page"})
    Conversation.objects.update(updated_at=timezone.now() - timedelta(days=40))
    form = LoadedForm(admin_client, "settings")
    assert "erase now: 0. Checks that go with them: 0." in form.submit(retention_days=50).text
    earlier_key = form.response.context["form"].confirmation_key
    assert "erase now: 1. Checks that go with them: 1." in form.submit(retention_days=30, confirmed=earlier_key).text
    assert SiteSettings.load().retention_days is None
    form.confirm()
    assert SiteSettings.load().retention_days == 30
    LoadedForm(admin_client, "settings").save(retention_days=90)
