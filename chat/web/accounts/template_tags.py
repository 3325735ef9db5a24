from django import template
from django.conf import settings

from chat.accounts import identity, roles, sso

register = template.Library()
register.simple_tag(sso.get_provider_name, name="sso_name")
register.filter("role", roles.get_role)
register.filter("is_verified", identity.is_verified)


@register.simple_tag
def is_signup_open() -> bool:
    return settings.TOOLCHAT_OPEN_SIGNUP
