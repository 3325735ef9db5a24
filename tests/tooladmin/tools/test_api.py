import json

from chat.models import Secret, Tool
from chat.models.fields import decrypt_secret
from tests.tooladmin.conftest import ORIGIN, OTHER_ORIGIN
from tooladmin.models.audit import AuditEntry


def build_secret_config(url=ORIGIN, name="key"):
    return {"method": "GET", "url": url + "/weather", "secret": name}


def test_changed_action_resets_safety_flags(admin_api):
    created_tool = admin_api.add("tools")
    path, post_config = f"tools/{created_tool['id']}", {"method": "POST", "url": ORIGIN + "/weather"}

    def get_safety_flags(tool):
        return tool["read_only"], tool["needs_approval"]

    assert get_safety_flags(created_tool) == (True, False)
    assert get_safety_flags(admin_api.patch(path, config=post_config)) == (False, True)
    assert get_safety_flags(admin_api.patch(path, read_only=True, needs_approval=False)) == (True, False)
    assert get_safety_flags(admin_api.patch(path, config=post_config | {"url": ORIGIN + "/search"})) == (False, True)
    assert get_safety_flags(admin_api.patch(path, read_only=True, needs_approval=False)) == (True, False)
    assert get_safety_flags(admin_api.patch(path, read_only=False)) == (False, True)
    assert get_safety_flags(admin_api.patch(path, config=created_tool["config"])) == (True, True)


def test_echoed_safety_flags_are_reset_when_the_method_changes(admin_api):
    created_tool = admin_api.add("tools")
    path, post_config = f"tools/{created_tool['id']}", created_tool["config"] | {"method": "POST"}
    changed_tool = admin_api.patch(path, **created_tool | {"config": post_config})
    assert (changed_tool["read_only"], changed_tool["needs_approval"]) == (False, True)
    unapproved_tool = admin_api.patch(path, **changed_tool | {"needs_approval": False})
    assert not unapproved_tool["needs_approval"]
    assert admin_api.patch(path, **unapproved_tool | {"config": post_config | {"method": "DELETE"}})["needs_approval"]
    assert not admin_api.patch(path, config=post_config, needs_approval=False)["needs_approval"]


def test_origin_change_requires_the_secret_again(admin_api):
    assert "secret_value" in admin_api.add("tools", 400, config=build_secret_config())
    created_tool = admin_api.add("tools", config=build_secret_config(), secret_value="hunter2")
    path = f"tools/{created_tool['id']}"
    assert "secret_value" in admin_api.patch(path, 400, config=build_secret_config(OTHER_ORIGIN))
    admin_api.patch(path, config=build_secret_config(OTHER_ORIGIN), secret_value="new")
    [credential] = Secret.load_for_tool(Tool.objects.get().published.definition).values()
    assert (credential.origin, credential.value) == (OTHER_ORIGIN, "new")
    assert "hunter2" not in json.dumps(
        [created_tool, admin_api.get("secrets"), *AuditEntry.objects.values("subject", "detail")]
    )


def test_shared_secret_cannot_be_changed_through_another_tool(admin_api):
    path = f"secrets/{admin_api.add('secrets')['id']}"
    first_tool = admin_api.add("tools", config=build_secret_config())
    assert "weather" in str(
        admin_api.add("tools", 400, name="b", config=build_secret_config(OTHER_ORIGIN), secret_value="hunter2")
    )
    assert "weather" in str(admin_api.add("tools", 400, name="b", config=build_secret_config(), secret_value="other"))
    assert "name" in admin_api.patch(path, 400, name="other")
    assert "value" in admin_api.patch(path, 400, origin=OTHER_ORIGIN)
    admin_api.delete(path, 409)
    assert decrypt_secret(Secret.objects.get().sealed_value) == "hunter2"
    admin_api.delete(f"tools/{first_tool['id']}")
    admin_api.delete(path)
