from django import forms
from django.contrib.auth.models import User
from django.utils.translation import gettext_lazy as _

from chat.accounts.roles import Role
from chat.llm.parts import Json
from tooladmin.common.form_fields import GroupsField
from tooladmin.common.forms import ActionForm, SavingForm
from tooladmin.users import services


class AccessForm(ActionForm):
    role = forms.ChoiceField(
        label=_("Role"),
        choices=Role.choices,
        initial=Role.MEMBER,
        help_text=_("Members chat. Reviewers also read everyone's conversations. Admins also change everything."),
    )
    groups = GroupsField(help_text="")


class UserForm(AccessForm, SavingForm):
    serializer = services.UserSerializer

    username = forms.CharField(
        label=_("Username"),
        max_length=150,
        validators=[User.username_validator],
        widget=forms.TextInput({"autocomplete": "off"}),
    )
    email = forms.EmailField(label=_("Email"), max_length=254, required=False)
    first_name = forms.CharField(label=_("First name"), max_length=150, required=False)
    last_name = forms.CharField(label=_("Last name"), max_length=150, required=False)
    is_active = forms.BooleanField(
        label=_("Active"),
        required=False,
        initial=True,
        help_text=_("Turning this off signs the user out and revokes their tokens. Their conversations are kept."),
    )

    def get_warning(self, author: User, instance: User, changes: Json) -> str:
        if instance == author and changes.get("is_active") is False:
            return str(_("This deactivates your own account. Only another admin can undo it."))
        if instance == author and "role" in changes:
            return str(_("This takes away your own admin role. Only another admin can give it back."))
        return ""
