from django import template

from tooladmin.setup import first_admin

register = template.Library()
register.simple_tag(first_admin.is_needed, name="first_admin_is_needed")
