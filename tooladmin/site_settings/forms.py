from django import forms
from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _

from chat.llm.parts import Json
from chat.models import SiteSettings
from tooladmin.common.form_fields import IdField, get_provider_choices
from tooladmin.common.forms import SavingForm
from tooladmin.models.checks import Check
from tooladmin.site_settings.services import MAX_RETENTION_DAYS, SiteSettingsSerializer, get_expired_conversations


class SiteSettingsForm(SavingForm):
    serializer = SiteSettingsSerializer

    keep_deleted_conversations = forms.BooleanField(
        required=False,
        label=_("Keep deleted conversations for review"),
        help_text=_("Users are told so. Otherwise deleting removes the content and keeps only usage figures."),
    )
    retention_days = forms.IntegerField(
        required=False,
        label=_("Erase conversations after this many days"),
        help_text=_("Erasing cannot be undone. Leave this empty to keep conversations for good."),
    )
    title_provider = IdField(
        required=False, label=_("Provider"), choices=lambda: [("", _("None")), *get_provider_choices()]
    )
    title_model = forms.CharField(required=False, label=_("Model"))

    def get_warning(self, author: User, instance: SiteSettings, changes: Json) -> str:
        days = changes.get("retention_days") or 0
        if not 0 < days <= (instance.retention_days or MAX_RETENTION_DAYS):
            return ""
        conversations = get_expired_conversations(days)
        check_count = Check.objects.filter(conversation__in=conversations).count()
        message = _(
            "Older conversations will be erased for good, starting within a minute. "
            "Conversations to erase now: %(conversations)d. Checks that go with them: %(checks)d."
        )
        return message % {"conversations": conversations.count(), "checks": check_count}
