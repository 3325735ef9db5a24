import json

import pytest
from django.contrib.auth.models import Group

from chat.models import Provider
from tests.tooladmin.conftest import ORIGIN, OTHER_ORIGIN
from tooladmin.models.audit import AuditEntry

COLLECTIONS = ["providers", "secrets", "tools", "assistants"]
MALFORMED_VALUES = [
    "null",
    "true",
    "-1",
    "1e999",
    "9" * 400,
    '""',
    '"\\u0000"',
    '"\\ud800"',
    "[]",
    "[[]]",
    "[null]",
    "[1e999]",
    "{}",
]
MALFORMED_VALUES += ['{"\\ud800": 1e999}', '[{"provider": {}}]', "[" + "9" * 30 + "]", '"http://["', '"http://\\u0001"']


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_create_list_change_and_delete(admin_api, collection):
    created = admin_api.add(collection)
    path = f"{collection}/{created['id']}"
    assert admin_api.get(collection)["results"] == [created] == [admin_api.get(path)]
    assert "name" in admin_api.add(collection, 400)
    assert admin_api.send_request("patch", path, 200, created | {"name": "renamed"})["name"] == "renamed"
    admin_api.delete(path)
    admin_api.get(path, 404)
    admin_api.add(collection, name="renamed")
    assert AuditEntry.objects.filter(action=f"{collection[:-1]}.changed", actor_name="admin").count() == 1


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_only_admins_can_change_the_configuration(admin_api, create_api_client, reviewer, collection):
    path = f"/api/{collection}/{admin_api.add(collection)['id']}/"
    client = create_api_client(reviewer)
    responses = [client.post(f"/api/{collection}/"), client.patch(path), client.delete(path)]
    if collection != "assistants":
        responses += [client.get(path), client.get(f"/api/{collection}/")]
    assert {response.status_code for response in responses} == {403}


@pytest.mark.parametrize("collection", COLLECTIONS)
def test_any_json_value_is_accepted_or_rejected_with_a_field_error(admin_api, collection):
    created = admin_api.add(collection)
    path = f"/api/{collection}/{created['id']}/"
    for field in [*created, "api_key", "value", "secret_value", "publish", "based_on"]:
        for value in MALFORMED_VALUES:
            response = admin_api.client.patch(path, f'{{"{field}": {value}}}', content_type="application/json")
            assert response.status_code == 200 or (
                response.status_code == 400 and response.json().keys() & {field, "detail"}
            ), (field, value)
    for value in MALFORMED_VALUES:
        assert admin_api.client.post(f"/api/{collection}/", value, content_type="application/json").status_code == 400
    admin_api.get(f"{collection}/{created['id']}")


def test_members_get_only_public_fields_of_accessible_assistants(admin_api, create_api_client, owner):
    group_id = Group.objects.create(name="Staff").pk
    tools = [admin_api.add("tools")["id"], admin_api.add("tools", name="payroll", groups=[group_id])["id"]]
    created = admin_api.add("assistants", tools=tools, system_prompt="Private", starters=["Hi"])
    admin_api.patch(f"assistants/{created['id']}", description="A draft", publish=False)
    hidden_assistants = [
        admin_api.add("assistants", name="Staff", groups=[group_id]),
        admin_api.add("assistants", name="New", publish=False),
    ]
    expected = {"id": created["id"], "name": "Helper", "description": "", "starters": ["Hi"]}
    expected["tools"] = [{"id": created["tools"][0], "name": "weather"}]
    assert create_api_client(owner).get("/api/assistants/").json()["results"] == [expected]
    assert [
        create_api_client(owner).get(f"/api/assistants/{assistant['id']}/").status_code
        for assistant in hidden_assistants
    ] == [404, 404]


def test_an_api_key_is_write_only_and_bound_to_its_origin(admin_api):
    created = admin_api.add("providers")
    path = f"providers/{created['id']}"
    assert created["has_api_key"] and "sk-first" not in json.dumps(
        [created, *Provider.objects.values("sealed_api_key")]
    )
    assert "api_key" in admin_api.patch(path, 400, base_url=OTHER_ORIGIN + "/v1")
    assert admin_api.patch(path, base_url=ORIGIN + "/v2/chat/completions/")["base_url"] == ORIGIN + "/v2"
    assert Provider.objects.get().load_model("m").api_key == "sk-first"
    admin_api.patch(path, base_url=OTHER_ORIGIN, api_key="sk-second")
    assert Provider.objects.get().load_model("m").api_key == "sk-second"
    admin_api.delete(path)
    assert Provider.objects.get().sealed_api_key == ""


@pytest.mark.parametrize(
    ("collection", "field", "value"),
    [
        ("providers", "base_url", "ftp://localhost/v1"),
        ("providers", "base_url", "http://me:pw@localhost/v1"),
        ("providers", "api_key", "ключ"),
        ("providers", "dialect", {"images": "no"}),
        ("providers", "dialect", {"colour": True}),
        ("providers", "extra_body", {"stream": False}),
        ("secrets", "origin", "localhost"),
        ("tools", "name", "get weather"),
        ("tools", "parameters", {"type": "array"}),
        ("assistants", "provider", 999),
        ("assistants", "tools", [999]),
        ("assistants", "tools", list(range(1, 131))),
        ("assistants", "tool_choice", {"type": "function", "name": "absent"}),
        ("assistants", "tool_choice", "required"),
        ("assistants", "fallbacks", [{"model": "m"}]),
    ],
)
def test_a_validation_error_names_its_field(admin_api, collection, field, value):
    assert list(admin_api.add(collection, 400, **{field: value})) == [field]
    assert list(admin_api.patch(f"{collection}/{admin_api.add(collection)['id']}", 400, **{field: value})) == [field]


def test_lists_take_a_constant_number_of_queries(admin_api, django_assert_max_num_queries):
    for index in range(12):
        admin_api.add("tools", name=f"tool_{index}")
    with django_assert_max_num_queries(6):
        assert len(admin_api.get("tools")["results"]) == 12
