from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _

from chat.accounts.usernames import find_user
from chat.core.field_errors import FieldPath
from tooladmin.common.form_fields import IdField, get_group_choices
from tooladmin.common.forms import SavingForm
from tooladmin.quotas import services


class QuotaForm(SavingForm):
    serializer = services.QuotaSerializer

    user = forms.CharField(label=_("Username"), required=False, widget=forms.TextInput({"autocomplete": "off"}))
    group = IdField(label=_("Group"), required=False, choices=lambda: [("", "—"), *get_group_choices()])
    pooled = forms.BooleanField(
        label=_("One shared allowance"),
        required=False,
        help_text=_("Otherwise each person has the full allowance to themselves."),
    )
    messages_per_minute = forms.IntegerField(label=_("Messages per minute"), required=False, min_value=0)
    tokens_per_day = forms.IntegerField(label=_("Tokens per day"), required=False, min_value=0)
    tokens_per_month = forms.IntegerField(label=_("Tokens per month"), required=False, min_value=0)
    cost_per_day = forms.DecimalField(label=_("Cost per day"), required=False)
    cost_per_month = forms.DecimalField(label=_("Cost per month"), required=False)
    currency = forms.ChoiceField(
        label=_("Currency"),
        required=False,
        choices=lambda: [("", "—"), *((name, name) for name in services.get_provider_currencies())],
        help_text=_("Only costs in this currency count."),
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["user"] = self.instance and self.instance.user

    def clean_user(self) -> int | None:
        if not (username := self.cleaned_data["user"]):
            return None
        if not (user := find_user(username)):
            raise forms.ValidationError(_("Nobody has this username."))
        return user.pk

    def format_value(self, path: FieldPath, value: Any) -> list[str]:
        return super().format_value(path, User.objects.filter(pk=value).first() if path == ("user",) else value)
