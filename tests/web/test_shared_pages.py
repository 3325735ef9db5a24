import re

from django.conf import settings
from django.template.loader import render_to_string
from django.test import Client, RequestFactory
from django.views.defaults import server_error


def test_every_icon_that_a_template_names_exists():
    defined_icons = set(re.findall(r'<symbol id="(.+?)"', (settings.STATICFILES_DIRS[0] / "icons.svg").read_text()))
    templates = "".join(path.read_text() for path in settings.TEMPLATES[0]["DIRS"][0].rglob("*.html"))
    used_icons = set(re.findall(r'{% (?:icon|nav_link "\S+") "(.+?)"', templates))
    assert used_icons and used_icons - defined_icons == set()


def test_error_pages_state_the_cause(client, owner):
    client.force_login(owner)
    assert "Page not found" in client.get("/nowhere/").text
    assert "may not open this page" in client.get("/dashboard/users/").text
    assert "This form has expired" in Client(enforce_csrf_checks=True).post("/accounts/login/").text
    assert "Something went wrong" in server_error(RequestFactory().get("/")).text


def test_the_sidebar_shows_configuration_to_admins_only(rf, admin, reviewer):
    def render_sidebar(user):
        request = rf.get("/dashboard/users/1/")
        request.user = user
        return render_to_string("dashboard/base.html", request=request)

    assert 'aria-current="page" href="/dashboard/users/"' in render_sidebar(admin)
    assert "/dashboard/users/" not in render_sidebar(reviewer)
