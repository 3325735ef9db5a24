from typing import Any

from allauth.account import forms as allauth
from allauth.core import context
from django import forms
from django.conf import settings
from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _

from chat.accounts import invitations
from chat.accounts.models import Profile

DUPLICATE_EMAIL_MESSAGE = _("Another account has this email address.")


class MinimalHintsForm(forms.Form):
    """Removes allauth's placeholders, which repeat the labels, and shortens its list of password rules."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            field.widget.attrs.pop("placeholder", None)
            field.help_text = _("At least 8 characters, and not a common password.") if name == "password1" else ""


class LoginForm(MinimalHintsForm, allauth.LoginForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["login"].label = _("Username or email")
        self.fields["login"].widget.attrs.update(autofocus=True, autocomplete="username", autocapitalize="none")


class SignupForm(MinimalHintsForm, allauth.SignupForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.invitation = invitations.get_session_invitation(context.request)
        if self.invitation and self.invitation.email:
            self.initial["email"] = self.invitation.email
            self.fields["email"].label = _("Email")
            self.fields["email"].disabled = True

    def validate_unique_email(self, value: str) -> str:
        if invitations.find_user_by_email(value):
            raise forms.ValidationError(DUPLICATE_EMAIL_MESSAGE)
        return value


class ChangePasswordForm(MinimalHintsForm, allauth.ChangePasswordForm):
    pass


class ResetPasswordForm(MinimalHintsForm, allauth.ResetPasswordForm):
    pass


class NewPasswordForm(MinimalHintsForm, allauth.ResetPasswordKeyForm):
    pass


class NameForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ["first_name", "last_name"]

    def save(self, commit: bool = True) -> User:
        # Saving every field could overwrite a concurrent change by an admin.
        self.instance.save(update_fields=self.Meta.fields)
        return self.instance


class ProfileForm(forms.ModelForm):
    language = forms.ChoiceField(
        label=_("Language"), required=False, choices=[("", _("Same as the browser")), *settings.LANGUAGES]
    )
    theme = forms.ChoiceField(
        label=_("Theme"), required=False, choices=[("", _("Same as the device")), *Profile.Theme.choices]
    )

    class Meta:
        model = Profile
        fields = ["language", "theme"]


class TokenForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=100, help_text=_("What will use it, so that you know later."))
