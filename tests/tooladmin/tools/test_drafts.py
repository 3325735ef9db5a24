"""A draft or a re-import leaves what is published as it is."""

import json

import pytest
from django.contrib.auth.models import Group

from chat.models import Assistant, Secret, Tool
from tests.tooladmin.conftest import ORIGIN, OTHER_ORIGIN
from tests.tooladmin.support import LoadedForm
from tests.tooladmin.tools.support import build_form_data, build_openapi_document
from tooladmin.common import diff, versions

SECURITY = {"security": [{"key": []}], "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}}


def get_live_secret(name="weather"):
    [credential] = Secret.load_for_tool(Tool.objects.get(name=name).published.definition).values()
    return credential.origin, credential.value


@pytest.fixture
def path(admin_api):
    tool = admin_api.add("tools", config={"method": "GET", "url": ORIGIN, "secret": "key"}, secret_value="live")
    return f"tools/{tool['id']}"


@pytest.mark.parametrize("url", [ORIGIN, OTHER_ORIGIN])
def test_a_drafts_secret_applies_on_publishing(admin_api, admin_client, path, url):
    LoadedForm(admin_client, path).save(http__url=url, http__secret_value="next", publish="false")
    assert get_live_secret() == (ORIGIN, "live")
    admin_api.post(f"{path}/versions/2/publish")
    assert get_live_secret() == (url, "next")
    admin_api.post(f"{path}/versions/1/publish")
    assert get_live_secret() == (ORIGIN, "live")


@pytest.mark.parametrize(("version", "applies"), [(2, True), (1, False)])
def test_a_drafts_assistants_and_groups_apply_only_if_it_is_published(admin_api, admin_client, path, version, applies):
    def get_live_state():
        return Assistant.objects.get().published.tools, admin_api.get(path)["groups"]

    tool_id, group = Tool.objects.get().pk, Group.objects.create(name="Staff")
    admin_api.add("assistants", tools=[tool_id])
    LoadedForm(admin_client, path).save(assistants=[], groups=[group.pk], publish="false")
    assert get_live_state() == ([tool_id], [])
    assert "assistants" not in LoadedForm(admin_client, path).values
    assert "Publishing removes it from: Helper" in admin_client.get(f"/dashboard/{path}/versions/").text
    admin_api.post(f"{path}/versions/{version}/publish")
    assert get_live_state() == (([], [group.pk]) if applies else ([tool_id], []))
    LoadedForm(admin_client, path).save(description="Later")
    assert get_live_state() == (([], [group.pk]) if applies else ([tool_id], []))


def test_a_draft_whose_group_was_deleted_is_not_published_to_everyone(admin_api, admin_client, path):
    group = Group.objects.create(name="Staff")
    LoadedForm(admin_client, path).save(groups=[group.pk], publish="false")
    group.delete()
    assert "groups" in admin_api.post(f"{path}/versions/2/publish", 400)
    LoadedForm(admin_client, path).save()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_rollback_after_a_host_change_asks_for_the_secret(admin_api, admin_client, path, is_shared):
    config = {"method": "GET", "url": OTHER_ORIGIN, "secret": "key"}
    admin_api.patch(path, config=config, secret_value="moved")
    if is_shared:
        admin_api.add("tools", name="other", config=config)
    form = LoadedForm(admin_client, f"{path}/versions/1")
    assert 'name="secret_value"' in form.submit().text
    form.save(secret_value="live")
    assert get_live_secret() == (ORIGIN, "live")
    assert not is_shared or get_live_secret("other") == (OTHER_ORIGIN, "moved")


def test_a_read_only_post_tool_is_reset_when_its_url_changes(admin_api, admin_client):
    tool = admin_api.add("tools", config={"method": "POST", "url": f"{ORIGIN}/search"}, read_only=True)
    path = f"tools/{tool['id']}"
    LoadedForm(admin_client, path).save(description="Searches.")
    assert admin_api.get(path)["read_only"]
    LoadedForm(admin_client, path).save(http__url=f"{ORIGIN}/orders/delete")
    assert admin_api.get(path).items() >= {"read_only": False, "needs_approval": True}.items()
    assert "safety settings were reset" in admin_client.get(f"/dashboard/{path}/").text


def test_a_reimport_is_a_draft_that_keeps_the_admins_config(admin_api):
    document = json.dumps(build_openapi_document(ORIGIN, 1, **SECURITY))
    report = admin_api.post("tools/import", 201, document=document)
    secret_name, [tool] = report["missing_secrets"][0]["name"], report["tools"]
    admin_config = {"select": "id", "filled": [{"place": "header", "name": "X-User", "caller": "id"}]}
    admin_api.patch(f"tools/{tool['id']}", config=tool["config"] | admin_config)
    changed = {"document": document.replace("Thing 0", "Changed"), "secrets": {secret_name: "typed"}}
    [draft] = admin_api.post("tools/import", 201, on_clash="replace", **changed)["tools"]
    assert (draft["version"], draft["published_version"], draft["description"]) == (3, 2, "Changed.")
    assert draft["config"].items() >= (admin_config | {"secret": secret_name}).items()


def test_reimport_does_not_restore_an_old_key(admin_api):
    command = f"curl {ORIGIN}/a -H 'X-Api-Key: old-key'"
    admin_api.post("tools/import", 201, document=command)
    admin_api.patch(f"secrets/{Secret.objects.get().pk}", value="rotated")
    [tool] = admin_api.post("tools/import", 201, document=command, on_clash="replace")["tools"]
    assert (tool["version"], get_live_secret(tool["name"]), Secret.objects.count()) == (1, (ORIGIN, "rotated"), 1)


def test_the_import_page_supplies_a_missing_key(admin_client):
    source = {"document": json.dumps(build_openapi_document(ORIGIN, 1, **SECURITY))}
    for key in ("", "late-key"):
        preview = admin_client.post("/dashboard/tools/import/", source)
        field = f"secret-{preview.context['secrets'][0][0].name}"
        admin_client.post("/dashboard/tools/import/", source | build_form_data(preview) | {field: key})
    assert (Tool.objects.count(), get_live_secret("get_0")) == (1, (ORIGIN, "late-key"))


def test_reordered_keys_are_not_shown_as_changes(admin_api, path):
    def get_changed_lines(**config):
        admin_api.patch(path, config=config)
        tool = Tool.objects.get()
        changes = diff.diff_versions(tool.versions.get(number=1), versions.get_latest_version(tool))
        return [line for change in changes for line in change.lines if line.kind in ("added", "removed")]

    assert get_changed_lines(secret="key", url=ORIGIN, method="GET") == []
    assert len(get_changed_lines(secret="key", url=ORIGIN, method="HEAD")) == 2
