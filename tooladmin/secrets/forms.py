from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from tooladmin.common.form_fields import build_secret_input
from tooladmin.common.forms import SavingForm
from tooladmin.secrets.services import SecretSerializer


class SecretForm(SavingForm):
    serializer = SecretSerializer
    secret_fields = {"value": "sealed_value"}

    name = forms.CharField(help_text=_("Tools refer to it by this name."))
    origin = forms.CharField(
        label=_("Sent only to"),
        widget=forms.TextInput({"placeholder": "https://api.example.org"}),
        help_text=_("For OAuth, give the token server's address, a space, then the API's."),
    )
    value = forms.CharField(
        label=_("Value"), widget=build_secret_input(), help_text=_("Stored encrypted and never shown.")
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance:
            self.fields["value"].required = False
            self.fields["value"].help_text = _("Leave this empty to keep the stored value.")

    def get_payload(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_payload().items() if value}
