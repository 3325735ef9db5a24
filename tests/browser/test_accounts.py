from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import Group, User
from playwright.sync_api import expect

from tests.accounts.actions import NEW_PASSWORD
from tests.conftest import PASSWORD
from tests.support.oidc import build_sso_settings, register_identity

LOOPBACK = ("localhost", "127.0.0.1")
PHONE = {"viewport": {"width": 360, "height": 740}}


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_signing_in_and_out(open_page, owner):
    page = open_page(None, "/accounts/")
    page.get_by_label("Username or email").fill("owner")
    page.get_by_label("Password").fill("mistyped")
    click_button(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not correct")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Account menu").click()
    click_button(page, "Sign out")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_invited_user_signs_up(open_page, admin):
    Group.objects.create(name="Support")
    page = open_page(admin, "/dashboard/users/invitations/")
    page.get_by_label("Support").check()
    click_button(page, "Create invitation")
    guest_page = open_page(None, page.get_by_label("Invitation link").input_value(), **PHONE)
    guest_page.get_by_label("Username").fill("newcomer")
    for field in guest_page.get_by_label("Password").all():
        field.fill(NEW_PASSWORD)
    click_button(guest_page, "Create account")
    guest_page.wait_for_url("/")
    page.get_by_role("link", name="Accounts").click()
    expect(page.get_by_role("row", name="newcomer")).to_contain_text("Support")


def test_admin_password_link_resets_the_password(open_page, admin, owner):
    page = open_page(admin, f"/dashboard/users/{owner.pk}/")
    click_button(page, "Make a password link")
    click_button(page, "Reset password")
    owner_page = open_page(None, page.get_by_label("Password link").input_value())
    for field in owner_page.get_by_label("New Password").all():
        field.fill(NEW_PASSWORD)
    click_button(owner_page, "Save and sign in")
    owner_page.wait_for_url("/")
    owner.refresh_from_db()
    assert owner.check_password(NEW_PASSWORD)


def test_single_sign_on(open_page, settings, oidc_issuer):
    settings.SOCIALACCOUNT_PROVIDERS = build_sso_settings(oidc_issuer)
    settings.TOOLCHAT_OIDC_DOMAINS = ["example.test"]
    subject = register_identity(oidc_issuer, "new@example.test", email_verified=True)
    page = open_page(None, "/accounts/")
    # The provider's own page links to files on the internet, which a test must not fetch.
    page.route(lambda url: urlsplit(url).hostname not in LOOPBACK, lambda route: route.fulfill(body=""))
    click_button(page, "Continue with Company")
    page.locator("input[name=sub]").fill(subject)
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_contain_text("new@example.test")


def test_a_token_is_copied_and_revoked(open_page, owner):
    page = open_page(owner, "/accounts/tokens/", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_label("Name").fill("<b>Reports</b>")
    click_button(page, "Create token")
    click_button(page, "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == page.get_by_label("Your new token").input_value()
    page.reload()
    click_button(page, "Revoke")
    expect(page.get_by_role("dialog")).to_contain_text("<b>Reports</b>")
    page.keyboard.press("Escape")
    assert owner.api_tokens.count() == 1
    click_button(page, "Revoke")
    click_button(page.get_by_role("dialog"), "Revoke")
    expect(page.get_by_text("The token is revoked.")).to_be_visible()
    assert owner.api_tokens.count() == 0


def test_theme_and_language_preferences_override_the_browser(open_page, owner):
    page = open_page(owner, "/accounts/", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 23, 27)")
    page.get_by_label("Theme").select_option("light")
    page.get_by_label("Language").select_option("ru")
    click_button(page, "Save")
    expect(page.locator("html")).to_have_attribute("lang", "ru")
    expect(page.locator("body")).to_have_css("background-color", "rgb(253, 253, 252)")


def test_times_are_local_also_when_added_later(open_page, owner):
    page = open_page(owner, "/accounts/", timezone_id="Asia/Tokyo", locale="en-GB")
    page.evaluate("""main.insertAdjacentHTML("beforeend", '<p><time datetime="2020-03-01T20:00:00Z"></time></p>')""")
    expect(page.locator("time")).to_contain_text("2 Mar 2020, 05:00")


def test_a_failed_request_is_shown_and_keeps_the_form(open_page, owner):
    page = open_page(owner, "/accounts/tokens/")
    page.route("**/accounts/tokens/", lambda route: route.fulfill(status=429, content_type="text/plain", body="Wait."))
    page.get_by_label("Name").fill("Reports")
    click_button(page, "Create token")
    expect(page.locator(".toast")).to_have_text("Wait.")
    assert "429" in page.errors.pop()
    expect(page.get_by_label("Name")).to_have_value("Reports")


def test_expired_session_is_reported_and_keeps_the_form(open_page, owner):
    page = open_page(owner, "/accounts/tokens/")
    page.context.clear_cookies(name="sessionid")
    page.get_by_label("Name").fill("Reports")
    click_button(page, "Create token")
    expect(page.locator(".toast")).to_contain_text("You are signed out")
    expect(page.get_by_label("Name")).to_have_value("Reports")


@pytest.mark.parametrize("section", ["Users", "Groups", "Quotas"])
def test_the_dashboard_fits_a_phone(open_page, admin, section):
    User.objects.create_user("long" * 30, "long" * 15 + "@example.test")
    page = open_page(admin, "/dashboard/groups/new/", **PHONE)
    click_button(page, "Open the menu")
    page.locator("#sidebar").get_by_role("link", name=section).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(section)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
