from django import forms
from django.utils.translation import gettext_lazy as _

from tooladmin.users.forms import AccessForm


class InvitationForm(AccessForm):
    email = forms.EmailField(
        label=_("Email"),
        max_length=254,
        required=False,
        help_text=_("Optional. Whoever opens the link can make one account with it."),
    )
