import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from chat.core.limits import limits
from chat.models import Secret, Tool
from tests.support.provider import ToolResponse
from tests.tooladmin.tools.support import build_form_data, build_openapi_document, create_assistant, create_tool
from tooladmin.common import persistence, versions
from tooladmin.models.audit import AuditEntry
from tooladmin.tools import catalog

PAGE_URL, API_URL = "/dashboard/tools/import/", "/api/tools/import/"
BASE_URL = "http://127.0.0.1:9"
SECURITY = {
    "security": [{"key": []}],
    "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}},
}


def submit_import(admin_session, document, **changes):
    source = {"document": document if isinstance(document, str) else json.dumps(document)}
    return admin_session.post(PAGE_URL, source | build_form_data(admin_session.post(PAGE_URL, source), **changes))


def get_tool_names():
    return sorted(Tool.objects.values_list("name", flat=True))


def get_secret_values(name):
    return [
        credential.value
        for credential in Secret.load_for_tool(Tool.objects.get(name=name).published.definition).values()
    ]


def test_a_preview_saves_nothing_and_gives_reasons(admin_session):
    document = build_openapi_document(BASE_URL)
    upload = {"content": {"image/png": {"schema": {"type": "string", "format": "binary"}}}, "required": True}
    document["paths"]["/photo"] = {"put": {"operationId": "upload", "requestBody": upload}}
    file = SimpleUploadedFile("api.json", json.dumps(document).encode("utf-8-sig"))
    context = admin_session.post(PAGE_URL, {"file": file}).context
    assert [candidate.name for candidate in context["candidates"]] == ["get_0", "get_1"]
    assert [name for name, reason in context["skipped"] if reason] == ["upload"]
    assert not get_tool_names()


def test_only_selected_tools_are_saved_and_assigned(admin_session, admin, script):
    assistant = create_assistant(admin, script)
    response = submit_import(admin_session, build_openapi_document(BASE_URL, 3), take=["0", "2"], name__2="renamed")
    assert get_tool_names() == ["get_0", "renamed"]
    assert len(versions.get_latest_version(assistant).tools) == 2
    assert "2 tools are ready" in admin_session.get(response["HX-Redirect"]).text


def test_duplicate_name_gets_a_suffix_or_a_new_version(admin_session, admin):
    existing_tool = create_tool(admin, name="get_0", needs_approval=True)
    submit_import(admin_session, build_openapi_document(BASE_URL, 1))
    assert get_tool_names() == ["get_0", "get_0_2"]
    submit_import(admin_session, build_openapi_document(BASE_URL, 1), replace__0="on")
    assert (get_tool_names(), versions.get_latest_version(existing_tool).description) == (
        ["get_0", "get_0_2"],
        "Thing 0.",
    )
    assert versions.get_latest_version(existing_tool).needs_approval


def test_invalid_name_saves_nothing_and_preserves_the_selection(admin_session):
    response = submit_import(admin_session, build_openapi_document(BASE_URL), name__1="not legal")
    assert (response.status_code, response["HX-Retarget"], get_tool_names()) == (422, "#offer-errors", [])
    assert "not legal: Name: Use 1 to 64" in response.text


def test_import_over_the_assistant_tool_limit_is_rejected(admin_session, admin, script, monkeypatch):
    assistant = create_assistant(admin, script, tools=[create_tool(admin).pk])
    monkeypatch.setattr(limits, "tools_per_assistant", 2)
    assert (
        "at most 2 tools"
        in submit_import(admin_session, build_openapi_document(BASE_URL), assistants=assistant.pk).text
    )
    assert get_tool_names() == ["weather"]


def test_document_over_the_tool_limit_is_rejected(create_api_client, admin, monkeypatch):
    monkeypatch.setattr(limits, "tools_per_import", 2)
    response = create_api_client(admin).post(API_URL, {"document": json.dumps(build_openapi_document(BASE_URL, 3))})
    assert response.json() == {"document": ["At most 2 tools can be added at once."]}


def test_a_large_import_is_written_in_bulk_like_single_saves(create_api_client, admin, django_assert_max_num_queries):
    client, single_tool = create_api_client(admin), create_tool(admin)
    with django_assert_max_num_queries(45):
        tools = client.post(API_URL, {"document": json.dumps(build_openapi_document(BASE_URL, 120))}).json()["tools"]
    assert [(tool["name"], tool["published_version"]) for tool in tools] == [
        (f"get_{index}", 1) for index in range(120)
    ]
    assert all(tool.published.tool_id == tool.pk and tool.published.author == admin for tool in Tool.objects.all())

    def get_audit_entries(name):
        return [(entry.action, list(entry.detail)) for entry in AuditEntry.objects.filter(subject=name).order_by("pk")]

    assert get_audit_entries("get_119") == get_audit_entries(single_tool.name) != []


def test_importing_again_adds_only_what_differs(admin_session, create_api_client, admin):
    def import_document(document, **options):
        tools = create_api_client(admin).post(API_URL, {"document": document, **options}).json()["tools"]
        return [(tool["name"], tool["version"]) for tool in tools]

    document = json.dumps(build_openapi_document(BASE_URL, 1, **SECURITY))
    assert import_document(document) == import_document(document, base_url=None) == [("get_0", 1)]
    assert "Added without its secret" in admin_session.post(PAGE_URL, {"document": document}).text
    assert (
        import_document(document, secrets={"127_0_0_1_key": "late-key"}) == import_document(document) == [("get_0", 2)]
    )
    assert import_document(document, base_url=BASE_URL + "/v2") == [("get_0_2", 1)]
    commands = [f"curl {BASE_URL}/a -H 'X-Api-Key: {key}'" for key in ("first", "first", "second")]
    assert [import_document(command)[0][0] for command in commands] == ["get_a", "get_a", "get_a_2"]


def test_api_returns_notes_and_rejects_an_invalid_base_url(create_api_client, admin):
    payload = {"document": f"curl -k {BASE_URL}/a"}
    for base_url in ("api.test", "http://", "http://a.test/?key=1", "http://{host}/"):
        assert list(create_api_client(admin).post(API_URL, payload | {"base_url": base_url}).json()) == ["base_url"]
    assert "Certificates" in create_api_client(admin).post(API_URL, payload).json()["notes"]["get_a"][0]


def test_a_curl_commands_key_becomes_a_secret_and_never_overwrites_another(admin_session):
    command = "curl {0}/orders -H 'Authorization: Bearer {1}'"
    assert "first-key" not in admin_session.post(PAGE_URL, {"document": command.format(BASE_URL, "first-key")}).text
    for name, key in (("a", "first-key"), ("b", "second-key"), ("c", "first-key")):
        submit_import(admin_session, command.format(BASE_URL, key), name__0=name)
    assert list(map(get_secret_values, "abc")) == [["first-key"], ["second-key"], ["first-key"]]
    assert Secret.objects.count() == 2


def test_a_documents_secret_is_asked_for_once(admin_session):
    submit_import(admin_session, build_openapi_document(BASE_URL, **SECURITY), **{"secret-127_0_0_1_key": "typed-key"})
    assert get_secret_values("get_0") == get_secret_values("get_1") == ["typed-key"]


def test_a_missing_address_is_asked_for(admin_session, create_api_client, admin):
    document = json.dumps(build_openapi_document(""))
    assert "Where does this API live?" in admin_session.post(PAGE_URL, {"document": document}).text
    assert list(create_api_client(admin).post(API_URL, {"document": document}).json()) == ["base_url"]
    tools = create_api_client(admin).post(API_URL, {"document": document, "base_url": BASE_URL}).json()["tools"]
    assert tools[0]["config"]["url"] == BASE_URL + "/things0/{id}"


def test_a_fetched_document_that_changes_after_its_preview_is_shown_again(admin_session, script):
    script.tool_responses["/spec"] = ToolResponse(build_openapi_document(""))
    source = {"document": script.api_url + "/spec"}
    preview = admin_session.post(PAGE_URL, source)
    assert preview.context["candidates"][0].definition.config["url"].startswith("http://127.0.0.1")
    script.tool_responses["/spec"] = ToolResponse(build_openapi_document("", 3))
    second_preview = admin_session.post(PAGE_URL, source | build_form_data(preview))
    assert (second_preview.context["outdated"], get_tool_names()) == (True, [])
    admin_session.post(PAGE_URL, source | build_form_data(second_preview))
    assert len(get_tool_names()) == 3


def test_failed_fetch_reports_its_cause(create_api_client, admin, script, monkeypatch):
    monkeypatch.setattr(limits, "import_bytes", 100)
    script.tool_responses |= {"/gone": ToolResponse({}, 404), "/big": ToolResponse(build_openapi_document(BASE_URL))}
    for url, expected_message in (
        (f"{script.api_url}/gone", "404"),
        (f"{script.api_url}/big", "larger"),
        ("file:///x", "http"),
    ):
        assert expected_message in create_api_client(admin).post(API_URL, {"url": url}).json()["url"][0]


def test_an_imported_tool_works_at_once(create_api_client, admin, script):
    response = create_api_client(admin).post(
        API_URL, {"document": json.dumps(build_openapi_document(script.api_url, **SECURITY))}
    )
    assert (response.status_code, response.json()["skipped"]) == (201, [])
    assert [imported_tool["name"] for imported_tool in response.json()["missing_secrets"]] == ["127_0_0_1_key"]
    payload = {"tool": response.json()["tools"][1]["id"], "arguments": {"id": 7}}
    assert create_api_client(admin).post("/api/tools/test/", payload).json()["status"] == "ok"
    assert script.tool_requests[0].path.endswith("/things1/7")


@pytest.mark.parametrize(
    ("on_clash", "saved", "skipped"), [("rename", ["get_0_2"], 0), ("replace", ["get_0"], 0), ("skip", [], 1)]
)
def test_api_resolves_name_conflict_by_on_clash(create_api_client, admin, on_clash, saved, skipped):
    create_tool(admin, name="get_0")
    response = (
        create_api_client(admin)
        .post(API_URL, {"document": json.dumps(build_openapi_document(BASE_URL, 1)), "on_clash": on_clash})
        .json()
    )
    assert ([tool["name"] for tool in response["tools"]], len(response["skipped"])) == (saved, skipped)


def test_an_export_is_recognised(admin_session, create_api_client, admin):
    tool = create_tool(admin)
    export = admin_session.get("/dashboard/export/").text
    persistence.retire_instance(tool, admin)
    assert "weather" in admin_session.post(PAGE_URL, {"document": export}).text
    assert [
        secret["name"] for secret in create_api_client(admin).post(API_URL, {"document": export}).json()["tools"]
    ] == ["weather"]


def test_an_example_is_added_once_and_works(admin_session, create_api_client, admin, script):
    assistant = create_assistant(admin, script)
    form = build_form_data(admin_session.get("/dashboard/tools/ready-made/"), key="shop")
    admin_session.post("/dashboard/tools/ready-made/", form)
    tools = catalog.add_example(admin, "shop")
    assert (len(get_tool_names()), versions.get_latest_version(assistant).tools) == (3, [tool.pk for tool in tools])
    assert "price_eur" in create_api_client(admin).post("/api/tools/test/", {"tool": tools[0].pk}).json()["result"]


def test_a_registered_handler_can_be_added(admin_session, create_api_client, admin, settings):
    settings.TOOLCHAT_HANDLERS = ["tests.tooladmin.tools.handlers"]
    assert "Greets someone." in admin_session.get("/dashboard/tools/ready-made/").text
    admin_session.post("/dashboard/tools/ready-made/", {"key": "handler:greet_visitor"})
    payload = {"tool": Tool.objects.get().pk, "arguments": {"name": "Ann"}}
    assert create_api_client(admin).post("/api/tools/test/", payload).json()["result"] == "Hello, Ann"
