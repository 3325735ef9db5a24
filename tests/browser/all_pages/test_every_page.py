"""Each page is accessible in both themes, and fits a small phone in Russian, whose words are the longer."""

from urllib.parse import urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.contrib.auth.models import User
from django.urls import URLResolver, get_resolver, resolve

from tests.browser.all_pages import page_states
from tests.browser.all_pages.site import populate_site
from tests.tools.test_mcp import url  # noqa: F401
from tooladmin.setup.embedded import model_catalog
from tooladmin.setup.embedded.model_manager import manager
from tooladmin.setup.embedded.supervisor import ModelSupervisor, Progress

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
# All axe rules run once. These run again, because their result depends on the theme or the width.
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
LAYOUT_RULES = ["scrollable-region-focusable", "button-name", "link-name"]
FIND_VIOLATIONS = """async (rules) => {
    const {violations} = await axe.run({...(rules && {runOnly: rules}), resultTypes: ["violations"], preload: false});
    return violations.filter(({impact}) => ["serious", "critical"].includes(impact))
        .map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}"""
# The chat has its own scroll container.
MEASURE_OVERFLOW = """() => Math.max(...[...document.querySelectorAll("html, .scroller")]
    .map((box) => box.scrollWidth - box.clientWidth))"""

# Fragments, downloads and the targets of forms.
NON_PAGE_ROUTES = """
    turns list controls call answer-text writes openid_connect_login openid_connect_callback revoke_token
    provider-test provider-retire provider-models profile-delete assistant-retire tool-retire secret-delete export
    restore tool-check tool-test tool-try log-csv log-jsonl log-flag log-notes log-note-delete log-attempt log-request
    log-call log-call-card check-new check-delete evaluation-control tool-checks assistant-checks user_password_link
    user_verify send_confirmation confirm_email message-content log-message-content
    user_delete bulk-action group_delete quota_delete setup-test setup-models setup-cancel
"""


def list_non_api_routes(resolver):
    for pattern in resolver.url_patterns:
        if not str(pattern.pattern).startswith("api/"):
            yield from list_non_api_routes(pattern) if isinstance(pattern, URLResolver) else [pattern.name]


def find_violations(page):
    page.evaluate(AXE_SCRIPT)
    violations = page.evaluate(FIND_VIOLATIONS)
    page.emulate_media(color_scheme="dark")
    violations += [f"dark: {violation}" for violation in page.evaluate(FIND_VIOLATIONS, COLOUR_RULES)]
    page.set_viewport_size(PHONE)
    violations += [f"phone: {violation}" for violation in page.evaluate(FIND_VIOLATIONS, LAYOUT_RULES)]
    if overflow_pixels := page.evaluate(MEASURE_OVERFLOW):
        violations.append(f"phone: {overflow_pixels} px too wide")
    return violations


@pytest.fixture
def check_pages(open_page):
    """`check_pages(states)` asserts that no state has violations, and returns the route names."""
    pages = {}

    def open_state(state):
        if state.user not in pages:
            pages[state.user] = open_page(state.user, "about:blank", locale="ru", reduced_motion="reduce")
        page = pages[state.user]
        page.emulate_media(color_scheme="light")
        page.set_viewport_size(DESKTOP)
        assert page.goto(state.path).status == state.status, state.path
        assert page.get_attribute("html", "lang") == "ru"
        if state.action:
            state.action(page)
        return page

    def check_states(states):
        assert [
            f"{state.path} {violation}" for state in states for violation in find_violations(open_state(state))
        ] == []
        return {resolve(urlsplit(state.path).path).url_name for state in states if state.status == 200}

    return check_states


def test_all_pages_pass_checks(check_pages, model_server, create_api_client, url, monkeypatch):  # noqa: F811
    visited_routes = check_pages(page_states.list_pre_setup_states())
    first_admin = User.objects.create_superuser("first", password="password")
    visited_routes |= check_pages(page_states.list_empty_states(first_admin))

    site = populate_site(model_server.create_script(), create_api_client, url)
    supervisor = ModelSupervisor(
        model_catalog.QWEN, "", "", print, progress=Progress("downloading", 800_000_000, 2_300_000_000)
    )
    monkeypatch.setattr(manager, "candidate", supervisor)
    visited_routes |= check_pages(
        page_states.list_anonymous_states(site)
        + page_states.list_member_states(site)
        + page_states.list_admin_states(site)
    )
    assert set(list_non_api_routes(get_resolver())) - visited_routes == set(NON_PAGE_ROUTES.split())
