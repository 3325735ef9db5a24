import json

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from chat.models import Assistant, Secret, Tool
from tests.tooladmin.conftest import ORIGIN
from tooladmin.tools import catalog


@pytest.fixture
def document(admin_api):
    group_id = Group.objects.create(name="Staff").pk
    config = {"method": "GET", "url": ORIGIN, "secret": "key"}
    tool = admin_api.add("tools", config=config, secret_value="hunter2", groups=[group_id])["id"]
    provider = admin_api.add("providers")["id"]
    admin_api.add("assistants", tools=[tool], fallbacks=[{"provider": provider, "model": "spare"}], groups=[group_id])
    return admin_api.get("export")


@pytest.fixture
def other_provider_id(admin_api, document):
    """Delete every exported object, and return the id of a provider with a different name."""
    for collection in ("assistants", "tools", "secrets", "providers"):
        admin_api.delete(f"{collection}/{admin_api.get(collection)['results'][0]['id']}")
    Group.objects.all().delete()
    return admin_api.add("providers", name="Other")["id"]


def test_an_export_round_trips_through_another_site(admin_api, document, other_provider_id):
    assert "hunter2" not in json.dumps(document) and "sk-first" not in json.dumps(document)
    report = admin_api.post(
        "import", document=document, secrets={"key": "again"}, providers={"Local": other_provider_id}
    )
    assert (len(report["tools"]), len(report["assistants"]), report["skipped"]) == (1, 1, [])
    assert json.dumps(admin_api.get("export")) == json.dumps(document).replace("Local", "Other")


def test_missing_secrets_and_providers_are_reported(admin_api, document, other_provider_id):
    tool, assistant = admin_api.post("import", document=document)["skipped"]
    assert "“key”" in tool["reason"] and "“Local”" in assistant["reason"]
    assert not Group.objects.exists()


def test_importing_an_existing_name_creates_a_draft(admin_api, document):
    assert admin_api.post("import", document=document)["assistants"][0]["version"] == 1
    document["tools"][0] |= {"description": "Changed", "groups": []}
    for _ in range(2):
        [tool] = admin_api.post("import", document=document, secrets={"key": "ignored"})["tools"]
        assert (tool["version"], tool["published_version"], len(tool["groups"])) == (2, 1, 1)
    assert Secret.load_for_tool(Tool.objects.get().published.definition)["key"].value == "hunter2"


def test_an_assistant_is_exported_with_its_tools_only(admin_api, document):
    admin_api.add("tools", name="unrelated")
    assert admin_api.client.get(f"/api/export/?assistant={Assistant.objects.get().pk}").json() == document
    assert admin_api.client.get("/api/export/?tool=x").status_code == 400


def test_malformed_entries_are_skipped(admin_api, document):
    for kind in ("tools", "assistants"):
        [entry] = document[kind]
        malformed_values = (None, 10**30, "\ud800\0", [], [[]], [{}], {}, {"secret": []})
        entries = [
            entry | {"name": f"{field}{index}", field: value}
            for field in entry
            for index, value in enumerate(malformed_values)
        ]
        body = json.dumps({"document": {"toolchat": 1, kind: entries}})
        report = admin_api.client.post("/api/import/", body, content_type="application/json").json()
        assert report["skipped"] and len(report[kind]) + len(report["skipped"]) == len(entries)
    assert "document" in admin_api.post("import", 400, document={"toolchat": 3})


def test_the_page_previews_without_saving_then_imports(admin_client, document, other_provider_id):
    preview = admin_client.post(reverse("dashboard:import"), {"document": json.dumps(document)})
    assert [result.status for result in preview.context["results"]] == ["created", "created"]
    assert preview.context["secrets"] == {"key": ORIGIN} and not Secret.objects.exists()
    form_data = {"secret_name": "key", "secret": "again", "provider_name": "Local", "provider": other_provider_id}
    admin_client.post("/dashboard/tools/restore/", {"document": preview.context["document"], **form_data})
    assert Assistant.objects.get(retired_at=None).published.provider_id == other_provider_id
    assert b"not a Toolchat export" in admin_client.post("/dashboard/tools/restore/", {"document": "{"}).content


def test_a_repeated_import_submission_is_applied_once(admin_api, admin_client, document):
    document["tools"][0]["description"] = "Imported"
    form_data = {"document": json.dumps(document), "csrfmiddlewaretoken": "one page"}
    assert "New draft" in admin_client.post(reverse("dashboard:restore"), form_data).text
    tool_path = f"tools/{Tool.objects.get().pk}"
    admin_api.patch(tool_path, description="Edited")
    assert "already saved" in admin_client.post(reverse("dashboard:restore"), form_data, follow=True).text
    assert admin_api.get(tool_path)["description"] == "Edited"


def test_a_preview_is_read_only_and_predicts_the_results(admin_client, document, other_provider_id):
    document["assistants"][0]["tool_choice"] = {"type": "function", "name": document["tools"][0]["name"]}
    document["tools"].append(document["tools"][0] | {"name": "not legal"})
    with CaptureQueriesContext(connection) as queries:
        preview = admin_client.post(reverse("dashboard:import"), {"document": json.dumps(document)})
    assert [result.status for result in preview.context["results"]] == ["created", "skipped", "created"]
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


@pytest.mark.parametrize(
    ("version", "placements", "is_marked"),
    [(1, {"size": {"place": "body"}}, True), (1, {}, False), (2, {"size": {"place": "body"}}, False)],
)
def test_defaults_of_an_imported_tool_in_format_1_stay_unsent(admin_api, version, placements, is_marked):
    parameters = {"type": "object", "properties": {"size": {"default": 1}}}
    config = {"method": "PATCH", "url": ORIGIN, "arguments": placements}
    entry = {"name": "update_room", "description": "", "kind": "http", "config": config, "parameters": parameters}
    [tool] = admin_api.post("import", document={"toolchat": version, "tools": [entry]})["tools"]
    assert ("x-server-default" in tool["parameters"]["properties"]["size"]) == is_marked


def test_fixed_credentials_are_not_exported_and_survive_a_reimport(admin_api):
    key = "k-9f8e7d6c5b4a39281706"
    fixed_parameters = [{"place": "header", "name": "X-Api-Key", "value": key}]
    admin_api.add("tools", config={"method": "GET", "url": f"{ORIGIN}/?token={key}&page=1", "filled": fixed_parameters})
    extra_body = {"mcp_servers": [{"authorization_token": key}], "stop_token": "</s>"}
    admin_api.add("assistants", provider=admin_api.add("providers")["id"], extra_body=extra_body)
    document = admin_api.get("export")
    assert key not in json.dumps(document) and document["assistants"][0]["extra_body"]["stop_token"] == "</s>"
    assert document["tools"][0]["config"]["url"] == f"{ORIGIN}/?token=[secret]&page=1"
    report = admin_api.post("import", document=document)
    assert [entry["version"] for entry in report["tools"] + report["assistants"]] == [1, 1]


def test_differing_groups_are_reported(admin_api, admin_client, document):
    document["tools"][0]["groups"] = []
    assert (
        "Groups here: Staff. In the file: Everyone."
        in admin_api.post("import", document=document)["notes"]["weather"][0]
    )
    preview = admin_client.post(reverse("dashboard:import"), {"document": json.dumps(document)})
    assert [result.status for result in preview.context["results"]] == ["differs", "unchanged"]


def test_the_preview_links_to_the_provider_form_if_there_is_no_provider(
    admin_api, admin_client, document, other_provider_id
):
    admin_api.delete(f"providers/{other_provider_id}")
    assert "Add provider" in admin_client.post(reverse("dashboard:import"), {"document": json.dumps(document)}).text


@pytest.mark.parametrize(("currency", "expected_price"), [("USD", "1.5"), ("EUR", None)])
def test_profiles_are_exported_and_fill_only_empty_fields(admin_api, currency, expected_price):
    source_id = admin_api.add("providers", currency="USD")["id"]
    admin_api.post(
        f"providers/{source_id}/profiles", 201, name="m", context_tokens=9, max_output_tokens=4, input_price="1.5"
    )
    document, target_id = admin_api.get("export"), admin_api.add("providers", name="Target", currency=currency)["id"]
    admin_api.post(f"providers/{target_id}/profiles", 201, name="m", context_tokens=5)
    assert "m" in admin_api.post("import", document=document, providers={"Local": target_id})["notes"]
    [profile] = admin_api.get(f"providers/{target_id}/profiles")["results"]
    assert (profile["context_tokens"], profile["max_output_tokens"], profile["input_price"]) == (5, 4, expected_price)


def test_the_sample_shop_works_on_another_machine(admin_api, admin, settings, tmp_path):
    exported_tools, document = catalog.add_example(admin, "shop"), admin_api.get("export")
    for tool in exported_tools:
        admin_api.delete(f"tools/{tool.pk}")
    assert str(settings.DATA_DIR) not in json.dumps(document)
    settings.DATA_DIR = tmp_path
    tools = admin_api.post("import", document=document)["tools"]
    assert {tool["config"]["database"] for tool in tools} == {f"sqlite:///{tmp_path}/sample-shop.db"}
    assert (tmp_path / "sample-shop.db").exists()
