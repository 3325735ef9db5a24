import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test.utils import CaptureQueriesContext

from chat.accounts import access
from chat.accounts.models import Invitation
from chat.models import Quota
from tests.tooladmin.support import LoadedForm
from tooladmin.models.audit import AuditEntry
from tooladmin.users import urls

RESOURCES = ["users", "invitations", "groups", "quotas"]


@pytest.mark.parametrize("page", urls.pages, ids=lambda page: page.name)
def test_pages_are_for_admins(client, outsider, reviewer, page):
    path = "/dashboard/" + str(page.pattern).replace("<int:pk>", str(outsider.pk))
    assert client.post(path).url.startswith("/accounts/login/")
    for user in (outsider, reviewer):
        client.force_login(user)
        assert (client.get(path).status_code, client.post(path).status_code) == (403, 403)


@pytest.mark.parametrize("path", [*RESOURCES, *(f"{name}/1" for name in RESOURCES), "users/1/password-link"])
def test_the_api_is_for_admins(create_api_client, outsider, reviewer, path):
    for client in (create_api_client(outsider), create_api_client(reviewer)):
        for send_request in (client.get, client.post, client.patch, client.delete):
            assert send_request(f"/api/{path}/").status_code == 403


def test_roles_decide_access_and_are_audited(create_api_client, admin, owner):
    for role, expected_access in {"admin": (True, True), "reviewer": (False, True), "member": (False, False)}.items():
        assert create_api_client(admin).patch(f"/api/users/{owner.pk}/", {"role": role}).json()["role"] == role
        user = User.objects.get(pk=owner.pk)
        assert (access.is_admin(user), access.is_reviewer(user)) == expected_access
        entry = AuditEntry.objects.latest("pk")
        assert (entry.actor, entry.subject, entry.detail) == (
            admin,
            "owner",
            {"id": owner.pk, "fields": ["role"], "role": role},
        )


def test_deactivating_ends_sessions_and_tokens(client, create_api_client, admin, owner):
    client.force_login(owner)
    create_api_client(admin).patch(f"/api/users/{owner.pk}/", {"is_active": False})
    assert client.get("/accounts/").status_code == 302
    assert create_api_client(owner).get("/api/me/").status_code == 401


def test_the_last_active_admin_cannot_be_removed(create_api_client, admin, owner):
    User.objects.create_superuser("former", is_active=False)
    client, url = create_api_client(admin), f"/api/users/{admin.pk}/"
    assert "only active admin" in client.patch(url, {"role": "reviewer"}).json()["role"][0]
    assert "only active admin" in client.patch(url, {"is_active": False}).json()["is_active"][0]
    assert client.delete(url).status_code == 409
    assert client.patch(url, {"role": "admin", "is_active": True, "first_name": "Root"}).status_code == 200
    client.patch(f"/api/users/{owner.pk}/", {"role": "admin"})
    assert client.delete(url).status_code == 204


@pytest.mark.parametrize(
    ("field", "value"), [("username", "OWNER"), ("username", "a b"), ("email", "Owner@example.test"), ("role", "boss")]
)
def test_the_form_and_the_api_reject_the_same_input(client, create_api_client, admin, owner, field, value):
    fields = {"username": "newcomer", "first_name": "Typed", "role": "member", field: value}
    client.force_login(admin)
    page = client.post("/dashboard/users/new/", fields)
    assert (
        list(page.context["form"].errors)
        == list(create_api_client(admin).post("/api/users/", fields).json())
        == [field]
    )
    assert 'value="Typed"' in page.text


def test_the_form_saves_and_shows_a_user(client, admin, owner):
    group = Group.objects.create(name="Support")
    client.force_login(admin)
    fields = {"username": "renamed", "role": "reviewer", "groups": [group.pk], "is_active": "on"}
    page = client.post(f"/dashboard/users/{owner.pk}/", fields, follow=True)
    assert (
        page.context["form"].initial.items()
        >= {"username": "renamed", "role": "reviewer", "groups": [group.pk]}.items()
    )


def test_search_matches_words_in_any_order_and_case(create_api_client, admin, owner):
    User.objects.filter(pk=owner.pk).update(first_name="Иван", last_name="O'Neil (QA)")
    users = create_api_client(admin).get("/api/users/?q=(qa иВА example.test").json()["results"]
    assert [user["username"] for user in users] == ["owner"]


@pytest.mark.parametrize(
    "path",
    [f"/api/{name}/" for name in RESOURCES]
    + [f"/dashboard/{name}/" for name in ("users", "users/invitations", "groups", "quotas")],
)
def test_the_query_count_is_independent_of_the_row_count(client, admin, path):
    def add_rows_and_count_queries(names):
        for name in names:
            group = Group.objects.create(name=name)
            Quota.objects.create(user=group.user_set.create(username=name), tokens_per_day=1)
            Invitation.objects.create(invited_by=admin, digest=name).groups.add(group)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).status_code == 200
        return len(queries)

    client.force_login(admin)
    assert add_rows_and_count_queries("a") == add_rows_and_count_queries("bcdefg")


@pytest.mark.parametrize("changes", [{"role": "member"}, {"is_active": []}])
def test_removing_ones_own_access_needs_confirmation(admin_client, admin, changes):
    User.objects.create_superuser("second")
    form = LoadedForm(admin_client, f"users/{admin.pk}")
    assert "Only another admin" in form.submit(**changes).text
    assert access.is_admin(User.objects.get(pk=admin.pk))
    assert form.confirm()["Location"] == "/"
    assert not User.objects.filter(pk=admin.pk, is_active=True, is_superuser=True)
