"""Every page of the product, and the states of it that take a click to reach."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.test import RequestFactory
from django.urls import reverse
from playwright.sync_api import expect

from chat.accounts.public_urls import create_password_link
from tests.browser.all_pages.site import INVITATION_TOKEN
from tests.support.subprocesses import wait_until
from tests.tooladmin.tools.support import build_openapi_document
from tooladmin.setup import first_admin

LIST_ROUTES = """overview calls reliability routing log audit checks evaluations assistants tools providers secrets
users invitations groups quotas"""
FORM_ROUTES = """evaluation-new assistant-new tool-new tool-catalog import tool-mcp provider-new secret-new user_new
group_new quota_new settings setup"""
# A step's details load when it comes into view.
LOAD_ALL_STEPS = """() => {
    const pendingStep = document.querySelector("[hx-trigger=intersect]");
    pendingStep?.scrollIntoView({block: "center"});
    return !pendingStep;
}"""


@dataclass
class PageState:
    user: User | None
    path: str
    action: Callable | None = None  # takes the page
    status: int = 200


def get_dashboard_url(name, *rows):
    return reverse(f"dashboard:{name}", args=[getattr(row, "pk", row) for row in rows])


def build_click_action(selector, expected_selector):
    def run_action(page):
        page.locator(selector).first.click()
        expect(page.locator(expected_selector).first).to_be_visible()

    return run_action


def build_submit_action(field, text, expected_selector):
    def run_action(page):
        page.fill(field, text)
        page.locator(field).evaluate("field => field.form?.requestSubmit()")
        expect(page.locator(expected_selector).first).to_be_visible()

    return run_action


def expand_details(page):
    page.locator("main details").evaluate_all("elements => elements.forEach(element => element.open = true)")
    wait_until(lambda: page.evaluate(LOAD_ALL_STEPS))


def list_pre_setup_states():
    return [
        PageState(None, get_dashboard_url("setup-admin", first_admin.issue_token())),
        PageState(None, get_dashboard_url("setup-admin", "mistyped"), status=404),
        PageState(None, reverse("account_login")),
    ]


def list_empty_states(admin):
    names = "overview calls routing log checks evaluations assistants tools providers secrets groups quotas"
    return [PageState(admin, "/"), *(PageState(admin, get_dashboard_url(name)) for name in names.split())]


def list_anonymous_states(site):
    reset_link = create_password_link(
        RequestFactory().get("/", SERVER_NAME="localhost"), User.objects.get(username="user0")
    )
    pages = "account_inactive account_signup account_reset_password account_reset_password_done"
    return [
        *(PageState(None, reverse(name)) for name in pages.split()),
        PageState(None, reverse("account_login"), _submit_wrong_password),
        PageState(None, reset_link[reset_link.index("/accounts/") :]),
        PageState(None, reverse("accounts:invitation", args=["mistyped"]), status=404),
        PageState(None, reverse("accounts:invitation", args=[INVITATION_TOKEN])),
        PageState(None, "/no/such/page/", status=404),
    ]


def _submit_wrong_password(page):
    page.fill("#id_login", "member")
    build_submit_action("#id_password", "not the password", ".errorlist")(page)


def list_member_states(site):
    def get_chat_url(run):
        return reverse("chat:conversation", args=[run.conversation_id])

    paths_and_actions = [
        (f"/?assistant={site.assistant.pk}", build_click_action("[popovertarget=options]", "#options")),
        (get_chat_url(site.completed_run), expand_details),
        (get_chat_url(site.completed_run), build_submit_action("#search", "catalogue", ".hit")),
        (get_chat_url(site.waiting_run), build_click_action("#assistant-picker", "#assistants")),
        (get_chat_url(site.failed_run), build_click_action("#header-menu", "#chat-menu")),
        (reverse("accounts:preferences"), None),
        (reverse("accounts:security"), None),
        (reverse("accounts:tokens"), build_submit_action("#id_name", "Import script", "#shown-once")),
        (reverse("account_logout"), None),
        (reverse("api-docs"), build_click_action("main summary", "main details[open]")),
    ]
    return [
        *(PageState(site.member, *arguments) for arguments in paths_and_actions),
        PageState(site.member, get_dashboard_url("overview"), status=403),
    ]


def list_admin_states(site):
    paths_and_actions = [
        *((get_dashboard_url(name), None) for name in (LIST_ROUTES + " " + FORM_ROUTES).split()),
        (get_dashboard_url("overview") + "?view=table", None),
        (get_dashboard_url("log-conversation", site.completed_run.conversation_id), expand_details),
        (get_dashboard_url("log-conversation", site.failed_run.conversation_id), expand_details),
        (get_dashboard_url("check", site.check), None),
        (get_dashboard_url("evaluation", site.evaluation), expand_details),
        (get_dashboard_url("assistant", site.assistant), expand_details),
        (get_dashboard_url("assistant-versions", site.assistant), None),
        (get_dashboard_url("assistant-version", site.assistant, 1), None),
        (get_dashboard_url("tool", site.http_tool), expand_details),
        (get_dashboard_url("tool", site.shop[0]), build_click_action("#test .primary", "#outcome pre")),
        (get_dashboard_url("tool-versions", site.http_tool), None),
        (get_dashboard_url("tool-version", site.http_tool, 1), None),
        (get_dashboard_url("tool-review", site.mcp_tool), None),
        (
            get_dashboard_url("import"),
            build_submit_action("#document", json.dumps(build_openapi_document(site.script.api_url)), "[name=take]"),
        ),
        (get_dashboard_url("import"), _restore_export),
        (get_dashboard_url("provider", site.provider), expand_details),
        (get_dashboard_url("profile", site.provider, site.profile), None),
        (get_dashboard_url("profile-new", site.provider), None),
        (get_dashboard_url("secret", site.secret), None),
        (get_dashboard_url("user", site.member), None),
        (get_dashboard_url("group", site.group), None),
        (get_dashboard_url("quota", site.quota), build_submit_action("#id_user", "nobody", ".errorlist")),
        (get_dashboard_url("setup"), build_click_action(".ways summary", "#service-model")),
        (get_dashboard_url("setup-progress"), None),
    ]
    return [PageState(site.admin, *arguments) for arguments in paths_and_actions]


def _restore_export(page):
    build_submit_action("#document", page.request.get(get_dashboard_url("export")).text(), "main .notice button")(page)
    build_click_action("main .notice button", "main table")(page)
