import pytest
from django.contrib.auth.models import Group

from chat.models import Tool
from tooladmin.models.audit import AuditEntry


def test_members_are_set_kept_on_renaming_and_audited(create_api_client, admin, owner, outsider):
    client = create_api_client(admin)
    url = "/api/groups/{id}/".format(**client.post("/api/groups/", {"name": "Sales", "members": [owner.pk]}).json())
    assert client.patch(url, {"name": "Support"}).json()["members"] == [owner.pk]
    assert client.patch(url, {"members": [outsider.pk]}).json()["members"] == [outsider.pk]
    assert AuditEntry.objects.latest("pk").detail.items() >= {"added": ["outsider"], "removed": ["owner"]}.items()
    assert client.delete(url).status_code == 204


def test_the_group_form_saves_members_and_rejects_a_duplicate_name(client, admin, owner):
    client.force_login(admin)
    client.post("/dashboard/groups/new/", {"name": "Support", "members": [owner.pk]})
    assert owner.groups.get().name == "Support"
    html = client.get(f"/dashboard/groups/{owner.groups.get().pk}/").text
    assert f'value="{owner.pk}" checked>owner' in html
    assert f'value="{admin.pk}">admin' in html
    assert "already exists" in client.post("/dashboard/groups/new/", {"name": "Support"}).text


def test_deleting_a_group_never_opens_a_tool_to_everyone(client, create_api_client, admin):
    group = Group.objects.create(name="Finance")
    Tool.objects.create(name="payroll").groups.add(group)
    client.force_login(admin)
    assert create_api_client(admin).delete(f"/api/groups/{group.pk}/").status_code == 409
    assert "who may use payroll" in client.post(f"/dashboard/groups/{group.pk}/delete/", follow=True).text
    assert Group.objects.exists()


@pytest.mark.parametrize(("page", "field"), [("groups/new", "members"), ("users/new", "groups")])
def test_an_out_of_range_id_is_a_form_error(client, admin, page, field):
    client.force_login(admin)
    assert field in client.post(f"/dashboard/{page}/", {field: "9" * 30}).context["form"].errors
