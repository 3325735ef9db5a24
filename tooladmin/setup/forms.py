import stat
from pathlib import Path
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.utils.translation import gettext_lazy as _

from chat.llm.formats import FORMATS
from chat.llm.presets import GENERIC, PRESETS, Preset
from tooladmin.common.form_fields import build_secret_input
from tooladmin.common.forms import ActionForm
from tooladmin.setup import first_admin
from tooladmin.setup.embedded.model_catalog import CUSTOM_FILE, MODEL_SPECS, QWEN

NO_AUTOCORRECT_ATTRIBUTES = {"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false"}


class AdminForm(ActionForm):
    username = forms.CharField(
        label=_("Username"),
        max_length=150,
        validators=[UnicodeUsernameValidator()],
        widget=forms.TextInput({**NO_AUTOCORRECT_ATTRIBUTES, "autocomplete": "username", "autofocus": True}),
    )
    email = forms.EmailField(label=_("Email (optional)"), required=False, max_length=254)
    password = forms.CharField(
        label=_("Password"),
        strip=False,
        widget=build_secret_input(),
        help_text=_("At least 8 characters, and not a common password."),
    )

    def save(self) -> User | None:
        """Return the admin, or None after adding errors to the form."""
        return self.call_service(
            lambda data: first_admin.create_admin(data["username"], data["email"], data["password"])
        )


class InteractiveAdminForm(AdminForm):
    """Asks for the password twice, because no other admin exists to reset a mistyped one."""

    password_confirmation = forms.CharField(label=_("Password (again)"), strip=False, widget=build_secret_input())

    def clean_password_confirmation(self) -> str:
        if self.cleaned_data["password_confirmation"] != self.data.get("password"):
            raise forms.ValidationError(_("The two passwords differ."))
        return self.cleaned_data["password_confirmation"]


class ConnectionForm(ActionForm):
    presets: list[Preset]

    preset = forms.ChoiceField()
    api_key = forms.CharField(widget=build_secret_input(), help_text=_("Stored encrypted, and never shown again."))
    base_url = forms.CharField(
        widget=forms.TextInput({**NO_AUTOCORRECT_ATTRIBUTES, "placeholder": "https://…/v1", "inputmode": "url"})
    )
    protocol = forms.ChoiceField(choices=[(key, f"/{wire_format.path}") for key, wire_format in FORMATS.items()])
    model = forms.CharField(label=_("Model"), max_length=200, widget=forms.TextInput(NO_AUTOCORRECT_ATTRIBUTES))

    def __init__(self, *args: Any, **options: Any) -> None:
        default_preset = self.presets[0]
        initial = {
            "preset": default_preset.key,
            "protocol": default_preset.protocols[0],
            "base_url": default_preset.base_url,
        }
        super().__init__(*args, initial=initial, **options)
        choices = [(preset.key, _("Other") if preset is GENERIC else preset.label) for preset in self.presets]
        self.fields["preset"] = forms.ChoiceField(label=self.fields["preset"].label, choices=choices)


class ServiceForm(ConnectionForm):
    presets = [preset for preset in PRESETS.values() if preset.needs_key]


class SelfHostedServerForm(ConnectionForm):
    presets = [preset for preset in PRESETS.values() if not preset.needs_key]

    api_key = forms.CharField(
        required=False, widget=build_secret_input(), help_text=_("Only if your server asks for one.")
    )


class EmbeddedForm(ActionForm):
    offer = forms.ChoiceField(choices=[(key, spec.title) for key, spec in MODEL_SPECS.items()], initial=QWEN.key)
    path = forms.CharField(
        label=_("Path on the server"),
        required=False,
        widget=forms.TextInput({**NO_AUTOCORRECT_ATTRIBUTES, "placeholder": "~/models/model.gguf", "class": "mono"}),
    )

    def clean_path(self) -> str:
        if self.cleaned_data.get("offer") != CUSTOM_FILE.key:
            return ""
        try:
            # File managers put quotes around a path that they copy.
            path = Path(self.cleaned_data["path"].strip("\"'")).expanduser().absolute()
            if not stat.S_ISREG(path.stat().st_mode):
                raise FileNotFoundError
            with path.open("rb") as file:
                if file.read(4) != b"GGUF":
                    raise forms.ValidationError(_("This is not a GGUF file."))
        except FileNotFoundError, NotADirectoryError:
            raise forms.ValidationError(_("There is no such file on the machine where Toolchat runs.")) from None
        except (OSError, RuntimeError) as error:
            raise forms.ValidationError(_("The file cannot be read: %s") % error) from None
        return str(path)
