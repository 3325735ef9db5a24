from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from tooladmin.common.form_fields import IdsField
from tooladmin.common.forms import SavingForm
from tooladmin.groups import services


class CheckboxListWidget(forms.CheckboxSelectMultiple):
    """Django renders three templates for each checkbox, which takes a second once there are thousands."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        selected_values = set(self.format_value(value) or [])
        checkbox_template = '<label><input type="checkbox" name="{}" value="{}"{}>{}</label>'
        rows = ((name, key, " checked" if str(key) in selected_values else "", label) for key, label in self.choices)
        return format_html_join("", checkbox_template, rows)


class GroupForm(SavingForm):
    serializer = services.GroupSerializer
    set_fields = ("members",)

    name = forms.CharField()
    members = IdsField(
        label=_("Members"),
        choices=lambda: User.objects.order_by("username").values_list("pk", "username"),
        widget=CheckboxListWidget,
    )
