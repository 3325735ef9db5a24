"""The forms that tools and assistants share."""

from typing import Any, ClassVar

from django import forms
from django.contrib.auth.models import User
from django.utils.translation import gettext as _

from chat.llm.parts import Json
from tooladmin.common import versions
from tooladmin.common.form_fields import build_secret_input
from tooladmin.common.forms import ActionForm, SavingForm


class VersionedForm(SavingForm):
    serializer: ClassVar[type[versions.VersionedSerializer]]

    def get_values(self, instance: Any) -> Json:
        return super().get_values(instance) | self.serializer.get_draft_relations(instance)

    def save_changes(self, author: User, payload: Json, **context: Any) -> Any:
        payload = payload | {"publish": self.data.get("publish") != "false"}
        return super().save_changes(author, payload, defer_groups=True, **context)

    def get_warning(self, author: User, instance: Any, changes: Json) -> str:
        version = versions.get_latest_version(instance)
        if not changes["publish"] or version == instance.published or version.number == self.baseline.get("version"):
            return ""
        message = _("%(author)s has saved a draft since you opened this page. Publishing includes its changes.")
        return message % {"author": version.author or _("Someone")}


class PublishForm(ActionForm):
    based_on = forms.IntegerField(required=False, widget=forms.HiddenInput)
    secret_value = forms.CharField(required=False, widget=build_secret_input())
